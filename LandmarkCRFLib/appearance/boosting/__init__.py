"""Gradient-boosted regression trees over differences of two features."""
