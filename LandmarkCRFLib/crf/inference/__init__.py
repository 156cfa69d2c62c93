"""Minimizing the energy: `decoder.py` for an image, on top of `solver.py` for any factor graph."""
