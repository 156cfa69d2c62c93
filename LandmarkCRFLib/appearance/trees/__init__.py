"""The default localizer: boosted trees propose candidates, and a multilayer perceptron classifies them."""
