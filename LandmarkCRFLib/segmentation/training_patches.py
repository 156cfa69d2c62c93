"""The training patches, and their augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from scipy.linalg import expm

from ..data.dataset import Dataset
from ..errors import InputError
from ..progress import Progress
from .intensity import HistogramMatcher, patch_quantiles, reference_quantiles
from .patches import Crop, crop_around
from .placement import PlacementModel
from .plan import SegmenterPlan
from .schemas import HistogramConfig
from .structures import Structure

_MAX_BYTES = 2_000_000_000
_MIN_SYMMETRY = 0.7  # the correlation of the mean patch with its mirror image


@dataclass(frozen=True, eq=False)
class TrainingPatches:
    """The crops that the network trains on, in memory."""

    plan: SegmenterPlan
    crops: list[Crop]  # normalized by `matcher`, with the mask as the last channel
    matcher: HistogramMatcher
    mirror_axes: tuple[int, ...]

    def draw(self, random: np.random.Generator, count: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """`count` random augmented patches: their intensities, their masks, and which voxels lie inside the image."""
        chosen = (self.crops[row] for row in random.integers(len(self.crops), size=count))
        samples = [crop.resample(self._random_affine(random)) for crop in chosen]
        values, inside = (torch.stack(some) for some in zip(*samples, strict=True))
        return self._augment_intensity(values[:, :-1], random), values[:, -1], inside

    def _random_affine(self, random: np.random.Generator) -> np.ndarray:
        plan, dimension = self.plan, len(self.plan.patch)
        angles = np.triu(random.uniform(-1, 1, (dimension, dimension)), 1) * np.radians(plan.rotation)
        scales = plan.scaling ** (random.uniform(-0.7, 0.7) + random.uniform(-0.7, 0.7, dimension))
        scales[list(self.mirror_axes)] *= random.choice([-1, 1], len(self.mirror_axes))
        transform = np.eye(dimension + 1)
        transform[:-1, :-1] = expm(angles - angles.T) * scales
        transform[:-1, -1] = random.normal(0, plan.shift, dimension)
        return transform

    def _augment_intensity(self, values: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
        """A random quadratic mapping of each channel of each patch."""
        shape = (3, *values.shape[:2], *(1,) * (values.ndim - 2))
        gain, offset, curvature = torch.from_numpy(random.uniform(-1, 1, shape) * self.plan.contrast).float()
        return values * (1 + gain + 0.3 * curvature * values) + offset


def extract_patches(
    dataset: Dataset,
    structures: Sequence[Structure],
    placement: PlacementModel,
    plan: SegmenterPlan,
    seed: int,
    progress: Progress,
) -> TrainingPatches:
    """Crop and normalize the image around each of `structures`, and find the axes that may be mirrored.

    Cases are read in random order until the crops fill 2 GB, which is more than the network has time to see.

    Raises:
        InputError: If an image is unreadable or blank, or no mask lies within its patch.
    """
    cases = [(case, list(group)) for case, group in groupby(structures, lambda structure: structure.case)]
    patch = plan.patch_config()
    margin = 2 * plan.shift + 0.1 * patch.half_extent.max()
    crops: list[Crop] = []
    for done, row in enumerate(np.random.default_rng(seed).permutation(len(cases)), 1):
        case, group = cases[row]
        scan = dataset.read_scan(case)
        scan.refuse_if_blank()
        found = (crop_around(scan, placement.place(one.points, one.landmark), patch, margin, one.mask) for one in group)
        crops += [crop for crop in found if crop is not None and crop.values[-1].any()]
        progress("Extracting patches", done / len(cases))
        if sum(crop.values.nbytes for crop in crops) > _MAX_BYTES:
            break
    if not crops:
        raise InputError(f"{dataset.folder}: no mask lies within the patch of its landmark")
    config = HistogramConfig(plan.quantiles)
    quantiles = [patch_quantiles(crop, len(dataset.channels), config) for crop in crops]
    matcher = HistogramMatcher(config, reference_quantiles(quantiles))
    for row, own_quantiles in enumerate(quantiles):  # in place, so that the crops are never in memory twice
        crops[row] = matcher.match(crops[row], own_quantiles)
    return TrainingPatches(plan, crops, matcher, _symmetric_axes(crops) if plan.mirror else ())


def _symmetric_axes(crops: Sequence[Crop]) -> tuple[int, ...]:
    """The axes along which the mean patch correlates with its mirror image, in every channel and in the mask."""
    size = crops[0].patch.size
    mean = sum((crop.resample()[0].numpy() for crop in crops[:: 1 + len(crops) // 100]), np.zeros(size))
    rows = mean.reshape(len(mean), -1)
    rows = rows - rows.mean(1, keepdims=True)
    mirrored = (np.flip(rows.reshape(mean.shape), axis + 1).reshape(rows.shape) for axis in range(len(size)))
    return tuple(
        axis for axis, other in enumerate(mirrored) if np.all((rows * other).sum(1) >= _MIN_SYMMETRY * (rows**2).sum(1))
    )
