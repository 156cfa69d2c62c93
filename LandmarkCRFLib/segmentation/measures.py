"""The size of a segmented structure, and the table that lists it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import affine_transform

from ..geometry.grids import Geometry
from ..geometry.masks import Mask
from ..io.tables import table_text
from .orientation import covariance, mean_turn, principal_axes

_COLUMNS = 64  # across the structure, along each axis


class Measures(NamedTuple):
    volume: float  # an area in 2D
    mean_height: float
    unit: str  # of the height: "mm" wherever the pixel size is known, or else "px"


def measure(mask: Mask, geometry: Geometry, axes: np.ndarray) -> Measures:
    """The mean height is the volume over the footprint, seen along the mask's principal axis nearest to `axes[:, -1]`.

    That is head to foot in a volume, and top to bottom in a flat image.
    """
    edges, scale = geometry.affine[:-1, :-1], geometry.mm_per_unit or 1.0
    level = axes / np.linalg.norm(axes, axis=0)
    level = level @ mean_turn([principal_axes(level.T @ covariance(mask, geometry) @ level)])
    volume = mask.count * abs(np.linalg.det(edges))
    height = volume / _footprint(mask, level.T @ edges)
    return Measures(
        float(volume * scale**geometry.dimension), float(height * scale), "mm" if geometry.mm_per_unit else "px"
    )


def _footprint(mask: Mask, to_level: np.ndarray) -> float:
    """The area that the mask covers when it is seen along the last axis."""
    points, half_voxel = np.argwhere(mask.voxels) @ to_level.T, np.abs(to_level).sum(1) / 2
    low, high = points.min(0) - half_voxel, points.max(0) + half_voxel
    step, to_index = (high - low) / _COLUMNS, np.linalg.inv(to_level)
    shape = (_COLUMNS,) * len(step)
    inside = affine_transform(
        mask.voxels, to_index * step, to_index @ (low + step / 2), shape, None, 0, "grid-constant"
    )
    return max(int(inside.any(-1).sum()), 1) * float(np.prod(step[:-1]))


def segments_table(cases: Iterable[tuple[str, Mapping[str, Measures | None], Mapping[str, bool]]]) -> str:
    """The text of `segments.csv`, from each case's name, measures, and whether each landmark was placed."""
    rows: list[Sequence[object]] = [["case", "segment", "status", "volume", "mean_height", "unit"]]
    for case, measures, placed in cases:
        for name, is_placed in placed.items():
            if found := measures.get(name):
                rows.append([case, name, "segmented", *(float(f"{value:.6g}") for value in found[:2]), found.unit])
            else:
                rows.append([case, name, "empty" if is_placed else "absent", None, None, None])
    return table_text(rows)
