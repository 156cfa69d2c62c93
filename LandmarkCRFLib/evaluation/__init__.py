"""Metrics, cross-validation and pictures of results."""
