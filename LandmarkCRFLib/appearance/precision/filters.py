"""Correlation filters: a landmark's mean patch, whitened by the power spectrum of its patches.

These are the multi-channel filters of Galoogahi et al. (ICCV 2013). They need far fewer cases than trees, and place
edges and corners more exactly. The centre of a large body gains nothing from them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ..features.buffer import FeatureBuffer
from ..features.planes import INSIDE, FeaturePlanes
from ..protocol import ModelShape
from ..working_image import Length, WorkingImage
from .patches import PatchGrid


class FilterConfig(Schema, frozen=True):
    """The two patches that the filters read, and how their responses become a position."""

    FORMAT = "correlation-filters"

    spacings: tuple[Length, Length]  # of a wide patch on the image's level 1, and of a fine one on its last
    side: Annotated[int, Meta(ge=4, le=64)]  # of both, in grid steps
    read_planes: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(min_length=1)]  # of each image channel
    search: Annotated[float, Meta(gt=0, lt=0.5)] = 0.33  # how far a point may move, as a share of the fine patch's side
    sharpness: Annotated[float, Meta(ge=0, le=1000)] = 16.0  # the log likelihood at a response of 1

    def grids(self, planes: FeaturePlanes) -> list[PatchGrid]:
        """Those of the wide and the fine patch."""
        return [
            PatchGrid(planes, level, spacing, self.side) for level, spacing in zip((1, -1), self.spacings, strict=True)
        ]

    def inputs(self, buffer: FeatureBuffer) -> np.ndarray:
        """The planes that are read, as float32 (patch, plane, *grid), about zero and zero outside the image."""
        patches, own = buffer.all_planes(), np.arange(buffer.plane_count - 1) % len(buffer.quantization)
        read = np.flatnonzero(np.isin(own, self.read_planes))
        values = np.subtract(
            patches[:, 1 + read], buffer.quantization[own[read], 1, None, None, None], dtype=np.float32
        )
        values *= patches[:, INSIDE, None] > 0
        return values.reshape(*values.shape[:2], *[self.side] * buffer.dimension)


@dataclass(frozen=True)
class Filters:
    """A filter for the wide and for the fine patch of each landmark."""

    weights: np.ndarray  # int8 (landmark, 2, plane, *grid)
    scales: np.ndarray  # (landmark, 2), by which the weights are multiplied
    config: FilterConfig
    planes: FeaturePlanes

    @cached_property
    def _spectra(self) -> np.ndarray:
        return self._spectra_of(self.weights).conj()

    def offsets(self, image: WorkingImage, landmarks: np.ndarray, points: np.ndarray) -> np.ndarray:
        """From `points` to the mean of the positions around them, weighted by the likelihood that both filters give."""
        config, dimension = self.config, points.shape[1]
        reach, axes = int(config.search * config.side), tuple(range(1, dimension + 1))
        offsets, logs = config.spacings[1] * np.arange(-reach, reach + 1), np.zeros(())
        for number, grid in enumerate(config.grids(self.planes)):
            products = self._spectra_of(config.inputs(grid.read(image, points))) * self._spectra[landmarks, number]
            responses = np.fft.irfftn(products.sum(1), (config.side,) * dimension, axes)
            responses = responses * self.scales[landmarks, number].reshape(-1, *[1] * dimension)
            below, rest = np.divmod(offsets / grid.spacing, 1)
            for axis in axes:  # linear interpolation; the response to no shift has the index 0
                one, other = (responses.take(below.astype(int) + step, axis, mode="wrap") for step in (0, 1))
                responses = one + (other - one) * rest.reshape(-1, *[1] * (dimension - axis))
            logs = logs + config.sharpness * responses
        chances = np.exp(logs - logs.max(axes, keepdims=True))
        marginals = np.stack([chances.sum(tuple(set(axes) - {axis})) for axis in axes], 1)
        return np.asarray((marginals * offsets).sum(-1) / marginals.sum(-1))

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, {"weights": self.weights, "scales": self.scales})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape, planes: FeaturePlanes) -> "Filters":
        """The inverse of `save`. Raises ValueError for content that does not fit `shape` and `planes`."""
        config = stored.config(FilterConfig)
        if len(np.intersect1d(config.read_planes, range(len(planes.planes)))) < len(config.read_planes):
            raise ValueError(f"its filters must read different planes below {len(planes.planes)}")
        sizes = shape.channels * len(config.read_planes), *[config.side] * shape.dimension
        weights = stored.array("weights", "i", shape.landmarks, 2, *sizes)
        return cls(weights, stored.array("scales", "f", shape.landmarks, 2), config, planes)

    def _spectra_of(self, arrays: np.ndarray) -> np.ndarray:
        return np.fft.rfftn(arrays.astype(np.float32, copy=False), axes=range(3 - self.weights.ndim, 0))
