"""The volume and mean height of a segmented structure, and the table that lists them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import affine_transform

from ..geometry.grids import Geometry
from ..geometry.masks import Mask
from ..io.tables import table_text
from .orientation import mask_covariance, mean_rotation, principal_axes
from .schemas import MeasureConfig


class Measures(NamedTuple):
    """The size of one mask."""

    volume: float  # an area in 2D
    mean_height: float
    unit: str  # of the height: "mm" wherever the pixel size is known, or else "px"


def measure(mask: Mask, geometry: Geometry, axes: np.ndarray, config: MeasureConfig) -> Measures:
    """The volume of `mask`, and its mean height: the volume divided by the area of its projection.

    The projection is along the mask's principal axis nearest to `axes[:, -1]`, which is head to foot in a volume, and
    top to bottom in a 2D image.
    """
    edges, scale = geometry.affine[:-1, :-1], geometry.mm_per_unit or 1.0
    rotation = axes / np.linalg.norm(axes, axis=0)
    residual = principal_axes(rotation.T @ mask_covariance(mask, geometry) @ rotation)
    rotation = rotation @ mean_rotation([residual], config.min_anisotropy)
    volume = mask.count * abs(np.linalg.det(edges))
    height = volume / _footprint(mask, rotation.T @ edges, config.footprint_samples)
    return Measures(
        float(volume * scale**geometry.dimension), float(height * scale), "mm" if geometry.mm_per_unit else "px"
    )


def _footprint(mask: Mask, from_index: np.ndarray, samples: int) -> float:
    """The area of the mask's projection along the last axis of the coordinates that `from_index` maps to."""
    points, half_voxel = np.argwhere(mask.voxels) @ from_index.T, np.abs(from_index).sum(1) / 2
    low, high = points.min(0) - half_voxel, points.max(0) + half_voxel
    step, to_index = (high - low) / samples, np.linalg.inv(from_index)
    shape = (samples,) * len(step)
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
