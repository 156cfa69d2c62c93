"""Opening one image of any format: the header at once, and the pixels when asked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np
import PIL.Image
import SimpleITK as sitk

from ..errors import InputError
from .files import PathLike, suffix_of
from .geometry import Grid
from .limits import MAX_PICTURE_PIXELS, MAX_VOXELS

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"}
_PICTURE_READERS = {"PNG": "PNGImageIO", "JPEG": "JPEGImageIO", "TIFF": "TIFFImageIO", "BMP": "BMPImageIO"}
MEDICAL_READERS = {
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
IMAGE_SUFFIXES = PICTURE_SUFFIXES | set(MEDICAL_READERS)


@dataclass(frozen=True)
class OpenImage:
    name: str
    grid: Grid
    read_pixels: Callable[[], np.ndarray]  # grey values, indexed [x, y(, z)]


def open_image(source: PathLike | sitk.Image) -> OpenImage:
    if isinstance(source, sitk.Image):
        return OpenImage("the image", grid_of(source, "the image"), lambda: pixels_of(source, "the image"))
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    with reading(path):
        if suffix_of(path) in PICTURE_SUFFIXES:
            return _open_picture(path)
        return _open_with_itk(path, MEDICAL_READERS.get(suffix_of(path), ""))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image: {str(error).strip().splitlines()[-1]}") from error


def _open_with_itk(path: Path, image_io: str) -> OpenImage:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()

    def read_pixels() -> np.ndarray:
        with reading(path):
            return pixels_of(reader.Execute(), str(path))

    return OpenImage(str(path), grid_of(reader, str(path)), read_pixels)


def _open_picture(path: Path) -> OpenImage:
    with PIL.Image.open(path, formats=list(_PICTURE_READERS)) as picture:
        if prod(picture.size) > MAX_PICTURE_PIXELS:
            raise InputError(f"{path}: more than the limit of {MAX_PICTURE_PIXELS:,} pixels")
        opened = _open_with_itk(path, _PICTURE_READERS.get(picture.format or "", "JPEGImageIO"))

    def read_pixels() -> np.ndarray:
        with reading(path), PIL.Image.open(path) as picture:
            return np.asarray(picture if picture.mode[0] in "IF" or picture.mode == "L" else picture.convert("L")).T

    return OpenImage(str(path), replace(opened.grid, unit="px", is_picture=True), read_pixels)


def grid_of(header: sitk.Image | sitk.ImageFileReader, name: str) -> Grid:
    size = header.GetSize()
    if prod(size) > MAX_VOXELS:
        raise InputError(f"{name}: more than the limit of {MAX_VOXELS:,} voxels")
    axes = np.reshape(header.GetDirection(), (len(size), len(size))) * header.GetSpacing()
    kept = [axis for axis, length in enumerate(size) if length > 1]
    return Grid(tuple(size[axis] for axis in kept), np.column_stack([axes[:, kept], header.GetOrigin()]), "mm")


def pixels_of(image: sitk.Image, name: str) -> np.ndarray:
    return sitk.GetArrayFromImage(image).squeeze().T


def write_image(image: sitk.Image, path: Path) -> None:
    """For use within `atomic_write`, which reports the failure."""
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(str(error).strip().splitlines()[-1]) from error
