"""The only code that knows file formats, and safe writing."""
