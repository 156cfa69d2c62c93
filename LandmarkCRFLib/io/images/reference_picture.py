"""The reference picture of a card: a small PNG that holds nothing but its visible pixels."""

import io
from math import prod
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from ...errors import InputError
from ...limits import MAX_PICTURE_PIXELS
from ..files import reporting_errors
from .pictures import PICTURE_FORMATS

MAX_SIDE = 1024
_MAX_BYTES = 4 * MAX_SIDE**2  # more than noise in colour takes
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError)


def reference_png(source: Path | bytes) -> bytes:
    """Encode a picture anew: upright, on white, in 8 bits, shrunk to `MAX_SIDE`, and without any metadata.

    Args:
        source: A picture's file, or its content.

    Raises:
        InputError: If it is unreadable, or has more than `MAX_PICTURE_PIXELS`.
    """
    name = "the picture" if isinstance(source, bytes) else source
    too_large = InputError(f"{name}: more than the limit of {MAX_PICTURE_PIXELS:,} pixels")
    with reporting_errors(name), io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        try:
            with PIL.Image.open(file, formats=PICTURE_FORMATS) as picture:
                visible = _visible_pixels(picture) if prod(picture.size) <= MAX_PICTURE_PIXELS else None
        except PIL.Image.DecompressionBombError as error:
            raise too_large from error
        except _DAMAGE as error:
            raise InputError(f"{name}: not a readable PNG, JPEG, TIFF, BMP or WebP picture") from error
    if visible is None:
        raise too_large
    visible.thumbnail((MAX_SIDE, MAX_SIDE), PIL.Image.Resampling.LANCZOS)
    visible.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def require_reference_png(content: bytes) -> None:
    """Raise ValueError unless `content` is a PNG within the limits of `reference_png`. No pixel is decoded."""
    try:
        with PIL.Image.open(io.BytesIO(content), formats=["PNG"]) as picture:
            fits = max(picture.size) <= MAX_SIDE and len(content) <= _MAX_BYTES
            picture.verify()
    except (*_DAMAGE, PIL.Image.DecompressionBombError):
        fits = False
    if not fits:
        raise ValueError(f"its card's picture is not a PNG of at most {MAX_SIDE} pixels a side")


def _visible_pixels(picture: PIL.Image.Image) -> PIL.Image.Image:
    """A new image, which shares no tag or profile with `picture`."""
    PIL.ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode[0] in "IF":  # pillow would clip these at 255
        values = np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)
        return PIL.Image.fromarray(((values - values.min()) * (255 / (np.ptp(values) or 1))).round().astype(np.uint8))
    flat = PIL.Image.new("L" if picture.mode in ("1", "L", "LA") else "RGB", picture.size, "white")
    coloured = picture.convert("RGBA")
    flat.paste(coloured, mask=coloured)
    return flat
