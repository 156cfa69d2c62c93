"""Opening an image of any format: the header is read at once, and the pixels on demand."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ..files import SEGMENTATION_SUFFIXES, PathLike, suffix_of
from .dicom import is_dicom, open_dicom
from .itk import OpenImage, cause_of, grid_of, open_with_itk, pixels_of
from .nifti import is_analyze, open_nifti
from .pictures import PICTURE_SUFFIXES, open_picture

_NIFTI_SUFFIXES = {".nii", ".nii.gz", ".hdr"}
_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
IMAGE_SUFFIXES = PICTURE_SUFFIXES | _NIFTI_SUFFIXES | set(_READERS)  # DICOM is recognized by its content
ANALYZE_REFUSAL = "the Analyze 7.5 format does not tell left from right; convert it to NIfTI and check its sides"


def open_image(source: PathLike | sitk.Image) -> OpenImage:
    """Read an image's header.

    Args:
        source: An image file, a folder of one DICOM series, or a SimpleITK image.

    Returns:
        The grid, and a function that reads the pixels.

    Raises:
        InputError: If the source is missing, damaged, too large or in no supported format. Reading the pixels raises it
            too.
    """
    if isinstance(source, sitk.Image):
        name = "the image"
        # A copy-on-write copy keeps the pixels unchanged if the caller later modifies the image.
        return OpenImage(name, grid_of(source, name), lambda: pixels_of(sitk.Image(source), name))
    path = Path(source)
    with reporting_image_errors(path):
        opened = _open_file(path)

    def read_pixels() -> np.ndarray:
        with reporting_image_errors(path):
            return opened.read_pixels()

    return replace(opened, read_pixels=read_pixels)


def _open_file(path: Path) -> OpenImage:
    suffix = suffix_of(path)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.is_dir() or (suffix not in IMAGE_SUFFIXES and is_dicom(path)):
        return open_dicom(path)
    if suffix == ".img" and path.with_suffix(".hdr").is_file():
        return _open_file(path.with_suffix(".hdr"))
    if suffix in SEGMENTATION_SUFFIXES:
        raise InputError(f"{path}: is a segmentation, not an image")
    if suffix not in IMAGE_SUFFIXES or not path.is_file():
        raise InputError(f"{path}: not an image in NIfTI, NRRD, MetaImage, DICOM or a common picture format")
    if is_analyze(path):
        raise InputError(f"{path}: {ANALYZE_REFUSAL}")
    if suffix in PICTURE_SUFFIXES:
        return open_picture(path)
    return open_nifti(path) if suffix in _NIFTI_SUFFIXES else open_with_itk(path, _READERS[suffix])


@contextmanager
def reporting_image_errors(path: Path) -> Iterator[None]:
    """Convert the errors of the image libraries in the block to an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, SyntaxError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as an image: {cause_of(error)}") from error
