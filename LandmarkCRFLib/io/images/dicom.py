"""DICOM: grouping files into series, and placing their slices."""

import struct
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..files import reporting_errors, suffix_of, visible_entries
from .itk import OpenImage, checked_grid, open_with_itk, pixels_of, read_image

_SLICE_TOLERANCE = 0.1  # how far a slice may lie from an evenly spaced stack, as a share of the slice spacing
_WARNINGS_LOCK = threading.Lock()
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")  # the calibrated one first
_FRAME_GAPS = ("SpacingBetweenSlices", "SliceThickness")


@dataclass(frozen=True, eq=False)
class _SliceHeader:
    path: Path
    series: str
    description: str
    size: tuple[int, int]
    spacing: tuple[float, float] | None  # along x and y
    axes: np.ndarray | None  # (3, 2); None, as is the position, for a radiograph or a file of many frames
    position: np.ndarray | None
    is_scout: bool
    frame_heights: np.ndarray | None  # of each frame of a file of many, along their normal
    frame_gap: float | None  # the stated distance between frames


def is_dicom(path: Path) -> bool:
    """Whether `path` is a file with a DICOM extension or the DICOM magic number."""
    if not path.is_file():
        return False
    with reporting_errors(path), path.open("rb") as file:
        return suffix_of(path) in (".dcm", ".dicom", ".ima") or file.read(132)[128:] == b"DICM"


def _read_slice(path: Path) -> _SliceHeader | None:
    """Read one file's header. None if it holds no image, as for a DICOMDIR, a report or a segmentation."""
    import pydicom  # imported late, as it takes a tenth of a second

    try:
        # The warnings are about values that break the standard and do no harm. Silencing them is not thread-safe.
        with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            if "SOPClassUID" not in header and "DirectoryRecordSequence" not in header and "Rows" not in header:
                raise ValueError("it has no DICOM header")
            if "Rows" not in header or header.get("Modality") in ("SEG", "RTDOSE"):
                return None
            spacing, gap = _first_lengths(header, _SPACINGS, 2), _first_lengths(header, _FRAME_GAPS, 1)
            axes, position = header.get("ImageOrientationPatient"), header.get("ImagePositionPatient")
            is_placed = bool(axes and position) and int(header.get("NumberOfFrames") or 1) == 1
            return _SliceHeader(
                path,
                str(header.get("SeriesInstanceUID", "")),
                str(header.get("SeriesDescription") or header.get("SeriesNumber") or path.name),
                (int(header.Columns), int(header.Rows)),
                (spacing[1], spacing[0]) if spacing else None,
                np.array(axes, dtype=float).reshape(2, 3).T if is_placed else None,
                np.array(position, dtype=float).reshape(3) if is_placed else None,
                "LOCALIZER" in (header.get("ImageType") or ()),
                _frame_heights(header),
                gap[0] if gap else None,
            )
    except (
        *(OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, NotImplementedError, struct.error),
        pydicom.errors.BytesLengthException,
    ) as error:
        raise InputError(f"{path}: cannot be read as DICOM: {' '.join(str(error).split())[:200]}") from error


def _frame_value(header: Any, group: str, tag: str, frame: int = 0) -> Any:
    """The value of `tag` for one frame: from its own functional `group`, the shared one, or else the top level."""
    own, shared = (header.get(f"{kind}FunctionalGroupsSequence") or () for kind in ("PerFrame", "Shared"))
    items = [item for groups in (*own[frame : frame + 1], *shared) for item in groups.get(group) or ()]
    return next((item.get(tag) for item in (*items, header) if item.get(tag)), None)


def _first_lengths(header: Any, tags: Sequence[str], count: int) -> list[float] | None:
    """The magnitudes in the first of `tags` that holds `count` finite numbers other than zero."""
    for tag in tags:
        with suppress(ValueError):  # text that is no number
            lengths = np.abs(np.array(_frame_value(header, "PixelMeasuresSequence", tag) or (), dtype=float)).ravel()
            if len(lengths) == count and all(0 < length < np.inf for length in lengths):
                return [float(length) for length in lengths]
    return None


def _frame_heights(header: Any) -> np.ndarray | None:
    """The frames' positions along their normal, or None unless the frames have positions of their own."""
    frames = range(len(header.get("PerFrameFunctionalGroupsSequence") or ()))
    positions = [_frame_value(header, "PlanePositionSequence", "ImagePositionPatient", frame) for frame in frames]
    axes = _frame_value(header, "PlaneOrientationSequence", "ImageOrientationPatient")
    if not positions or not all(positions) or not axes:
        return None
    heights = np.array(positions, dtype=float) @ np.cross(*np.array(axes, dtype=float).reshape(2, 3))
    return heights if np.ptp(heights) > 0 else None


def _stacks(files: Sequence[Path]) -> list[list[_SliceHeader]]:
    """Group the headers by image: a series, or a single unplaced file. Scouts count only if there is nothing else."""
    slices = [found for file in files if (found := _read_slice(file))]
    stacks: dict[object, list[_SliceHeader]] = {}
    for one in [one for one in slices if not one.is_scout] or slices:
        stacks.setdefault(one.path if one.position is None or one.is_scout else one.series, []).append(one)
    return list(stacks.values())


def dicom_images(files: Sequence[Path]) -> list[Path]:
    """The images among the DICOM `files` of one folder: the folder if they form a series, or else each image file.

    Raises `InputError` if a series shares the folder with another image.
    """
    stacks = _stacks(files)
    if all(len(stack) == 1 for stack in stacks):
        return [stack[0].path for stack in stacks]
    _only_stack(stacks, files[0].parent)
    return [files[0].parent]


