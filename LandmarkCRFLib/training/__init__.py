"""Fits every stage and joins them into a model. `pipeline.py` has the order."""
