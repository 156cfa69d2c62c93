"""How well two masks agree: Dice, average surface distance and the distance of their centres."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from ..geometry.grids import Geometry
from ..geometry.masks import Mask


class Overlap(NamedTuple):
    """The agreement of two masks. Distances are in mm if the pixel size is known, and None if a mask is missing."""

    dice: float
    surface_distance: float | None
    centre_distance: float | None


def overlap(found: Mask | None, true: Mask | None, geometry: Geometry) -> Overlap:
    """Compare the masks `found` and `true` on `geometry`. Dice is 0 if one is None, and 1 if both are.

    The surface distance is symmetric: the mean, over both masks' border voxels, of the distance to the other border.
    """
    if found is None or true is None:
        return Overlap(float(found is true), None, None)
    scale = geometry.mm_per_unit or 1.0
    dice = 2 * np.count_nonzero(found.within(true.box) & true.voxels) / (found.count + true.count)
    one, other = _surface(found, geometry), _surface(true, geometry)
    distances = np.concatenate([KDTree(one).query(other)[0], KDTree(other).query(one)[0]])
    apart = np.linalg.norm(found.centre(geometry) - true.centre(geometry))
    return Overlap(float(dice), float(distances.mean() * scale), float(apart * scale))


def _surface(mask: Mask, geometry: Geometry) -> np.ndarray:
    return geometry.from_index(np.argwhere(mask.voxels & ~binary_erosion(mask.voxels)) + mask.corner)
