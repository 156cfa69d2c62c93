"""A model or a segmenter over many images: resuming, failures, and the order for review."""
