"""PNG, JPEG, TIFF and BMP. Pillow decodes them, as it is fastest, and ITK's header gives their placement in Slicer."""

from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import PIL.Image
import SimpleITK as sitk

from ...errors import InputError
from ...limits import MAX_PICTURE_PIXELS
from ..files import suffix_of
from .itk import OpenImage, checked_grid, grid_of, open_with_itk, pixels_of, read_header

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"}

_READERS = {"JPEG": "JPEGImageIO", "PNG": "PNGImageIO", "BMP": "BMPImageIO", "TIFF": "TIFFImageIO"}
_ORIENTATION, _PHOTOMETRIC = 274, 262  # TIFF and EXIF tag numbers


def open_picture(path: Path) -> OpenImage:
    """Open a picture, whose format is recognized by its content. Its grid is in pixels.

    Raises `InputError` if it is in another format, exceeds `MAX_PICTURE_PIXELS` or is rotated by an EXIF tag.
    """
    try:
        with _open(path) as picture:
            opened = _open_identified(picture, path)
    except PIL.Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except PIL.UnidentifiedImageError as error:
        if not suffix_of(path).startswith(".tif"):
            raise InputError(f"{path}: not a PNG, JPEG, TIFF or BMP picture") from error
        opened = open_with_itk(path, _READERS["TIFF"])  # such as one of 64-bit numbers
    return replace(opened, grid=replace(opened.grid, unit="px", is_picture=True))


def _open(path: Path) -> PIL.Image.Image:
    return PIL.Image.open(path, formats=list(_READERS))


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: more than the limit of {MAX_PICTURE_PIXELS:,} pixels")


def _open_identified(picture: PIL.Image.Image, path: Path) -> OpenImage:
    if prod(picture.size) > MAX_PICTURE_PIXELS:
        raise _too_large(path)
    kind = "JPEG" if picture.format == "MPO" else str(picture.format)
    # Looking for tags behind a PNG's pixels would decode them.
    tags = dict(picture.getexif()) if kind in ("JPEG", "TIFF") or "exif" in picture.info else {}
    # Pillow and ITK both apply the tag where it flips a TIFF. Otherwise programs differ in what they show.
    if tags.get(_ORIENTATION) in range(5 if kind == "TIFF" else 2, 9):
        raise InputError(
            f"{path}: has an orientation tag (EXIF), which photo viewers apply and Slicer does not; save the picture "
            "turned as you annotate it and without the tag"
        )
    header = None
    with suppress(RuntimeError):  # Slicer cannot place a picture that ITK cannot read
        header = read_header(path, _READERS[kind])
    grid = grid_of(header, str(path)) if header else checked_grid(picture.size, np.eye(2, 3), str(path))
    # Pillow would cut colours down to 8 bits, and read only the first page of a stack.
    is_high_depth = header and picture.mode != "P" and header.GetPixelID() not in (sitk.sitkUInt8, sitk.sitkVectorUInt8)
    is_white_zero = kind == "TIFF" and tags.get(_PHOTOMETRIC) == 0

    def read_pixels() -> np.ndarray:
        if header and (is_high_depth or len(grid.size) > 2):
            pixels = pixels_of(header.Execute(), str(path))
            return (-pixels if pixels.dtype.kind == "f" else ~pixels) if is_white_zero else pixels
        with _open(path) as again:
            again.info.pop("transparency", None)
            pixels = np.asarray(again if again.mode == "L" or again.mode[0] in "IF" else again.convert("L"))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False).T

    return OpenImage(str(path), grid, read_pixels)
