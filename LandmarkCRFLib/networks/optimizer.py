"""Adam, with orthogonalized steps (Muon; Jordan et al., 2024) for the hidden convolutions."""

import torch
from torch import nn

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_DECAY = 0.05
_FEWEST_ROWS = 8  # below this, a kernel is too thin a matrix to gain


class Optimizer:
    """Its whole state exists from the start as named tensors, so a checkpoint can be checked against it."""

    def __init__(self, network: nn.Module) -> None:
        self._weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self.state = {f"mean.{name}": torch.zeros_like(weight) for name, weight in self._weights.items()}
        self.state |= {
            f"square.{name}": torch.zeros_like(weight) for name, weight in self._weights.items() if not _hidden(weight)
        }

    @torch.no_grad()
    def step(self, rate: float, number: int, half: torch.dtype | None) -> None:
        """Either kind of step changes a weight by about `rate`. The first step has the number 0."""
        for name, weight in self._weights.items():
            if (gradient := weight.grad) is None:
                continue
            mean = self.state[f"mean.{name}"].lerp_(gradient, 1 - _MOMENTUM)
            if _hidden(weight):
                # With channels last, these are views and not copies.
                ahead = gradient.lerp(mean, _MOMENTUM).movedim(1, -1)
                matrix = _orthogonalized(ahead.flatten(1), torch.bfloat16 if half == torch.bfloat16 else torch.float32)
                weight.mul_(1 - rate * _DECAY)
                weight.movedim(1, -1).add_(matrix.reshape(ahead.shape), alpha=-0.3 * rate * max(matrix.shape) ** 0.5)
            else:
                square = self.state[f"square.{name}"].lerp_(gradient * gradient, 1 - _SQUARE_MOMENTUM)
                unbiased = (1 - _SQUARE_MOMENTUM ** (number + 1)) ** 0.5 / (1 - _MOMENTUM ** (number + 1))
                weight.addcdiv_(mean, square.sqrt().add_(1e-10), value=-rate * unbiased)

    def move(self, device: str) -> None:
        self.state = {name: tensor.to(device) for name, tensor in self.state.items()}


def _hidden(weight: torch.Tensor) -> bool:
    """A kernel with extent. Those of size one are a network's heads, whose outputs each learn at their own pace."""
    return weight.ndim >= 4 and min(weight.shape[:2]) >= _FEWEST_ROWS and max(weight.shape[2:]) > 1


def _orthogonalized(matrix: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Newton-Schulz iterations that bring all singular values near one."""
    tall = len(matrix) > matrix.shape[1]
    wide = ((matrix.T if tall else matrix) / (matrix.norm() + 1e-20)).to(dtype)
    for _ in range(4):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
    return wide.T if tall else wide
