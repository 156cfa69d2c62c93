"""The command, and the worker that Slicer talks to."""
