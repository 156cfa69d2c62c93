"""Choosing the graph, and learning its weights and missing energies."""
