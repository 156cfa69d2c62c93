"""The voxel size that ImageJ writes into a TIFF stack, which ITK and Slicer do not read."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image

_DESCRIPTION, _RESOLUTIONS = 270, (282, 283)  # TIFF tags


def imagej_spacing(path: Path) -> np.ndarray | None:
    """The x, y and z spacing in the stack's own unit of length, or None if `path` is no TIFF that states it."""
    with suppress(OSError, ValueError, ZeroDivisionError), PIL.Image.open(path, formats=["TIFF"]) as picture:
        tags = picture.getexif()
        if found := re.match(r"ImageJ=.*^spacing=(\S+)", str(tags.get(_DESCRIPTION)), re.DOTALL | re.MULTILINE):
            spacing = np.abs([*(1 / float(tags.get(tag, 1)) for tag in _RESOLUTIONS), float(found[1])])
            return spacing if np.all((spacing > 0) & np.isfinite(spacing)) else None
    return None
