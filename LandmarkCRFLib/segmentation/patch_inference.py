"""Runs the network on one structure's patch, and enlarges the patch until the structure ends inside it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
        placement: Placement,
        growth: GrowthConfig,
        fixed_axis: int | None = None,
        quantiles: np.ndarray | None = None,
    ) -> PatchPrediction | None:
        """Predict at `placement`, and again in a larger patch for as long as the mask reaches its border.

        Patches are never batched, so that a structure's result does not depend on which others are segmented.

        Args:
            scan: The image.
            placement: The patch's pose.
            growth: How it is enlarged.
            fixed_axis: Is never enlarged.
            quantiles: For histogram matching. The default is the patch's own.

        Returns:
            None if the patch misses the image, or the image is constant there.
        """
        zoom, size, found = np.ones(self.patch.dimension), self.network_patch.size, None
        for _ in range(growth.steps + 1):
            if (crop := crop_around(scan, placement.zoomed(zoom), self.patch)) is None:
                break
            if quantiles is None:
                quantiles = patch_quantiles(crop, len(scan.pixels), self.intensity.config)
            values, inside = self.intensity.match(crop, quantiles).resample()
            probabilities = self.ensemble.predict(values.reshape(-1, *size), inside.reshape(size), self.network_patch)
            probabilities = probabilities.reshape(self.patch.size)
            mask = foreground(probabilities * inside.numpy(), self.projection)
            is_cut = np.array([mask.take([0, -1], axis).any() for axis in range(mask.ndim)])
            found = PatchPrediction(probabilities, zoom, is_cut, quantiles)
            if not (grows := is_cut & (np.arange(mask.ndim) != fixed_axis)).any():
                break
            zoom = zoom * np.where(grows, growth.factor, 1)
        return found
