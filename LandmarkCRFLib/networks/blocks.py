"""Layers for two or three dimensions.

They use batch normalization: on a CPU it is up to three times faster than group or instance normalization, and a
trained network's output at a voxel does not depend on the size of its input. Train on at least two images a step.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import nn

Size = int | tuple[int, ...]  # for all axes, or for each


class _Float32Fallback(nn.modules.conv._ConvNd):
    """Trains in float32 where oneDNN's bfloat16 gradient of the kernel is wrong (seen with torch 2.13, AVX-512)."""

    def _conv_forward(self, features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        thin = min(features.shape[2:]) <= 2
        unaligned = max(self.dilation) > 1 and bool(self.in_channels % 16 or self.out_channels % 16)
        if not (self.training and features.is_cpu and (thin or unaligned)):
            return super()._conv_forward(features, weight, bias)  # type: ignore[safe-super]
        with torch.autocast("cpu", enabled=False):
            return super()._conv_forward(features.float(), weight, bias).to(features.dtype)  # type: ignore[safe-super]


class _Convolution2(_Float32Fallback, nn.Conv2d):
    pass


class _Convolution3(_Float32Fallback, nn.Conv3d):
    pass


CONVOLUTION: dict[int, Any] = {2: _Convolution2, 3: _Convolution3}
_NORM: dict[int, Any] = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator with `seed` inside the block, and restore the caller's random state after it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        yield


def convolution(
    dimension: int, inputs: int, outputs: int, kernel: Size = 3, stride: Size = 1, dilation: Size = 1
) -> nn.Sequential:
    """A padded convolution from `inputs` to `outputs` channels, then batch normalization and ReLU.

    For an odd kernel, output `i` is centred on input `stride * i`.
    """
    kernels, dilations = ((size,) * dimension if isinstance(size, int) else size for size in (kernel, dilation))
    padding = tuple(size // 2 * gap for size, gap in zip(kernels, dilations, strict=True))
    return nn.Sequential(
        CONVOLUTION[dimension](inputs, outputs, kernels, stride, padding, dilations, bias=False),
        _NORM[dimension](outputs),
        nn.ReLU(inplace=True),
    )


def enlarged(coarse: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Upsample `coarse` to the grid of `like`, by nearest neighbour.

    A transposed convolution would lose the channels-last memory layout in 3D.
    """
    with torch.autocast(coarse.device.type, enabled=False):
        return nn.functional.interpolate(coarse, like.shape[2:])


class Residual(nn.Module):
    """A residual block of `depth` convolutions with `width` channels."""

    def __init__(self, dimension: int, width: int, depth: int = 1, kernel: Size = 3, dilation: Size = 1) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(convolution(dimension, width, width, kernel, 1, dilation) for _ in range(depth)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """The sum of `features` and the convolutions' output."""
        return features + self.layers(features)


class EncoderDecoder(nn.Module):
    """The body of a U-Net or V-Net: images of any size to `widths[0]` features, on a grid that is `strides[0]` coarser.

    Each level has a width, a stride from the level before, and a depth: the convolutions in its residual blocks.
    """

    def __init__(
        self, dimension: int, channels: int, widths: Sequence[int], strides: Sequence[Size], depths: Sequence[int]
    ) -> None:
        super().__init__()

        def block(width: int, depth: int) -> nn.Module:
            return Residual(dimension, width, depth) if depth else nn.Identity()

        self.down = nn.ModuleList(
            nn.Sequential(convolution(dimension, inputs, width, stride=stride), block(width, depth))
            for (inputs, width), stride, depth in zip(pairwise([channels, *widths]), strides, depths, strict=True)
        )
        self.up = nn.ModuleList(
            CONVOLUTION[dimension](coarse, fine, 1, bias=False) for fine, coarse in pairwise(widths)
        )
        self.merge = nn.ModuleList(Residual(dimension, width) for width in widths[:-1])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """The features of a batch (image, channel, *grid)."""
        return self.decode(self.encode(images))

    def encode(self, images: torch.Tensor) -> list[torch.Tensor]:
        """The encoder's features at each level, finest first."""
        levels = [images]
        for down in self.down:
            levels.append(down(levels[-1]))
        return levels[1:]

    def decode(self, levels: Sequence[torch.Tensor]) -> torch.Tensor:
        """Merge the `levels` from `encode`, coarse to fine, with additive skip connections."""
        features = levels[-1]
        for skip, up, merge in reversed(list(zip(levels, self.up, self.merge, strict=False))):
            features = merge(skip + enlarged(up(features), skip))
        return features
