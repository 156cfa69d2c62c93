"""Intensity normalization: piecewise linear histogram matching of each channel of each patch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..components import Component
from .patches import Crop
from .schemas import HistogramConfig


@dataclass(frozen=True, eq=False)
class HistogramMatcher:
    """Maps a patch's quantiles to the mean quantiles of the training patches."""

    config: HistogramConfig
    reference: np.ndarray  # (channel, quantile)

    def match(self, crop: Crop, quantiles: np.ndarray | None = None) -> Crop:
        """A normalized copy of `crop`. Pass its `patch_quantiles` as `quantiles` if they are known already."""
        if quantiles is None:
            quantiles = patch_quantiles(crop, len(self.reference), self.config)
        values = crop.values.copy()
        for channel, (sources, targets) in enumerate(zip(quantiles, self.reference, strict=True)):
            knots, which = np.unique(sources, return_inverse=True)  # saturation makes quantiles equal
            values[channel] = np.interp(values[channel], knots, np.bincount(which, targets) / np.bincount(which))
        return replace(crop, values=values)

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, {"reference": self.reference})

    @classmethod
    def load(cls, stored: Component, channels: int) -> "HistogramMatcher":
        """Read a matcher of that many channels. Raises ValueError or KeyError if `stored` is none."""
        config = stored.config(HistogramConfig)
        return cls(config, stored.array("reference", "f", channels, config.quantiles))


def patch_quantiles(crop: Crop, channels: int, config: HistogramConfig) -> np.ndarray:
    """The quantiles (channel, quantile) of the first `channels` of the patch in `crop`.

    Only the patch counts, so neither the field of view nor a bias field moves them much.
    """
    values, inside = crop.resample()
    samples = values[:channels, inside] if inside.any() else values[:channels].flatten(1)
    levels = np.linspace(config.tail_fraction, 1 - config.tail_fraction, config.quantiles)
    return np.quantile(samples.numpy()[:, :: 1 + samples.shape[1] // config.max_samples], levels, axis=1).T


def reference_quantiles(quantiles: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the training patches' `quantiles`, each scaled to run from -2 to 2."""
    shifted = np.array(quantiles) - np.array(quantiles)[..., :1]
    spans = shifted[..., -1:]
    uniform = np.broadcast_to(np.linspace(0, 1, shifted.shape[-1]), shifted.shape)
    return 4 * np.divide(shifted, spans, out=uniform.copy(), where=spans > 0).mean(0) - 2
