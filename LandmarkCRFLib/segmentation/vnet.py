"""A two-class V-Net (Milletari et al., 2016) that is small enough for a CPU, and an ensemble of them."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import torch
from torch import nn

from ..components import Component
from ..networks.blocks import CONVOLUTION, EncoderDecoder
from ..networks.device import Device, Runner
from ..networks.weights import arrays_of, load_network
from .patches import patch_coordinates
from .schemas import PatchConfig, VNetConfig


class VNet(nn.Module):
    """A V-Net with a strided first layer and a sub-pixel (pixel shuffle) head, for images with `channels` channels.

    Nothing is convolved at the patch's full resolution, where most of the time would go.
    """

    def __init__(self, config: VNetConfig, channels: int) -> None:
        super().__init__()
        self.upscale = config.strides[0]
        dimension = len(self.upscale)
        self.body = EncoderDecoder(dimension, channels + 1 + dimension, config.widths, config.strides, config.depths)
        self.head = CONVOLUTION[dimension](config.widths[0], prod(self.upscale), 1)
        for layer in self.body.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
                layer.eps = config.norm_epsilon

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """The structure's logits (patch, x, y[, z]) for a batch made by `network_input`."""
        coarse = self.head(self.body(inputs)).float()
        grid, dimension = coarse.shape[2:], len(self.upscale)
        order = [axis for k in range(1, dimension + 1) for axis in (dimension + k, k)]
        shuffled = coarse.unflatten(1, self.upscale).permute(0, *order)
        sides = [count * factor for count, factor in zip(grid, self.upscale, strict=True)]
        return shuffled.reshape(-1, *sides)[(..., *map(slice, inputs.shape[2:]))]


def build_members(config: VNetConfig, channels: int) -> nn.ModuleList:
    """The ensemble's untrained networks, for images with that many channels."""
    return nn.ModuleList(VNet(config, channels) for _ in range(config.members))


def network_input(values: torch.Tensor, inside: torch.Tensor, patch: PatchConfig, config: VNetConfig) -> np.ndarray:
    """A batch of patches (patch, channel, x, y[, z]), with further channels appended to `values`.

    One is 1 where a voxel is not `inside` the image. The others are the voxel's coordinates, which tell the central
    structure from its neighbours.
    """
    scales = torch.from_numpy(config.coordinate_scale / patch.half_extent).float()
    coordinates = patch_coordinates(patch)[..., :-1] * scales
    parts = [values.movedim(1, -1), (~inside)[..., None].float(), coordinates.expand(len(values), *coordinates.shape)]
    return torch.cat(parts, -1).movedim(-1, 1).numpy()


def majority_vote(probabilities: np.ndarray) -> np.ndarray:
    """The median along the first axis. It exceeds a threshold where most members do, and can still be interpolated."""
    return probabilities[0] if len(probabilities) == 1 else np.median(probabilities, axis=0)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trained V-Nets that vote on each voxel."""

    config: VNetConfig
    members: nn.ModuleList

    def predict(self, values: torch.Tensor, inside: torch.Tensor, patch: PatchConfig) -> np.ndarray:
        """The structure's probability at each voxel of normalized patches, stacked from `Crop.resample`.

        Each member's prediction is averaged with that for the mirrored patch, if there are mirror axes.
        """
        flips = [(), self.config.mirror_axes] if self.config.mirror_axes else [()]

        def flipped(array: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
            return array.flip([axis - patch.dimension for axis in axes])

        views, inside = (torch.cat([flipped(array, axes) for axes in flips]) for array in (values, inside))
        inputs = network_input(views, inside, patch, self.config)

        def infer(members: nn.ModuleList, device: Device) -> np.ndarray:
            outputs = torch.stack([member(device.images(inputs)).sigmoid() for member in members])
            unflipped = [flipped(view, axes) for view, axes in zip(outputs.chunk(len(flips), 1), flips, strict=True)]
            return torch.stack(unflipped).mean(0).cpu().numpy()

        return majority_vote(self._runner.run(infer))

    @cached_property
    def _runner(self) -> Runner[nn.ModuleList]:
        return Runner(self.members)

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, arrays_of(self.members))

    @classmethod
    def load(cls, stored: Component, channels: int, dimension: int) -> "Ensemble":
        """Read an ensemble for that many channels and axes. Raises ValueError or KeyError if `stored` is none."""
        config = stored.config(VNetConfig)
        if config.mirror_axes != tuple(axis for axis in range(dimension) if axis in config.mirror_axes):
            raise ValueError("its mirror axes are wrong")
        if set(map(len, config.strides)) != {dimension}:
            raise ValueError("its strides are wrong")
        return cls(config, load_network(stored, lambda: build_members(config, channels)))
