"""Finding and undoing a specimen's rotation and scale."""
