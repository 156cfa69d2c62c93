"""The largest input that is read. Each limit lies well above real use."""

MAX_VOXELS = 2**30  # of one image; a 512 x 512 x 1000 CT has a quarter of that
MAX_PICTURE_PIXELS = 80_000_000  # below the size at which pillow suspects a decompression bomb
MAX_LANDMARKS = 1000
MAX_TEXT_BYTES = 64 * 2**20  # of a table or a landmark file
MAX_COORDINATE = 1e9
