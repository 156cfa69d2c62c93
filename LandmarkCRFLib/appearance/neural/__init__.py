"""The localizers that are networks: `unet`, `cpm` and `joint`. Importing any module here imports torch."""
