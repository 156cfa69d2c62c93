"""What Slicer sends the worker, as the library takes it, and positions on their way back."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import SimpleITK as sitk

from ..data.scan import Scan, read_scan
from ..geometry.grids import Geometry, Unit
from ..geometry.landmarks import Positions
from ..io.files import reporting_errors
from ..io.images.reader import open_image

Trained = TypeVar("Trained")


def loaded_from(path: str, load: Callable[[Path], Trained]) -> tuple[Trained, str]:
    """A model or segmenter as it now is on disk, and its digest."""
    with reporting_errors(path):
        status = Path(path).stat()
    return _load(Path(path), load, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=3)
def _load(path: Path, load: Callable[[Path], Any], version: tuple[int, ...]) -> tuple[Any, str]:
    return load(path), hashlib.sha256(path.read_bytes()).hexdigest()


def scan_of(unit: Unit, images: Sequence[sitk.Image], name: str, picture: bool, spacing_mm: float | None) -> Scan:
    """A node that came from a picture counts as one: its spacing is the file's DPI, not a measurement."""
    if not picture:
        return replace(read_scan(images, unit=unit), name=name)
    grid = replace(open_image(images[0]).grid, unit="px", is_picture=True)
    geometry = grid.geometry(name, unit, spacing_mm)
    return replace(read_scan(images, unit="px", spacing_mm=1.0), geometry=geometry, name=name)


def in_user_coordinates(positions: Positions, geometry: Geometry) -> Positions:
    return {
        name: None if lps is None else tuple(geometry.to_user(geometry.from_physical([lps]))[0])
        for name, lps in positions.items()
    }


def in_lps(names: Iterable[str], points: np.ndarray, geometry: Geometry) -> dict[str, list[float] | None]:
    """Points of the frame, as Slicer's side takes them."""
    rows = zip(names, geometry.to_physical(points), strict=True)
    return {name: None if np.isnan(lps[0]) else lps.tolist() for name, lps in rows}
