"""Grids, coordinate systems, points and masks, which both `io` and `data` are built on."""
