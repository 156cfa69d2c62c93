"""The module's panel: widgets and dialogs. The logic classes do the work."""
