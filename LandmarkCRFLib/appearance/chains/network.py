"""An MLP for each fold, which reads a lattice in a local frame."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...parallel import parallel_map
from ..boosting.ensemble import fold_range
from ..features.buffer import FeatureMap
from ..trees.mlp import Layer, activations, load_layers, stored_layers
from .frames import local_frames
from .patches import Lattice

_BLOCK = 32  # positions at a time; fixed, so that the number of threads cannot change a sum


class PatchNetworkConfig(Schema, frozen=True):
    """The network's depth, and how its frames follow the chain."""

    FORMAT = "patch-network"

    layers: Annotated[int, Meta(ge=1)]
    size_power: Annotated[float, Meta(ge=0, le=1)] | None  # see `local_frames`; None keeps the image's own frame

    def frames(self, steps: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """The frames (position, axis, axis) where the chain has `steps`, and the `usual` ones in the mean shape."""
        if self.size_power is None:
            return np.tile(np.eye(steps.shape[1]), (len(steps), 1, 1))
        return local_frames(steps, usual, self.size_power)


@dataclass(frozen=True)
class PatchNetwork:
    """Where a method takes a `fold`, None means the mean of all."""

    folds: list[list[Layer]]
    lattice: Lattice
    config: PatchNetworkConfig

    def outputs(self, features: FeatureMap, centres: np.ndarray, frames: np.ndarray, fold: int | None) -> np.ndarray:
        """The outputs (position, output) at the whole grid indices `centres`."""
        slots, shapes = np.full(len(centres), features.slot), np.tile(features.view.shape, (len(centres), 1))
        inputs = self.lattice.read(features.buffer, slots, shapes, centres, frames).astype(np.float32)
        folds = self.folds[slice(*fold_range(fold, len(self.folds)))]
        blocks = parallel_map(
            lambda start: sum(activations(layers, inputs[start : start + _BLOCK])[-1] for layers in folds),
            range(0, max(len(inputs), 1), _BLOCK),
        )
        return np.concatenate(blocks).astype(float) / len(folds)

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, self.lattice.arrays() | stored_layers(self.folds))

    @classmethod
    def load(cls, stored: Component, planes: int, dimension: int, folds: int, outputs: int) -> "PatchNetwork":
        """The inverse of `save`. Raises ValueError for content that does not fit those sizes."""
        config, lattice = stored.config(PatchNetworkConfig), Lattice.load(stored, planes, dimension)
        return cls(load_layers(stored, config.layers, folds, len(lattice.planes), outputs), lattice, config)
