"""Scoring models and segmenters: metrics, confidence intervals, cross-validation, reports and pictures."""
