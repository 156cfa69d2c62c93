"""The probability that each landmark's answer is right."""
