"""The `landmarkcrf` command."""
