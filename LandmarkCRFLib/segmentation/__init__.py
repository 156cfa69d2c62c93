"""Segments the structure around each landmark with a V-Net on an aligned patch.

`training.train_segmenter` makes a `segmenter.Segmenter`, and `segmenter_file.load_segmenter` reads one. For each
landmark, segmenting goes through `placement`, `patches`, `intensity`, `vnet` and `projection`. `schemas` lists the
constants that these stages read from the segmenter's file.
"""
