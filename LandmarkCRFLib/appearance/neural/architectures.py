"""The three networks. Each gives a list of logits (image, landmark, *cells), of which the last is its answer."""

import math

import torch
from torch import nn

from ...networks.blocks import CONVOLUTION, EncoderDecoder, Residual, convolution, enlarged
from .design import Design

_GAIN = 4.0  # logits must spread over some 20 units, which small steps would take long to reach


class _Head(nn.Module):
    def __init__(self, design: Design, width: int) -> None:
        super().__init__()
        self.layer = CONVOLUTION[design.dimension](width, design.count, 1)
        nn.init.normal_(self.layer.weight, std=0.01)
        self.offset = -math.log(math.prod(design.patch))  # at first, a landmark is as likely absent as present

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        weight, bias = _GAIN * self.layer.weight, _GAIN * self.layer.bias + self.offset
        if self.training:
            return self.layer._conv_forward(features, weight, bias)
        with torch.autocast(features.device.type, enabled=False):  # half precision would flatten the peaks into ties
            return self.layer._conv_forward(features.float(), weight, bias)


def _stem(design: Design) -> nn.Sequential:
    """From the input to twice the cells' resolution."""
    if design.downsampling == 2:
        return nn.Sequential()
    return nn.Sequential(convolution(design.dimension, design.channels + 1, _stem_width(design), stride=2))


def _stem_width(design: Design) -> int:
    return design.channels + 1 if design.downsampling == 2 else max(4, design.widths[0] // 32 * 16)


class UNet(nn.Module):
    """Thesis 5.2, with residual blocks, and a decoder that stops at the cells."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        widths, levels = design.widths, len(design.widths)
        depths = [int(design.dimension == 2), 1, *[2] * levels][:levels]
        self.stem = _stem(design)
        self.body = EncoderDecoder(design.dimension, _stem_width(design), widths, [2] * levels, depths)
        self.head = _Head(design, widths[0])

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [self.head(self.body(self.stem(images)))]


class _Constellation(nn.Module):
    """A later stage of the pose machine: it reads the last stage's heatmaps some 17 cells around."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        dimension, fine, coarse = design.dimension, design.widths[0], design.widths[-1]
        self.mix = convolution(dimension, fine + design.count, fine, kernel=1)
        self.context = nn.Sequential(
            convolution(dimension, fine, coarse, stride=2),
            *(Residual(dimension, coarse, dilation=gap) for gap in (1, 2, 4)),
            convolution(dimension, coarse, fine, kernel=1),
        )
        self.merge, self.head = Residual(dimension, fine), _Head(design, fine)

    def forward(self, features: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        mixed = self.mix(torch.cat([features, logits.sigmoid().to(features.dtype)], 1))
        return self.head(self.merge(mixed + enlarged(self.context(mixed), mixed)))


class PoseMachine(nn.Module):
    """Thesis 8.2. The stages share one feature extractor, which saves most of their cost."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        dimension, width = design.dimension, design.widths[0]
        self.features = nn.Sequential(
            _stem(design),
            convolution(dimension, _stem_width(design), width, stride=2),
            Residual(dimension, width, depth=2),
        )
        self.head = _Head(design, width)
        self.stages = nn.ModuleList(_Constellation(design) for _ in range(design.stages - 1))

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        features = self.features(images)
        outputs = [self.head(features)]
        for stage in self.stages:
            outputs.append(stage(features, outputs[-1]))
        return outputs


class DilatedNetwork(nn.Module):
    """Thesis table A.1. It sees some six cells around: it tells what is at a place, and the CRF does the rest."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        dimension, widths = design.dimension, design.widths
        first, middle, last = widths[0], widths[len(widths) // 2], widths[-1]
        self.layers = nn.Sequential(
            convolution(dimension, design.channels + 1, first, stride=2),
            convolution(dimension, first, first),
            convolution(dimension, first, middle, stride=design.downsampling // 2),
            convolution(dimension, middle, middle),
            convolution(dimension, middle, last, dilation=2),
            convolution(dimension, last, last, dilation=2),
            _Head(design, last),
        )

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [self.layers(images)]


def build(design: Design) -> nn.Module:
    return {"unet": UNet, "cpm": PoseMachine, "joint": DilatedNetwork}[design.architecture](design)
