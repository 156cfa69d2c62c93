"""From a data set's fingerprint, by general rules, to the plan of a training run."""
