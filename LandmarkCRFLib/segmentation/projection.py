"""From the patches' probabilities back to masks on the image's own grid."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import affine_transform, label

from ..geometry.grids import Geometry
from ..geometry.masks import Box, Mask, moved
from .layout import Placement
from .patches import patch_box, patch_to_index
from .plan import SegmenterPlan


class Claim(NamedTuple):
    """The probability that each voxel in a box of the image belongs to one structure; 0 where it does not."""

    box: Box
    chances: np.ndarray


def vote(chances: np.ndarray) -> np.ndarray:
    """Along the first axis. The median exceeds a half where most members do, and can still be interpolated."""
    return chances[0] if len(chances) == 1 else np.median(chances, axis=0)


def project(chances: np.ndarray, placement: Placement, plan: SegmenterPlan, geometry: Geometry) -> Claim | None:
    """Probabilities are interpolated and then cut at a half. Interpolated labels would leave steps on the surface."""
    to_index = patch_to_index(placement, geometry)
    if (box := patch_box(to_index, plan.half_size, geometry)) is None:
        return None
    matrix = np.linalg.inv(to_index[:, :-1] * plan.spacing)
    offset = matrix @ ([side.start for side in box] - to_index[:, -1]) + (np.array(plan.patch) - 1) / 2
    shape = [side.stop - side.start for side in box]
    on_image = affine_transform(chances, matrix, offset, shape, order=1, mode="constant")
    voxels = on_image > 0.5
    return Claim(box, on_image * (largest_piece(voxels) if plan.one_piece else voxels))


def largest_piece(voxels: np.ndarray) -> np.ndarray:
    pieces, count = label(voxels, np.ones((3,) * voxels.ndim))
    return voxels if count < 2 else pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()


def settle(claims: Mapping[str, Claim], taken: Iterable[Mask] = ()) -> dict[str, Mask | None]:
    """A voxel goes to the likeliest claim, or to the first of equals, unless it is `taken` already."""
    taken, masks = list(taken), {}
    for place, (name, claim) in enumerate(claims.items()):
        won = claim.chances > 0
        for other_place, other in enumerate(claims.values()):
            if other_place != place and _meet(claim.box, other.box):
                rival = moved(other.chances, other.box, claim.box)
                won &= claim.chances > rival if other_place < place else claim.chances >= rival
        for mask in taken:
            if _meet(claim.box, mask.box):
                won &= ~mask.within(claim.box)
        masks[name] = Mask.of(won, tuple(side.start for side in claim.box))
    return masks


def _meet(one: Box, other: Box) -> bool:
    return all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))
