"""Cutting level patches out of an image, with their grey values matched to a common histogram."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import grid_sample

from ..data.scan import Scan
from ..geometry.grids import Geometry
from ..geometry.masks import Box, Mask, box_around
from .layout import Placement
from .plan import SegmenterPlan

_TAILS = 0.005  # the share of values at either end that matching clips


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The part of an image around one patch, on the image's own axes."""

    values: np.ndarray  # (channel, x, y[, z]); in training, the mask follows as a further channel
    to_index: np.ndarray  # (D, D+1): from a point of the patch

    def sample(self, plan: SegmenterPlan, motion: np.ndarray | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The patch, and where it lies on the image. Beyond the image, the border's values go on.

        `motion` (D+1, D+1) moves the patch's points first.
        """
        size = np.array(self.values.shape[1:])
        matrix = self.to_index.copy() if motion is None else self.to_index @ motion
        matrix[:, -1] += 0.5 - size / 2
        # grid_sample counts from -1 to 1 between the outer faces, and takes the last axis first.
        to_grid = torch.from_numpy((matrix * 2 / size[:, None])[::-1].astype(np.float32))
        with torch.autocast("cpu", enabled=False):
            grid = patch_points(plan.patch, plan.spacing) @ to_grid.T
            values = grid_sample(torch.from_numpy(self.values)[None], grid[None], "bilinear", "border", False)[0]
        limit = torch.from_numpy((1 + 0.5 / size)[::-1].astype(np.float32))
        return values, (grid.abs() - limit).amax(-1) <= 0

    def quantiles(self, plan: SegmenterPlan, channels: int) -> np.ndarray:
        """(channel, quantile), of the patch alone: neither the field of view nor a coil's fading moves them much."""
        values, inside = self.sample(plan)
        seen = values[:channels, inside] if inside.any() else values[:channels].flatten(1)
        return np.quantile(seen.numpy()[:, :: 1 + seen.shape[1] // 8000], _shares(plan), axis=1).T

    def matched(self, own: np.ndarray, reference: np.ndarray) -> "Surroundings":
        """Histogram matching: each channel's quantiles move to those of the reference, and values between follow."""
        values = self.values.copy()
        for channel, (sources, targets) in enumerate(zip(own, reference, strict=True)):
            knots, which = np.unique(sources, return_inverse=True)  # saturation makes quantiles equal
            values[channel] = np.interp(values[channel], knots, np.bincount(which, targets) / np.bincount(which))
        return replace(self, values=values)


def _shares(plan: SegmenterPlan) -> np.ndarray:
    return np.linspace(_TAILS, 1 - _TAILS, plan.quantiles)


def reference_histogram(quantiles: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the patches' quantiles, each patch scaled to run from -2 to 2."""
    stacked = np.array(quantiles) - np.array(quantiles)[..., :1]
    spans = stacked[..., -1:]
    even = np.broadcast_to(np.linspace(0, 1, stacked.shape[-1]), stacked.shape)
    return 4 * np.divide(stacked, spans, out=even.copy(), where=spans > 0).mean(0) - 2


@lru_cache(4)
def patch_points(patch: tuple[int, ...], spacing: tuple[float, ...]) -> torch.Tensor:
    """(*patch, D+1): each voxel's place from the patch's middle, and a one."""
    lines = [(np.arange(count) - (count - 1) / 2) * step for count, step in zip(patch, spacing, strict=True)]
    return torch.from_numpy(np.stack([*np.meshgrid(*lines, indexing="ij"), np.ones(patch)], -1).astype(np.float32))


def patch_to_index(placement: Placement, geometry: Geometry) -> np.ndarray:
    axes = np.linalg.solve(geometry.affine[:-1, :-1], placement.axes)
    return np.column_stack([axes, geometry.to_index(placement.centre)])


def patch_box(to_index: np.ndarray, half_size: np.ndarray, geometry: Geometry) -> Box | None:
    corners = np.array(list(product(*((-half, half) for half in half_size))))
    return box_around(corners @ to_index[:, :-1].T + to_index[:, -1], geometry.size)


def cut(
    scan: Scan, placement: Placement, plan: SegmenterPlan, room: float = 0.0, mask: Mask | None = None
) -> Surroundings | None:
    """With `room` on every side for the patch to move in. None if it misses the image, or all is blank there."""
    to_index = patch_to_index(placement, scan.geometry)
    if (box := patch_box(to_index, plan.half_size + room, scan.geometry)) is None:
        return None
    values = scan.pixels[:, *box].astype(np.float32)
    if all(channel.min() == channel.max() for channel in values):
        return None  # the network would draw its usual shape
    if mask is not None:
        values = np.concatenate([values, mask.within(box)[None]])
    to_index[:, -1] -= [side.start for side in box]
    # An image that is much finer than the patch is smoothed and thinned, or its noise would alias.
    fineness = 1 / np.linalg.norm(np.linalg.inv(to_index[:, :-1] * plan.spacing), axis=0)
    strides = np.maximum(fineness + 0.1, 1).astype(int)
    if strides.max() > 1:
        values = gaussian_filter(values, (0, *(0.4 * np.sqrt(strides**2 - 1))), mode="nearest")
        values = values[:, *(slice(None, None, stride) for stride in strides)]
    return Surroundings(np.ascontiguousarray(values), to_index / strides[:, None])
