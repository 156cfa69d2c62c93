"""Image formats: one reader each, behind `reader.open_image`."""
