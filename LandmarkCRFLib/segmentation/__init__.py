"""Segments the structure around each landmark: a level patch, a V-Net, and the way back to the image."""
