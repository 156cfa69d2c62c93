"""The three networks. Each gives a list of logits (image, landmark, *cells), of which the last is its answer."""

import math

import torch
from torch import nn

from ...networks.blocks import CONVOLUTION, EncoderDecoder, Residual, convolution, enlarged
from .config import NetworkConfig

Architecture = type[nn.Module]
"""A network class whose constructor takes a `NetworkConfig`."""


class _Head(nn.Module):
    """From features to one logit for each landmark."""

    def __init__(self, config: NetworkConfig, width: int) -> None:
        super().__init__()
        self.layer = CONVOLUTION[config.dimension](width, config.landmarks, 1)
        nn.init.normal_(self.layer.weight, std=0.01)
        self.gain = config.logit_gain
        self.offset = -math.log(math.prod(config.patch))  # at first, a landmark is as likely absent as present

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        weight, bias = self.gain * self.layer.weight, self.gain * self.layer.bias + self.offset
        if self.training:
            return self.layer._conv_forward(features, weight, bias)
        with torch.autocast(features.device.type, enabled=False):  # half precision would flatten the peaks into ties
            return self.layer._conv_forward(features.float(), weight, bias)


def _stem(config: NetworkConfig) -> nn.Sequential:
    """From the input to twice the cells' resolution."""
    if config.downsampling == 2:
        return nn.Sequential()
    return nn.Sequential(convolution(config.dimension, config.channels + 1, _stem_width(config), stride=2))


def _stem_width(config: NetworkConfig) -> int:
    return config.channels + 1 if config.downsampling == 2 else max(4, config.widths[0] // 32 * 16)


class UNet(nn.Module):
    """Thesis 5.2, with residual blocks, and a decoder that stops at the cells."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        widths, levels = config.widths, len(config.widths)
        depths = [int(config.dimension == 2), 1, *[2] * levels][:levels]
        self.stem = _stem(config)
        self.body = EncoderDecoder(config.dimension, _stem_width(config), widths, [2] * levels, depths)
        self.head = _Head(config, widths[0])

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        """The logits of a batch of `NetworkConfig.input_for`."""
        return [self.head(self.body(self.stem(images)))]


class _RefinementStage(nn.Module):
    """A later stage of the pose machine: it reads the heatmaps of the one before, within some 17 cells."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        dimension, fine, coarse = config.dimension, config.widths[0], config.widths[-1]
        self.mix = convolution(dimension, fine + config.landmarks, fine, kernel=1)
        self.context = nn.Sequential(
            convolution(dimension, fine, coarse, stride=2),
            *(Residual(dimension, coarse, dilation=gap) for gap in (1, 2, 4)),
            convolution(dimension, coarse, fine, kernel=1),
        )
        self.merge, self.head = Residual(dimension, fine), _Head(config, fine)

    def forward(self, features: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        mixed = self.mix(torch.cat([features, logits.sigmoid().to(features.dtype)], 1))
        return self.head(self.merge(mixed + enlarged(self.context(mixed), mixed)))


class PoseMachine(nn.Module):
    """Thesis 8.2. The stages share one feature extractor, which saves most of their cost."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        dimension, width = config.dimension, config.widths[0]
        self.features = nn.Sequential(
            _stem(config),
            convolution(dimension, _stem_width(config), width, stride=2),
            Residual(dimension, width, depth=2),
        )
        self.head = _Head(config, width)
        self.stages = nn.ModuleList(_RefinementStage(config) for _ in range(config.stages - 1))

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        """Each stage's logits for a batch of `NetworkConfig.input_for`."""
        features = self.features(images)
        outputs = [self.head(features)]
        for stage in self.stages:
            outputs.append(stage(features, outputs[-1]))
        return outputs


class DilatedNetwork(nn.Module):
    """Thesis table A.1. Its receptive field has a radius of some six cells, so context is left to the CRF."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        dimension, widths = config.dimension, config.widths
        first, middle, last = widths[0], widths[len(widths) // 2], widths[-1]
        self.layers = nn.Sequential(
            convolution(dimension, config.channels + 1, first, stride=2),
            convolution(dimension, first, first),
            convolution(dimension, first, middle, stride=config.downsampling // 2),
            convolution(dimension, middle, middle),
            convolution(dimension, middle, last, dilation=2),
            convolution(dimension, last, last, dilation=2),
            _Head(config, last),
        )

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        """The logits of a batch of `NetworkConfig.input_for`."""
        return [self.layers(images)]
