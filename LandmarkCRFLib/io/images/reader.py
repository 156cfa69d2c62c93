"""Opening one image of any format: the header at once, and the pixels when asked."""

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
from .nifti import open_nifti
from .pictures import PICTURE_SUFFIXES, open_picture

_NIFTI_SUFFIXES = {".nii", ".nii.gz"}
_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
IMAGE_SUFFIXES = PICTURE_SUFFIXES | _NIFTI_SUFFIXES | set(_READERS)  # DICOM is known by its content


def open_image(source: PathLike | sitk.Image) -> OpenImage:
    if isinstance(source, sitk.Image):
        name = "the image"
        # The copy is ours alone, whatever the caller does to the image later.
        return OpenImage(name, grid_of(source, name), lambda: pixels_of(sitk.Image(source), name))
    path = Path(source)
    with reading(path):
        opened = _open_file(path)

    def read_pixels() -> np.ndarray:
        with reading(path):
            return opened.read_pixels()

    return replace(opened, read_pixels=read_pixels)


def _open_file(path: Path) -> OpenImage:
    suffix = suffix_of(path)
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.is_dir() or (suffix not in IMAGE_SUFFIXES and is_dicom(path)):
        return open_dicom(path)
    if suffix in SEGMENTATION_SUFFIXES:
        raise InputError(f"{path}: is a segmentation, not an image")
    if suffix not in IMAGE_SUFFIXES or not path.is_file():
        raise InputError(f"{path}: not an image in NIfTI, NRRD, MetaImage, DICOM, PNG, JPEG, TIFF or BMP format")
    if suffix in PICTURE_SUFFIXES:
        return open_picture(path)
    return open_nifti(path) if suffix in _NIFTI_SUFFIXES else open_with_itk(path, _READERS[suffix])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, RuntimeError, ValueError, SyntaxError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as an image: {cause_of(error)}") from error
