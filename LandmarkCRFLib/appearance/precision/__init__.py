"""The precision stage: corrects each landmark alone, by regression voting on ever finer patches."""
