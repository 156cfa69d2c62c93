"""Pictures. Pillow decodes them, as it is fastest, and ITK's header gives their placement in Slicer."""

import struct
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import PIL.Image
import SimpleITK as sitk
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from ...errors import InputError
from ...limits import MAX_PICTURE_PIXELS
from ..files import suffix_of
from .compression import damaged, decompressed_length
from .itk import OpenImage, checked_grid, grid_of, open_with_itk, pixels_of, read_header, read_image

_JPEG_2000_SUFFIXES = {".jp2", ".j2k", ".jpf", ".jpx"}
LOSSY_PICTURE_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".webp", *_JPEG_2000_SUFFIXES}
RARE_PICTURE_SUFFIXES = {".jpe", ".jfif", ".webp", *_JPEG_2000_SUFFIXES, ".pbm", ".pgm", ".ppm", ".pnm"}
PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", *RARE_PICTURE_SUFFIXES}

_READERS = {"JPEG": "JPEGImageIO", "PNG": "PNGImageIO", "BMP": "BMPImageIO", "TIFF": "TIFFImageIO"}
PICTURE_FORMATS = [*_READERS, "WEBP", "JPEG2000", "PPM"]
_ORIENTATION, _PHOTOMETRIC, _COMPRESSION, _STRIP_OFFSETS, _TILE_OFFSETS = 274, 262, 259, 273, 324  # TIFF and EXIF tags
_DEFLATE = (8, 32946)  # values of the compression tag
_PNG_MAGIC = b"\x89PNG"
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # with "+" for BigTIFF


def open_picture(path: Path) -> OpenImage:
    """Open a picture, whose format is recognized by its content. Its grid is in pixels.

    Raises `InputError` if it is in another format, exceeds `MAX_PICTURE_PIXELS`, is animated or is rotated by an EXIF
    tag, and on reading if it fails its checksum.
    """
    try:
        with _open(path) as picture:
            opened = _open_identified(picture, path)
    except PIL.Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except PIL.UnidentifiedImageError as error:
        if not suffix_of(path).startswith(".tif"):
            raise InputError(f"{path}: not a PNG, JPEG, TIFF, BMP, WebP, JPEG 2000 or PNM picture") from error
        opened = open_with_itk(path, _READERS["TIFF"])  # such as one of 64-bit numbers

    def read_pixels() -> np.ndarray:
        verify_picture(path)
        return opened.read_pixels()

    return OpenImage(opened.name, replace(opened.grid, unit="px", is_picture=True), read_pixels)


def verify_picture(path: Path) -> None:
    """Raise `InputError` if `path` is a PNG or TIFF that is cut off or fails a checksum. Other pictures have none."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == _PNG_MAGIC:
        try:
            with _open(path) as picture:
                picture.verify()
        except (OSError, SyntaxError, struct.error) as error:
            raise damaged(path) from error
    elif magic in _TIFF_MAGIC:
        for start in _deflate_streams(path):
            decompressed_length(path, start)


def _deflate_streams(path: Path) -> list[int]:
    """The offsets of the deflate-compressed strips and tiles on all pages of a TIFF file.

    Raises `InputError` if a page is cut off, where ITK would silently read a shorter stack.
    """
    starts: list[int] = []
    with path.open("rb") as file:
        head = file.read(16)
        # Pillow recognizes a BigTIFF only by the little-endian magic number, so the byte order is passed apart.
        tags = ImageFileDirectory_v2(b"II+\0" + head[4:] if b"+" in head[:4] else head[:8], prefix=head[:2])
        seen = set()
        while tags.next:
            if tags.next in seen or tags.next >= path.stat().st_size:  # a failed `load` leaves `next` as it was
                raise InputError(f"{path}: the file ends before its last page")
            seen.add(file.seek(tags.next))
            tags.load(file)
            if tags.get(_COMPRESSION) in _DEFLATE:
                starts += tags.get(_TILE_OFFSETS) or tags.get(_STRIP_OFFSETS, ())
    return [start for start in starts if start]  # an empty tile has the offset 0


def _open(path: Path) -> PIL.Image.Image:
    return PIL.Image.open(path, formats=PICTURE_FORMATS)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: more than the limit of {MAX_PICTURE_PIXELS:,} pixels")


def _open_identified(picture: PIL.Image.Image, path: Path) -> OpenImage:
    if prod(picture.size) > MAX_PICTURE_PIXELS:
        raise _too_large(path)
    kind = "JPEG" if picture.format == "MPO" else str(picture.format)
    if kind == "WEBP" and getattr(picture, "is_animated", False):
        raise InputError(f"{path}: is an animation; save one frame of it")
    # Looking for tags behind a PNG's pixels would decode them.
    tags = dict(picture.getexif()) if kind in ("JPEG", "TIFF") or "exif" in picture.info else {}
    # Pillow and ITK both apply the tag where it flips a TIFF. Otherwise programs differ in what they show.
    if tags.get(_ORIENTATION) in range(5 if kind == "TIFF" else 2, 9):
        raise InputError(
            f"{path}: has an orientation tag (EXIF), which photo viewers apply and Slicer does not; save the picture "
            "turned as you annotate it and without the tag"
        )
    header = None
    if kind in _READERS:
        with suppress(RuntimeError):  # Slicer cannot place a picture that ITK cannot read
            header = read_header(path, _READERS[kind])
    grid = grid_of(header, str(path)) if header else checked_grid(picture.size, np.eye(2, 3), str(path))
    # Pillow would cut colours down to 8 bits, and read only the first page of a stack.
    is_high_depth = header and picture.mode != "P" and header.GetPixelID() not in (sitk.sitkUInt8, sitk.sitkVectorUInt8)
    is_white_zero = kind == "TIFF" and tags.get(_PHOTOMETRIC) == 0

    def read_pixels() -> np.ndarray:
        if header and (is_high_depth or len(grid.size) > 2):
            pixels = pixels_of(read_image(path, _READERS[kind]), str(path))
            return (-pixels if pixels.dtype.kind == "f" else ~pixels) if is_white_zero else pixels
        with _open(path) as again:
            again.info.pop("transparency", None)
            pixels = np.asarray(again if again.mode == "L" or again.mode[0] in "IF" else again.convert("L"))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False).T

    return OpenImage(str(path), grid, read_pixels)
