"""Running a model or a segmenter over many images, with resuming, failure reports and a review order."""
