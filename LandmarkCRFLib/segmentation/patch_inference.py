"""Runs the network on one structure's patches, and enlarges each until the structure ends inside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..data.scan import Scan
from .intensity import HistogramMatcher, patch_quantiles
from .patches import crop_around
from .placement import Placement
from .projection import foreground
from .schemas import GrowthConfig, PatchConfig, ProjectionConfig
from .vnet import Ensemble


class PatchPrediction(NamedTuple):
    """The network's answer for one patch."""

    probabilities: np.ndarray
    zoom: np.ndarray  # by which the patch was enlarged along each of its axes
    is_cut: np.ndarray  # for each axis, whether the mask still ends at the patch's border inside the image
    quantiles: np.ndarray  # of the intensities, before it was enlarged


@dataclass(frozen=True)
class PatchInference:
    """The stages from a patch's pose to its probabilities. `patch` may be a thin slab around the network's plane."""

    patch: PatchConfig
    network_patch: PatchConfig
    intensity: HistogramMatcher
    ensemble: Ensemble
    projection: ProjectionConfig

    def predict(
        self,
        scan: Scan,
        placements: Sequence[Placement],
        growth: GrowthConfig,
        fixed_axis: int | None = None,
        quantiles: np.ndarray | None = None,
    ) -> dict[int, PatchPrediction]:
        """Predict at each of `placements`, and again in a larger patch for as long as the mask reaches its border.

        Args:
            scan: The image.
            placements: The poses of one structure's patches. Structures are never batched, so that a result does not
                depend on which others are segmented.
            growth: How a patch is enlarged.
            fixed_axis: Is never enlarged.
            quantiles: For histogram matching. The default is those of the first patch.

        Returns:
            By the index of the placement. A patch that misses the image, or in which it is constant, is left out.
        """
        size, found = self.network_patch.size, {}
        zooms = dict.fromkeys(range(len(placements)), np.ones(self.patch.dimension))
        for _ in range(growth.steps + 1):
            crops = {k: crop for k in zooms if (crop := crop_around(scan, placements[k].zoomed(zooms[k]), self.patch))}
            if not crops:
                break
            if quantiles is None:
                quantiles = patch_quantiles(next(iter(crops.values())), len(scan.pixels), self.intensity.config)
            samples = [self.intensity.match(crop, quantiles).resample() for crop in crops.values()]
            values, inside = (torch.stack(some) for some in zip(*samples, strict=True))
            batch = self.ensemble.predict(
                values.reshape(len(crops), -1, *size), inside.reshape(-1, *size), self.network_patch
            )
            larger = {}
            for k, probabilities, is_inside in zip(crops, batch.reshape(inside.shape), inside.numpy(), strict=True):
                mask = foreground(probabilities * is_inside, self.projection)
                is_cut = np.array([mask.take([0, -1], axis).any() for axis in range(mask.ndim)])
                found[k] = PatchPrediction(probabilities, zooms[k], is_cut, quantiles)
                if (grows := is_cut & (np.arange(mask.ndim) != fixed_axis)).any():
                    larger[k] = zooms[k] * np.where(grows, growth.factor, 1)
            zooms = larger
        return found
