"""The module's panel. It shows and asks; the logic classes do the work."""
