"""The V-Net's training loss. All arguments are (patch, x, y[, z]), and `valid` is 1 at the voxels that count."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits


def segmentation_loss(logits: torch.Tensor, target: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """Generalized Dice loss plus cross-entropy, which keeps the probabilities smooth enough to interpolate."""
    entropy = binary_cross_entropy_with_logits(logits, target, valid, reduction="sum") / (target * valid).sum().add(1)
    return generalized_dice_loss(logits.sigmoid(), target, valid) + entropy


def generalized_dice_loss(probability: torch.Tensor, target: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
    """The loss of Sudre et al. (2017), averaged over patches. Each class is weighted by its inverse squared volume."""
    probability, target, valid = probability.flatten(1), (target * valid).flatten(1), valid.flatten(1)
    predicted, shared = (probability * valid).sum(1), (probability * target).sum(1)
    true, total = target.sum(1), valid.sum(1)
    volumes = torch.stack([true, total - true])
    intersections = torch.stack([shared, total - true - predicted + shared])
    sums = volumes + torch.stack([predicted, total - predicted])
    weights = volumes.clamp(min=1) ** -2
    return 1 - (2 * (weights * intersections).sum(0) / (weights * sums).sum(0).clamp(min=1e-12)).mean()
