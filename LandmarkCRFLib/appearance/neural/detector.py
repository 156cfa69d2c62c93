"""Runs a trained network on an image, in sliding windows if that is large."""

import itertools
import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from torch import nn

from ...components import Component
from ...networks.device import Device, Runner
from ...networks.weights import arrays_of, load_network
from ..protocol import ModelShape
from ..view import View
from ..working_image import WorkingImage
from .architectures import Architecture
from .config import NetworkConfig
from .heatmaps import Heatmaps
from .planning import MAX_BATCH_CELLS


class NetworkDetector:
    """A `network` with its `config`, on the best device. It may be used from several threads."""

    def __init__(self, network: nn.Module, config: NetworkConfig) -> None:
        self.config, self._runner = config, Runner(network)

    def heatmaps(self, image: WorkingImage, view: View, spacing: float) -> Heatmaps:
        """The heatmaps of what `view` shows of `image`. `spacing` is the view's before augmentation."""
        ratio, lengths = self.config.spacing / spacing, np.array(view.shape)
        shape = np.ceil(lengths / ratio - 1e-3).astype(int).clip(1) + 2
        cells = View.around(view.to_frame((lengths - 1) / 2), tuple(shape.tolist()), view.steps * ratio)
        cells = replace(cells, crop=view.crop, intensity=view.intensity)
        return Heatmaps(self._runner.run(partial(self._logits, image, cells)), cells, self.config)

    def save(self) -> Component:
        """The stored form, with the weights as float32 arrays."""
        return Component.of(self.config, self._runner.run(lambda network, _: arrays_of(network)))

    @classmethod
    def load(cls, stored: Component, shape: ModelShape, architecture: Architecture) -> "NetworkDetector":
        """The inverse of `save`. Raises ValueError or KeyError for content that does not fit the other two."""
        config = stored.config(NetworkConfig)
        shape.check_grid(config.spacing, config.dimension)
        if (config.landmarks, config.channels) != (shape.landmarks, shape.channels):
            raise ValueError(f"its network must have {shape.landmarks} landmarks and {shape.channels} channels")
        if math.prod(config.patch) > MAX_BATCH_CELLS:
            raise ValueError(f"its network's patch must have at most {MAX_BATCH_CELLS} cells")
        return cls(load_network(stored, partial(architecture, config)), config)

    def _logits(self, image: WorkingImage, cells: View, network: nn.Module, device: Device) -> np.ndarray:
        """The weighted mean over overlapping windows, in which a window counts less near its border."""
        config, shape = self.config, np.array(cells.shape)
        window = np.maximum(shape, config.patch)
        if window.prod() > config.max_window * math.prod(config.patch):
            window = np.array(config.patch)

        def logits_from(start: np.ndarray) -> np.ndarray:
            planes = config.input_for(image, cells.window(start, tuple(window.tolist())))
            return network(device.images(planes[None]))[-1][0].cpu().numpy()

        tapers = [np.hanning(length + 2)[1:-1] + config.window_floor for length in window]
        taper = reduce(np.multiply.outer, tapers).astype("f4")
        sums, weights = np.zeros((config.landmarks, *shape), np.float32), np.zeros(shape, np.float32)
        for corner in itertools.product(*map(partial(window_starts, stride=config.window_stride), shape, window)):
            start = np.array(corner)
            low, high = np.maximum(start, 0), np.minimum(start + window, shape)
            in_image, in_window = tuple(map(slice, low, high)), tuple(map(slice, low - start, high - start))
            sums[:, *in_image] += logits_from(start)[:, *in_window] * taper[in_window]
            weights[in_image] += taper[in_window]
        sums /= weights
        return np.nan_to_num(sums, copy=False, nan=-1e4, posinf=-1e4, neginf=-1e4)


def window_starts(length: int, window: int, stride: float) -> list[int]:
    """Evenly spread along an axis, at most `stride` windows apart. A window that holds the whole axis is centred."""
    if length <= window:
        return [(length - window) // 2]
    return np.linspace(0, length - window, math.ceil((length - window) / (stride * window)) + 1).astype(int).tolist()
