"""Plan, training, model file, prediction and re-solving."""
