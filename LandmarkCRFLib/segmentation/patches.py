"""Resamples an image onto the grid of a patch."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import grid_sample

from ..data.scan import Scan
from ..geometry.grids import Geometry
from ..geometry.masks import Box, Mask, box_around
from .placement import Placement
from .schemas import PatchConfig


@dataclass(frozen=True, eq=False)
class Crop:
    """The bounding box of one patch, cut from an image along the image's own axes."""

    values: np.ndarray  # (channel, x, y[, z]); in training, the mask follows as a further channel
    to_index: np.ndarray  # (D, D+1): affine map from patch coordinates to indices of `values`
    patch: PatchConfig

    def resample(self, transform: np.ndarray | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Interpolate the patch linearly, replicating the border beyond the image.

        Args:
            transform: (D+1, D+1), applied to the patch's coordinates first, for augmentation.

        Returns:
            The values (channel, *patch size), and which voxels lie inside the image.
        """
        size = np.array(self.values.shape[1:])
        matrix = self.to_index.copy() if transform is None else self.to_index @ transform
        matrix[:, -1] += 0.5 - size / 2
        # grid_sample counts from -1 to 1 between the outer faces, and takes the last axis first.
        to_grid = torch.from_numpy((matrix * 2 / size[:, None])[::-1].astype(np.float32))
        with torch.autocast("cpu", enabled=False):
            grid = patch_coordinates(self.patch) @ to_grid.T
            values = grid_sample(torch.from_numpy(self.values)[None], grid[None], "bilinear", "border", False)[0]
        limit = torch.from_numpy((1 + 2 * self.patch.inside_margin / size)[::-1].astype(np.float32))
        return values, (grid.abs() - limit).amax(-1) <= 0


@lru_cache(4)
def patch_coordinates(patch: PatchConfig) -> torch.Tensor:
    """Each voxel's homogeneous coordinates from the centre of `patch`, as (*patch size, D+1)."""
    lines = [(np.arange(count) - (count - 1) / 2) * step for count, step in zip(patch.size, patch.spacing, strict=True)]
    return torch.from_numpy(np.stack([*np.meshgrid(*lines, indexing="ij"), np.ones(patch.size)], -1).astype(np.float32))


def patch_to_index(placement: Placement, geometry: Geometry) -> np.ndarray:
    """The affine map (D, D+1) from the coordinates of a patch at `placement` to the voxel indices of `geometry`."""
    axes = np.linalg.solve(geometry.affine[:-1, :-1], placement.axes)
    return np.column_stack([axes, geometry.to_index(placement.centre)])


def patch_box(to_index: np.ndarray, half_extent: np.ndarray, geometry: Geometry) -> Box | None:
    """The bounding box in `geometry` of a patch with that map and half extent, or None if it misses the image."""
    corners = np.array(list(product(*((-half, half) for half in half_extent))))
    return box_around(corners @ to_index[:, :-1].T + to_index[:, -1], geometry.size)


def crop_around(
    scan: Scan, placement: Placement, patch: PatchConfig, margin: float = 0.0, mask: Mask | None = None
) -> Crop | None:
    """Cut out the part of `scan` that a patch needs, decimated where the scan is much finer than the patch.

    Args:
        scan: The image.
        placement: The patch's pose.
        patch: Its grid.
        margin: A length added on every side, so that augmentation can move the patch.
        mask: Becomes the last channel.

    Returns:
        None if the patch misses the image, or the image is constant there.
    """
    to_index = patch_to_index(placement, scan.geometry)
    if (box := patch_box(to_index, patch.half_extent + margin, scan.geometry)) is None:
        return None
    values = scan.pixels[:, *box].astype(np.float32)
    if all(channel.min() == channel.max() for channel in values):
        return None  # the network would predict its mean shape
    if mask is not None:
        values = np.concatenate([values, mask.within(box)[None]])
    to_index[:, -1] -= [side.start for side in box]
    spacing_ratios = 1 / np.linalg.norm(np.linalg.inv(to_index[:, :-1] * patch.spacing), axis=0)
    factors = np.maximum(spacing_ratios + patch.decimation_slack, 1).astype(int)
    if factors.max() > 1:
        values = gaussian_filter(values, (0, *(patch.antialiasing * np.sqrt(factors**2 - 1))), mode="nearest")
        values = values[:, *(slice(None, None, factor) for factor in factors)]
    return Crop(np.ascontiguousarray(values), to_index / factors[:, None], patch)
