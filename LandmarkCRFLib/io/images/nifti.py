"""NIfTI, placed by ITK's rules as in Slicer, with guards where ITK would silently read wrong voxels."""

import gzip
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from math import prod
from pathlib import Path
from typing import TypeVar

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...geometry.grids import Grid
from ..files import suffix_of
from .itk import OpenImage, checked_grid, grid_of, pixels_of, read_header

_T = TypeVar("_T")
_PERMISSIVE = "ITK_NIFTI_SFORM_PERMISSIVE"
_ENVIRONMENT_LOCK = threading.Lock()
_LARGEST_SKEW = 0.05  # the cosine between two axes: about 3 degrees
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the code of the header's unit
_FLOAT_TYPES = {"16": "f4", "64": "f8"}


def open_nifti(path: Path) -> OpenImage:
    """Open a `.nii` or `.nii.gz` file. Raises `InputError` for a sheared sform, and on reading for a truncated file."""
    with _path_for_itk(path) as itk_path:
        header = _allowing_skew(lambda: read_header(itk_path, "NiftiImageIO"))
    grid = grid_of(header, str(path))
    if (
        header.GetMetaData("qform_code") == "0"
        and header.GetMetaData("sform_code") != "0"
        and header.GetDimension() > 2
    ):
        grid = _with_exact_sform(grid, header, path)

    def read_pixels() -> np.ndarray:
        _refuse_truncated(header, path)
        with _path_for_itk(path) as itk_path:
            pixels = pixels_of(_allowing_skew(lambda: sitk.ReadImage(str(itk_path), imageIO="NiftiImageIO")), str(path))
        return _with_nan_restored(pixels, header, path)

    return OpenImage(str(path), grid, read_pixels)


@contextmanager
def _path_for_itk(path: Path) -> Iterator[Path]:
    """Yield `path`, or a temporary copy where ITK would misread it.

    ITK refuses an extension in mixed case, and takes the voxels of `a.nii.gz` from an `a.nii` beside it.
    """
    written = path.name[-len(suffix_of(path)) :]
    if (written.islower() or written.isupper()) and not (_is_compressed(path) and path.with_suffix("").exists()):
        yield path
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield shutil.copyfile(path, Path(folder, "image" + suffix_of(path)))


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


def _is_compressed(path: Path) -> bool:
    return suffix_of(path).endswith(".gz")


def _open_decompressed(path: Path) -> BufferedIOBase:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def _voxel_offset(header: sitk.ImageFileReader) -> int:
    return max(int(float(header.GetMetaData("vox_offset"))), 348)


def _refuse_truncated(header: sitk.ImageFileReader, path: Path) -> None:
    """Raise if the file is shorter than its header says. ITK would silently fill in the missing voxels."""
    sides = [int(header.GetMetaData(f"dim[{axis}]")) for axis in range(1, int(header.GetMetaData("dim[0]")) + 1)]
    expected = _voxel_offset(header) + prod(max(side, 1) for side in sides) * int(header.GetMetaData("bitpix")) // 8
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        if _is_compressed(path) and int.from_bytes(file.read(), "little") == expected % 2**32:
            return  # a gzip file ends with its uncompressed length
    with _open_decompressed(path) as decompressed:
        decompressed.seek(expected - 1)
        if not decompressed.read(1):
            raise InputError(f"{path}: the file ends before its last voxel")


def _with_nan_restored(pixels: np.ndarray, header: sitk.ImageFileReader, path: Path) -> np.ndarray:
    """Restore the non-finite values that ITK reads as 0, which in CT is water. Only needed if 0 is not the minimum."""
    stored = _FLOAT_TYPES.get(header.GetMetaData("datatype"))
    if not stored or header.GetNumberOfComponents() > 1 or pixels.min() >= 0 or pixels.all():
        return pixels
    restored = pixels.T.copy()
    with _open_decompressed(path) as file:
        dtype = np.dtype(("<" if int.from_bytes(file.read(4), "little") == 348 else ">") + stored)
        file.seek(_voxel_offset(header))
        for layer in restored:
            values = np.frombuffer(file.read(layer.size * dtype.itemsize), dtype).reshape(layer.shape)
            np.copyto(layer, values, where=~np.isfinite(values))
    return restored.T
