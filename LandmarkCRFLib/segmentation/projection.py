"""Projects the patches' probabilities back onto the image's grid, as masks that do not overlap."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import affine_transform, generate_binary_structure, label

from ..geometry.grids import Geometry
from ..geometry.masks import Box, Mask, moved
from .patches import patch_box, patch_to_index
from .placement import Placement
from .schemas import PatchConfig, ProjectionConfig


class ProbabilityMap(NamedTuple):
    """One structure's probabilities in a box of the image, set to 0 outside its mask."""

    box: Box
    values: np.ndarray

    @classmethod
    def of(cls, box: Box, probabilities: np.ndarray, config: ProjectionConfig) -> "ProbabilityMap":
        """From all the `probabilities` in `box`."""
        return cls(box, probabilities * foreground(probabilities, config))


def project(
    probabilities: np.ndarray, placement: Placement, patch: PatchConfig, geometry: Geometry, config: ProjectionConfig
) -> ProbabilityMap | None:
    """Interpolate a patch's `probabilities` onto `geometry` and threshold them. None if the patch misses the image.

    Thresholding first would leave steps on the surface.
    """
    to_index = patch_to_index(placement, geometry)
    if (box := patch_box(to_index, patch.half_extent, geometry)) is None:
        return None
    matrix = np.linalg.inv(to_index[:, :-1] * patch.spacing)
    offset = matrix @ ([side.start for side in box] - to_index[:, -1]) + (np.array(patch.size) - 1) / 2
    shape = [side.stop - side.start for side in box]
    on_image = affine_transform(probabilities, matrix, offset, shape, order=1, mode="constant")
    return ProbabilityMap.of(box, on_image, config)


def foreground(probabilities: np.ndarray, config: ProjectionConfig) -> np.ndarray:
    """The mask that `probabilities` give."""
    voxels = probabilities > config.threshold
    return _largest_component(voxels, config.connectivity) if config.keep_largest_component else voxels


def _largest_component(voxels: np.ndarray, connectivity: int) -> np.ndarray:
    labels, count = label(voxels, generate_binary_structure(voxels.ndim, connectivity))
    return voxels if count < 2 else labels == 1 + np.bincount(labels.ravel())[1:].argmax()


def resolve_overlaps(maps: Mapping[str, ProbabilityMap], fixed: Iterable[Mask] = ()) -> dict[str, Mask | None]:
    """Give each voxel outside the `fixed` masks to the most probable of `maps`, or to the first in a tie.

    Returns each structure's mask, or None if it gets no voxel.
    """
    fixed, masks = list(fixed), {}
    for position, (name, own) in enumerate(maps.items()):
        voxels = own.values > 0
        for other_position, other in enumerate(maps.values()):
            if other_position != position and _intersect(own.box, other.box):
                others = moved(other.values, other.box, own.box)
                voxels &= own.values > others if other_position < position else own.values >= others
        for mask in fixed:
            if _intersect(own.box, mask.box):
                voxels &= ~mask.within(own.box)
        masks[name] = Mask.of(voxels, tuple(side.start for side in own.box))
    return masks


def _intersect(one: Box, other: Box) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))
