"""Converting the images and positions that Slicer sends to the library's types, and positions back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..data.scan import Scan, read_scan
from ..geometry.grids import Geometry, Unit
from ..geometry.landmarks import Positions
from ..io.images.reader import open_image


def scan_of(
    unit: Unit,
    images: Sequence[sitk.Image],
    name: str,
    picture: bool,
    dicom: Mapping[str, Any],
    spacing_mm: float | None,
) -> Scan:
    """The scan of a volume's channels, in `unit`.

    A `picture` ignores its node's spacing, which is the file's DPI and no measurement, and takes `spacing_mm` instead.
    Any other volume's grid gets the fields `dicom`.
    """
    grid = open_image(images[0]).grid
    if not picture:
        geometry = replace(grid, **dicom).geometry(name, unit)
        return replace(read_scan(images, unit=unit), geometry=geometry, name=name)
    grid = replace(grid, unit="px", is_picture=True)
    geometry = grid.geometry(name, unit, spacing_mm)
    return replace(read_scan(images, unit="px", spacing_mm=1.0), geometry=geometry, name=name)


def in_user_coordinates(positions: Positions, geometry: Geometry) -> Positions:
    """LPS positions in the coordinates that the library's API takes for this image. None stays None."""
    return {
        name: None if lps is None else tuple(geometry.to_user(geometry.from_physical([lps]))[0])
        for name, lps in positions.items()
    }


def in_lps(names: Iterable[str], points: np.ndarray, geometry: Geometry) -> dict[str, list[float] | None]:
    """An (N, D) array in the scan's frame as LPS positions by name, with None for a row of NaN."""
    rows = zip(names, geometry.to_physical(points), strict=True)
    return {name: None if np.isnan(lps[0]) else lps.tolist() for name, lps in rows}
