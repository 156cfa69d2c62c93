"""The localizer `trees+unet`. Importing it imports torch."""
