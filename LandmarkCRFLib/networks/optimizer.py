"""Muon (orthogonalized momentum; Jordan et al., 2024) for the hidden convolutions, and Adam for all other weights."""

from itertools import accumulate

import torch
from torch import nn

from ..adam import adam_update, bias_correction

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_EPSILON = 1e-10
_WEIGHT_DECAY = 0.05
_MIN_CHANNELS = 8  # with fewer, a kernel is too thin a matrix to gain from orthogonalization


class Optimizer:
    """Updates the trainable parameters of `network`.

    Its whole state exists from the start as named tensors, so a checkpoint can be validated against it.
    """

    def __init__(self, network: nn.Module) -> None:
        weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._kernels = {name: weight for name, weight in weights.items() if _is_hidden_kernel(weight)}
        self._others = {name: weight for name, weight in weights.items() if name not in self._kernels}
        self._momenta = {name: torch.zeros_like(kernel) for name, kernel in self._kernels.items()}
        # Adam's tensors are many and small, so they are updated as one vector. Row 0 is the mean, row 1 the square.
        self._sizes = [weight.numel() for weight in self._others.values()]
        self._moments = next(network.parameters()).new_zeros(2, sum(self._sizes))

    @property
    def state(self) -> dict[str, torch.Tensor]:
        """The running moments by name, as views until the next step: copying into them restores a checkpoint."""
        state = {f"mean.{name}": momentum for name, momentum in self._momenta.items()}
        for (name, weight), (mean, square) in zip(
            self._others.items(), self._moments.split(self._sizes, 1), strict=True
        ):
            state |= {f"mean.{name}": mean.view_as(weight), f"square.{name}": square.view_as(weight)}
        return state

    @torch.no_grad()
    def step(self, rate: float, number: int, half: torch.dtype | None) -> None:
        """Change each weight that has a gradient by about `rate`.

        Args:
            rate: The learning rate.
            number: The count of earlier steps.
            half: The device's reduced precision. Orthogonalization uses it if it is bfloat16.
        """
        self._muon_step(rate, torch.bfloat16 if half == torch.bfloat16 else torch.float32)
        if self._others:
            self._adam_step(rate, number)

    def move(self, device: str) -> None:
        """Move the state to `device`, after the network has moved there."""
        self._momenta = {name: momentum.to(device) for name, momentum in self._momenta.items()}
        self._moments = self._moments.to(device)

    def _muon_step(self, rate: float, dtype: torch.dtype) -> None:
        for name, kernel in self._kernels.items():
            if (gradient := kernel.grad) is None:
                continue
            momentum = self._momenta[name].lerp_(gradient, 1 - _MOMENTUM)
            # With channels last, moving the axis and flattening make views and not copies.
            nesterov = gradient.lerp(momentum, _MOMENTUM).movedim(1, -1)
            matrix = _orthogonalized(nesterov.flatten(1), dtype)
            kernel.mul_(1 - rate * _WEIGHT_DECAY)
            kernel.movedim(1, -1).add_(matrix.reshape(nesterov.shape), alpha=-0.3 * rate * max(matrix.shape) ** 0.5)

    def _adam_step(self, rate: float, number: int) -> None:
        weights, rates = self._others.values(), (1 - _MOMENTUM, 1 - _SQUARE_MOMENTUM)
        gradient = torch.cat([(torch.zeros_like(one) if one.grad is None else one.grad).flatten() for one in weights])
        size, before = rate * bias_correction(number + 1, *rates), self._moments
        mean, square, change = adam_update(gradient, before[0], before[1], size, *rates, _EPSILON, torch.sqrt)
        self._moments, start = torch.stack([mean, square]), 0
        for weight, end in zip(weights, accumulate(self._sizes), strict=True):
            if weight.grad is None:
                self._moments[:, start:end] = before[:, start:end]
            else:
                weight.sub_(change[start:end].view_as(weight))
            start = end


def _is_hidden_kernel(weight: torch.Tensor) -> bool:
    """Kernels of size one are left to Adam: they include the heads, whose outputs each need their own step size."""
    return weight.ndim >= 4 and min(weight.shape[:2]) >= _MIN_CHANNELS and max(weight.shape[2:]) > 1


def _orthogonalized(matrix: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Newton-Schulz iterations that bring all singular values near one."""
    tall = len(matrix) > matrix.shape[1]
    wide = ((matrix.T if tall else matrix) / (matrix.norm() + 1e-20)).to(dtype)
    for _ in range(4):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
    return wide.T if tall else wide
