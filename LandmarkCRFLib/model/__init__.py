"""The trained model, its predictor, its results and its file."""
