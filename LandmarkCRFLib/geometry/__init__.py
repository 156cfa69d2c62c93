"""Grids, coordinate systems, landmarks, masks and Procrustes analysis. `io` and `data` are built on them."""