def _read_series(folder: Path) -> list[_SliceHeader]:
    return _only_stack(_stacks([file for file in visible_entries(folder) if is_dicom(file)]), folder)


def _only_stack(stacks: list[list[_SliceHeader]], folder: Path) -> list[_SliceHeader]:
    if not stacks:
        raise InputError(f"{folder}: holds no DICOM image")
    if len(stacks) > 1:
        listed = ", ".join(f"{stack[0].description!r} of {len(stack)} files" for stack in stacks[:5])
        raise InputError(f"{folder}: holds {len(stacks)} DICOM series ({listed}); give each a folder of its own")
    return stacks[0]


def _stack_slices(slices: Sequence[_SliceHeader], folder: Path) -> tuple[list[Path], np.ndarray]:
    """The files in order, and the (3, 4) map from voxel index to LPS. A tilted gantry makes it a shear."""
    first = slices[0]
    if first.axes is None or first.spacing is None:
        raise InputError(f"{folder}: the DICOM series has no pixel spacing")
    for one in slices:
        if one.size != first.size or not np.allclose(
            [*np.asarray(one.axes).ravel(), *(one.spacing or (0, 0))], [*first.axes.ravel(), *first.spacing], atol=1e-3
        ):
            raise InputError(f"{folder}: {one.path.name} and {first.path.name} differ in size, spacing or orientation")
    positions = np.array([one.position for one in slices])
    heights = positions @ np.cross(*first.axes.T)
    order = np.argsort(heights)
    files, positions, gaps = [slices[index].path for index in order], positions[order], np.diff(heights[order])
    if gaps.min() <= 1e-3 * min(first.spacing):
        repeated = int(gaps.argmin())
        raise InputError(
            f"{folder}: {files[repeated].name} and {files[repeated + 1].name} lie at the same place; "
            "keep one echo, phase or copy in the folder"
        )
    step = (positions[-1] - positions[0]) / (len(files) - 1)
    even = positions[0] + np.outer(np.arange(len(files)), step)
    if np.linalg.norm(positions - even, axis=1).max() > _SLICE_TOLERANCE * np.linalg.norm(step):
        raise InputError(
            f"{folder}: the slices are unevenly spaced, {gaps.min():.3g} to {gaps.max():.3g} mm; "
            f"one may be missing after {files[int(gaps.argmax())].name}"
        )
    return files, np.column_stack([first.axes * first.spacing, step, positions[0]])


def open_dicom(path: Path) -> OpenImage:
    """Open one file, or the one series of a folder. ITK decodes it, rescales it and inverts MONOCHROME1.

    Raises `InputError` unless there is exactly one image, with evenly spaced slices of one size and orientation.
    """
    slices = _read_series(path) if path.is_dir() else [one for one in [_read_slice(path)] if one]
    if not slices:
        raise InputError(f"{path}: this DICOM file holds no image")
    if len(slices) == 1:
        return _open_single(slices[0])
    files, index_to_physical = _stack_slices(slices, path)
    grid = checked_grid((*slices[0].size, len(files)), index_to_physical, str(path))
    return OpenImage(str(path), grid, lambda: _read_stack(files, grid.size))


def _open_single(header: _SliceHeader) -> OpenImage:
    """Open one file with its true spacing, which the grid holds as a stretch of the spacing that Slicer shows.

    ITK, and so Slicer, looks at one spacing tag for each kind of image, and shows 1 mm if the size is in another.
    """
    opened = open_with_itk(header.path, "GDCMImageIO")
    axes = opened.grid.index_to_physical[:, :-1]
    shown = np.linalg.norm(axes, axis=0)
    spacing: list[float | None] = list(header.spacing or ([None, None] if np.allclose(shown[:2], 1) else shown[:2]))
    if len(shown) == 3:
        spacing.append(_frame_spacing(header, axes))
    if None in spacing:
        return replace(opened, grid=replace(opened.grid, unit="px"))
    opened = replace(opened, grid=replace(opened.grid, is_dicom=True))
    stretch = np.array(spacing) / shown
    if np.allclose(stretch, 1, rtol=1e-4):  # only the rounding of the header's text
        return opened
    return replace(opened, grid=replace(opened.grid, stretch=tuple(stretch.tolist())))


def _frame_spacing(header: _SliceHeader, axes: np.ndarray) -> float | None:
    """The distance between frames, or None. It is negative if they run against the third of ITK's `axes`."""
    if header.frame_heights is None:
        shown = float(np.linalg.norm(axes[:, 2]))
        return header.frame_gap if np.isclose(shown, 1) else shown
    heights = header.frame_heights
    even, step = np.linspace(heights[0], heights[-1], len(heights), retstep=True)
    if np.abs(heights - even).max() > _SLICE_TOLERANCE * abs(step):
        raise InputError(f"{header.path}: its frames are not one evenly spaced stack; save one echo or phase of it")
    return float(step * np.sign(np.linalg.det(axes)))


def _read_stack(files: Sequence[Path], size: tuple[int, ...]) -> np.ndarray:
    """Read slice by slice, since each may have its own rescale slope and thus its own number type."""
    volume = np.empty(size[::-1], dtype=np.uint8)
    for index, file in enumerate(files):
        layer = pixels_of(read_image(file, "GDCMImageIO"), str(file)).T
        dtype = np.promote_types(volume.dtype, layer.dtype)
        dtype = np.dtype(np.float32) if dtype.kind == "f" else dtype
        if dtype != volume.dtype:
            volume, filled = np.empty(volume.shape, dtype), volume[:index]
            volume[:index] = filled
        volume[index] = layer
    return volume.T
