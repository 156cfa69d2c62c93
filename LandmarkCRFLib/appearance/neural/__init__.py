"""Appearance models that are networks. Importing any module of this package imports torch."""
