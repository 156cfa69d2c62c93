"""The process that computes for Slicer. Each module other than `server` and `inputs` holds a group of its tasks."""
