"""Resampling a mask from the grid of its file to the grid of its image."""

from itertools import product

import numpy as np

from .grids import Geometry
from .masks import Mask, box_around, box_at


def image_to_mask_index(geometry: Geometry, index_to_physical: np.ndarray) -> np.ndarray:
    """The affine matrix from the voxel index of an image to that of a mask file.

    `geometry` is the image's, and `index_to_physical` places the mask file's grid.
    """
    mask, image = np.zeros((3, index_to_physical.shape[1])), np.zeros((3, geometry.dimension + 1))
    mask[: len(index_to_physical)] = index_to_physical
    image[: len(geometry.frame_to_physical)] = geometry.frame_to_physical @ geometry.affine
    image[:, -1] -= mask[:, -1]
    return np.linalg.pinv(mask[:, :-1]) @ image


def covers_same_extent(to_mask: np.ndarray, size: tuple[int, ...]) -> bool:
    """Whether two grids of one `size`, related by `to_mask`, share their corners, in any storage order."""
    corners = _corners((0,) * len(size), size)
    mapped = corners @ to_mask[:, :-1].T + to_mask[:, -1]
    return bool(np.abs(mapped[:, None] - corners).max(2).min(1).max() < 0.5)


def resample_mask(mask: Mask, to_mask: np.ndarray, size: tuple[int, ...]) -> Mask | None:
    """Resample `mask` by nearest neighbour to an image grid of `size`. None if no voxel falls on it.

    `to_mask` is the matrix that `image_to_mask_index` gives.
    """
    from scipy.ndimage import affine_transform

    matrix, shift = to_mask[:, :-1], to_mask[:, -1]
    box = box_around((_corners(mask.corner, mask.voxels.shape) - shift) @ np.linalg.pinv(matrix).T, size)
    if box is None:
        return None
    corner, shape = tuple(side.start for side in box), tuple(side.stop - side.start for side in box)
    extra = mask.voxels.ndim - len(size)  # the third axis of a segmentation of a flat image
    offset = matrix @ corner + shift - mask.corner
    voxels = affine_transform(
        mask.voxels, np.pad(matrix, ((0, 0), (0, extra))), offset, shape + (1,) * extra, order=0, mode="grid-constant"
    )
    return Mask.of(voxels.reshape(shape), corner)


def _corners(corner: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    return np.array(list(product(*((side.start - 0.5, side.stop - 0.5) for side in box_at(corner, shape)))))
