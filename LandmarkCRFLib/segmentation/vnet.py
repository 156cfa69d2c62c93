"""A two-class V-Net (Milletari et al., 2016) that is small enough for a CPU, and its loss."""

from math import prod

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ..networks.blocks import CONVOLUTION, EncoderDecoder
from .patches import patch_points
from .plan import SegmenterPlan


class VNet(nn.Module):
    """Nothing is convolved on the patch's own grid, where most of the time would go.

    The first layer halves the grid, and the last gives each of its cells one answer for every voxel in it.
    """

    def __init__(self, plan: SegmenterPlan, channels: int) -> None:
        super().__init__()
        dimension, strides = len(plan.patch), level_strides(plan)
        depths = [plan.depth + (level > 0) for level in range(len(strides))]
        self.cell = strides[0]
        self.body = EncoderDecoder(dimension, channels + 1 + dimension, plan.widths, strides, depths)
        self.head = CONVOLUTION[dimension](plan.widths[0], prod(self.cell), 1)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """From `network_input` to the log odds of the structure, as (patch, x, y[, z])."""
        cells = self.head(self.body(inputs)).float()
        grid, dimension = cells.shape[2:], len(self.cell)
        order = [axis for k in range(1, dimension + 1) for axis in (dimension + k, k)]
        voxels = cells.unflatten(1, self.cell).permute(0, *order)
        sides = [count * side for count, side in zip(grid, self.cell, strict=True)]
        return voxels.reshape(-1, *sides)[(..., *map(slice, inputs.shape[2:]))]


def ensemble(plan: SegmenterPlan, channels: int) -> nn.ModuleList:
    return nn.ModuleList(VNet(plan, channels) for _ in range(plan.members))


def level_strides(plan: SegmenterPlan) -> list[tuple[int, ...]]:
    """An axis is halved unless it is short already, or much coarser than the others."""
    size, spacing = np.array(plan.patch), np.array(plan.spacing)
    strides = []
    for _ in plan.widths:
        stride = np.where((size >= 4) & (spacing < 2.5 * spacing.min()), 2, 1)
        size, spacing = -(-size // stride), spacing * stride
        strides.append(tuple(stride.tolist()))
    return strides


def network_input(values: torch.Tensor, inside: torch.Tensor, plan: SegmenterPlan) -> np.ndarray:
    """Patches with two additions: where the image ends, and each voxel's place, which tells neighbours apart."""
    places = patch_points(plan.patch, plan.spacing)[..., :-1] * torch.from_numpy(2 / plan.half_size).float()
    parts = [values.movedim(1, -1), (~inside)[..., None].float(), places.expand(len(values), *places.shape)]
    return torch.cat(parts, -1).movedim(-1, 1).numpy()


def segmentation_loss(odds: torch.Tensor, target: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """Generalized Dice loss, plus cross-entropy, which keeps the probabilities smooth enough to interpolate."""
    entropy = binary_cross_entropy_with_logits(odds, target, counted, reduction="sum") / (target * counted).sum().add(1)
    return generalized_dice_loss(odds.sigmoid(), target, counted) + entropy


def generalized_dice_loss(chance: torch.Tensor, target: torch.Tensor, counted: torch.Tensor) -> torch.Tensor:
    """The mean over patches of Sudre et al. (2017): each class weighs one over its squared size."""
    chance, target, counted = chance.flatten(1), (target * counted).flatten(1), counted.flatten(1)
    found, shared, true, total = (chance * counted).sum(1), (chance * target).sum(1), target.sum(1), counted.sum(1)
    sizes = torch.stack([true, total - true])
    overlaps = torch.stack([shared, total - true - found + shared])
    sums = sizes + torch.stack([found, total - found])
    weights = sizes.clamp(min=1) ** -2
    return 1 - (2 * (weights * overlaps).sum(0) / (weights * sums).sum(0).clamp(min=1e-12)).mean()
