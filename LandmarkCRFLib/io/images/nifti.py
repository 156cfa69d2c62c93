"""NIfTI, placed by ITK's rules as in Slicer, with guards where ITK would silently read wrong voxels."""

import gzip
import os
import threading
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from math import prod
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...geometry.grids import Grid
from ..files import reporting_errors, suffix_of
from .compression import decompressed_length, has_checksum_of, is_gzip
from .headers import data_files_of
from .itk import OpenImage, checked_grid, grid_of, pixels_of, read_header, read_image

_T = TypeVar("_T")
_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_ENVIRONMENT_LOCK = threading.Lock()
_LONGEST_HEADER = 1 << 24  # bytes, with its extensions
_LARGEST_SKEW = 0.05  # the cosine between two axes: about 3 degrees
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the code of the header's unit
_FLOAT_TYPES = {"16": "f4", "64": "f8"}
_INTEGER_TYPES = {"2": "u1", "4": "i2", "8": "i4", "256": "i1", "512": "u2", "768": "u4"}


def is_analyze(path: Path) -> bool:
    """Whether `path` is a `.hdr` file that lacks the magic number of a NIfTI-1 pair."""
    if suffix_of(path) != ".hdr" or not path.is_file():
        return False
    with reporting_errors(path), path.open("rb") as file:
        return file.read(348)[344:] != b"ni1\0"


def open_nifti(path: Path) -> OpenImage:
    """Open a `.nii`, `.nii.gz` or `.hdr` file.

    Raises `InputError` for a sheared sform, and on reading for a file that is truncated or fails its checksum.
    """
    header = _allowing_skew(lambda: read_header(path, "NiftiImageIO"))
    grid = grid_of(header, str(path))
    if (
        header.GetMetaData("qform_code") == "0"
        and header.GetMetaData("sform_code") != "0"
        and header.GetDimension() > 2
    ):
        grid = _with_exact_sform(grid, header, path)

    def read_pixels() -> np.ndarray:
        image = _allowing_skew(lambda: read_image(path, "NiftiImageIO"))
        pixels, data = pixels_of(image, str(path)), (*data_files_of(path), path)[0]
        if is_gzip(data) and has_checksum_of(data, 0, _stored_content(image, header, data)):
            return pixels  # nothing is missing, and ITK has replaced no NaN
        _refuse_damaged(header, data)
        return _with_nan_restored(pixels, header, path, data)

    return OpenImage(str(path), grid, read_pixels)


def _allowing_skew(read: Callable[[], _T]) -> _T:
    """Call `read`, and retry with the environment variable that lets ITK open a skewed sform without a qform."""
    try:
        return read()
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
    with _ENVIRONMENT_LOCK:
        before = os.environ.get(_PERMISSIVE)
        os.environ[_PERMISSIVE] = "1"
        try:
            return read()
        finally:
            del os.environ[_PERMISSIVE]
            os.environ.update({} if before is None else {_PERMISSIVE: before})


def _with_exact_sform(grid: Grid, header: sitk.ImageFileReader, path: Path) -> Grid:
    """Place the grid by a skewed sform as stored, since ITK's orthogonalization can move voxels more than the skew."""
    sform = np.array([header.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], dtype=float)
    axes = sform[:, :3] / np.maximum(np.linalg.norm(sform[:, :3], axis=0), 1e-30)
    skew = np.abs(np.triu(axes.T @ axes, 1)).max()
    if skew > _LARGEST_SKEW:
        raise InputError(f"{path}: the sform is sheared, which viewers place differently; resample the image")
    if skew < 1e-5:  # only the rounding of the header's text
        return grid
    millimetres = _MILLIMETRES.get(int(header.GetMetaData("xyzt_units")) & 7, 1.0)
    return checked_grid(header.GetSize()[:3], np.diag([-1, -1, 1]) @ sform * millimetres, str(path))


def _open_decompressed(path: Path) -> BufferedIOBase:
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def _voxel_offset(header: sitk.ImageFileReader) -> int:
    is_pair = header.GetMetaData("nifti_type") == "2"
    return max(int(float(header.GetMetaData("vox_offset"))), 0 if is_pair else 348)


def _stored_content(image: sitk.Image, header: sitk.ImageFileReader, data: Path) -> Iterator[bytes | np.ndarray]:
    """The decompressed content of the file `data`, rebuilt from the `image` that ITK has read.

    It is exact for intact scalar images in this machine's byte order, unless they hold NaN or rescaled floats.
    """
    with gzip.open(data) as file:
        yield file.read(min(_voxel_offset(header), _LONGEST_HEADER))
    voxels = sitk.GetArrayViewFromImage(image)
    stored = _INTEGER_TYPES.get(header.GetMetaData("datatype"))
    if not stored or voxels.dtype.kind != "f":
        yield voxels
        return
    slope, intercept = (float(header.GetMetaData(field)) for field in ("scl_slope", "scl_inter"))
    for layer in voxels:
        with np.errstate(all="ignore"):
            values = np.rint((layer - intercept) / (slope or 1)).astype(stored)
        yield values


def _refuse_damaged(header: sitk.ImageFileReader, data: Path) -> None:
    """Raise if the file `data` fails its checksum or is too short. ITK would silently fill in the missing voxels."""
    sides = [int(header.GetMetaData(f"dim[{axis}]")) for axis in range(1, int(header.GetMetaData("dim[0]")) + 1)]
    expected = _voxel_offset(header) + prod(max(side, 1) for side in sides) * int(header.GetMetaData("bitpix")) // 8
    if (decompressed_length(data) if is_gzip(data) else data.stat().st_size) < expected:
        raise InputError(f"{data}: the file ends before its last voxel")


def _with_nan_restored(pixels: np.ndarray, header: sitk.ImageFileReader, path: Path, data: Path) -> np.ndarray:
    """Restore the non-finite values that ITK reads as 0, which in CT is water. Only needed if 0 is not the minimum."""
    stored = _FLOAT_TYPES.get(header.GetMetaData("datatype"))
    if not stored or header.GetNumberOfComponents() > 1 or pixels.min() >= 0 or pixels.all():
        return pixels
    restored = pixels.T.copy()
    with _open_decompressed(path) as file:
        dtype = np.dtype(("<" if int.from_bytes(file.read(4), "little") == 348 else ">") + stored)
    with _open_decompressed(data) as file:
        file.seek(_voxel_offset(header))
        for layer in restored:
            values = np.frombuffer(file.read(layer.size * dtype.itemsize), dtype).reshape(layer.shape)
            np.copyto(layer, values, where=~np.isfinite(values))
    return restored.T
