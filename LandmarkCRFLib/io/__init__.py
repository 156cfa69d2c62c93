"""The only code that knows file formats, and atomic writing."""
