"""Training batches: patches of the examples under affine, elastic and intensity changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from ..augmentation import Augmentation, visible_part
from ..examples import Example
from .config import NetworkConfig

_FOREGROUND_SHARE = 0.8  # of the patches are moved to hold a landmark; the others lie anywhere
_ELASTIC_SHARE = 0.5
_KNOTS = 6  # of the elastic deformation, along the patch's longest axis


class Batch(NamedTuple):
    """One patch of each of `examples`."""

    examples: list[Example]
    images: np.ndarray  # (image, plane, *voxels)
    points: np.ndarray  # (image, landmark, axis) in cells, NaN where absent or outside the patch
    known: np.ndarray  # (image, landmark)


@dataclass(frozen=True)
class Sampler:
    """Draws batches of `size` patches."""

    config: NetworkConfig
    augmentation: Augmentation
    elastic: float  # the deviation of a knot's displacement, as a share of the distance between knots
    size: int

    def draw(self, examples: Sequence[Example], random: np.random.Generator, halvings: int = 0) -> Batch:
        """A random batch. Each of `halvings` halves it to save memory, or the patch once two images are left."""
        size, patch = self.size, np.array(self.config.patch)
        for _ in range(halvings):
            if size > 2:
                size = max(2, size // 2)
            else:
                patch[patch.argmax()] = max(3, patch.max() // 2)
        chosen = [examples[k] for k in np.resize(random.permutation(len(examples)), size).tolist()]
        images, points = map(np.array, zip(*(self._patch(example, patch, random) for example in chosen), strict=True))
        points[((points < -0.5) | (points > patch - 0.5)).any(-1)] = np.nan
        return Batch(chosen, images, points, np.array([example.known for example in chosen]))

    def _patch(self, example: Example, patch: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        whole = self.augmentation.view(example, self.config.spacing, random)
        points = whole.to_grid(visible_part(example, whole)[0])
        slack, jitter = np.array(whole.shape) - patch, 0.5 + 0.03 * patch
        start = random.uniform(np.minimum(slack, 0) - jitter, np.maximum(slack, 0) + jitter)
        placed = points[np.isfinite(points[:, 0])]
        if len(placed) and random.random() < _FOREGROUND_SHARE:
            target = random.choice(placed)
            missed = (target < start) | (target > start + patch - 1)
            start = np.where(missed, target - random.uniform(0, patch - 1), start)
        image = self.config.input_for(example.image, whole.window(start, tuple(patch.tolist())))
        points -= start
        if self.elastic and random.random() < _ELASTIC_SHARE:
            image, voxels = deformed(image, points * self.config.downsampling, self.elastic, random)
            points = voxels / self.config.downsampling
        return image, points


def deformed(
    image: np.ndarray, points: np.ndarray, strength: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`image` (plane, *voxels) under a random displacement field, and where that takes `points`, in voxels."""
    last, dimension = np.array(image.shape[1:]) - 1, image.ndim - 1
    knots = np.maximum(2, np.rint(_KNOTS * last / last.max())).astype(int)
    gaps = last / (knots - 1)
    shifts = random.normal(0, strength, (*knots, dimension)).clip(-2 * strength, 2 * strength) * gaps
    sources = np.moveaxis(np.indices(tuple(knots)), 0, -1) * gaps + shifts
    coarse = torch.tensor((2 * sources / last - 1)[None, ..., ::-1].copy(), dtype=torch.float32).movedim(-1, 1)
    mode = "bilinear" if dimension == 2 else "trilinear"
    grid = torch.nn.functional.interpolate(coarse, image.shape[1:], mode=mode, align_corners=True).movedim(1, -1)
    warped = torch.nn.functional.grid_sample(torch.from_numpy(image)[None], grid, align_corners=True)[0].numpy()
    # The displacement says where each new voxel comes from, so the points need its inverse.
    moved = points
    for _ in range(5):
        at = np.nan_to_num(moved / gaps).T
        moved = (
            points - np.array([map_coordinates(s, at, order=1, mode="nearest") for s in np.moveaxis(shifts, -1, 0)]).T
        )
    return warped, moved
