"""A network's logits: their loss, and the hypotheses that they give.

A landmark's probability in a cell is a softmax over all cells and one more bin, "absent", whose logit is zero.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit, logsumexp, softmax

from ..examples import Hypotheses
from ..subpixel import neighbourhood, quadratic_peaks
from ..view import View
from .config import NetworkConfig

_TARGET_SIGMA = 0.65  # cells
_OUTSIDE = 1e5  # taken from the logit of a cell beyond the heatmap
_CHUNK_CELLS = 1_000_000
_MIN_EXPONENT = -40.0  # smaller powers would lead to denormal numbers, which are slow


class _CrossEntropy(torch.autograd.Function):
    """Autograd's own version makes seven temporaries as large as the heatmaps, and takes longer than the network."""

    @staticmethod
    def forward(context: Any, logits: torch.Tensor, cells: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """`logits` is (image, cell, landmark), and `targets` for a few `cells` are (image, few, landmark)."""
        top = logits.amax(1, keepdim=True).clamp_min(0)
        powers = (logits - top).clamp_min_(_MIN_EXPONENT).exp_()
        totals = powers.sum(1, keepdim=True).float() + (-top.float()).exp()
        context.save_for_backward(powers, totals, cells, targets)
        return (top + totals.log())[:, 0] - (logits.gather(1, cells) * targets).sum(1)

    @staticmethod
    def backward(context: Any, *slopes: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        (powers, totals, cells, targets), slope = context.saved_tensors, slopes[0][:, None]
        gradient = powers.mul_((slope / totals).to(powers.dtype))
        return gradient.scatter_add_(1, cells, (-slope * targets).to(powers.dtype)), None, None


def heatmap_loss(outputs: list[torch.Tensor], points: np.ndarray, known: np.ndarray) -> torch.Tensor:
    """The cross entropy to a Gaussian around each point (image, landmark, axis), or to "absent" where that is NaN.

    It is summed over the `outputs` of all stages. Landmarks that are not `known` have no loss.
    """
    shape, device = outputs[0].shape[2:], outputs[0].device
    present, centres = np.isfinite(points[..., :1]), np.nan_to_num(points)[:, :, None]
    near = np.stack(np.meshgrid(*[np.arange(-1, 3)] * len(shape)), -1).reshape(-1, len(shape))
    cells = np.floor(centres).astype(int) + near
    gaussians = np.exp(-((cells - centres) ** 2).sum(-1) / (2 * _TARGET_SIGMA**2)) * (
        (cells >= 0) & (cells < shape)
    ).all(-1)
    targets = torch.tensor(gaussians / gaussians.sum(-1, keepdims=True) * present, dtype=torch.float32, device=device)
    flat = torch.tensor(np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), shape, mode="clip"), device=device)
    with torch.autocast(device.type, enabled=False):
        losses = [_CrossEntropy.apply(logits.movedim(1, -1).flatten(1, -2), flat.mT, targets.mT) for logits in outputs]
    return (torch.stack(losses).sum(0) * torch.tensor(known, device=device)).mean()


def strongest_peaks(logits: np.ndarray, most: int, depth: float) -> np.ndarray:
    """The local maxima of (landmark, *cells) off the outermost cells, best first, as positions between cells.

    The shape is (landmark, most, axis), with NaN where there are fewer. Logits count as at most `depth` below a peak.
    """
    count, dimension = len(logits), logits.ndim - 1
    inner = highest = logits[:, *[slice(1, -1)] * dimension]
    for axis in range(1, dimension + 1):
        before, highest = np.moveaxis(highest, axis, 0), highest.copy()
        after = np.moveaxis(highest, axis, 0)
        np.maximum(after[1:], before[:-1], out=after[1:])
        np.maximum(after[:-1], before[1:], out=after[:-1])
    heights = np.where(inner == highest, inner, -np.inf).reshape(count, -1)
    values, flat = (part.numpy() for part in torch.from_numpy(heights).topk(min(most, heights.shape[1])))
    cells = np.stack(np.unravel_index(flat, inner.shape[1:]), -1) + 1
    around = _around(logits, cells)
    around = np.maximum(around, values[..., None] - depth).reshape(-1, around.shape[-1])
    positions = np.full((count, most, dimension), np.nan)
    positions[:, : flat.shape[1]] = np.where(
        np.isfinite(values)[..., None], cells + quadratic_peaks(around, dimension).reshape(cells.shape), np.nan
    )
    return positions


def _around(logits: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The logits in the neighbourhood of each of `cells` (landmark, rank, axis)."""
    near = cells[:, :, None] + neighbourhood(cells.shape[-1])
    return logits[np.arange(len(logits))[:, None, None], *np.moveaxis(near, -1, 0)].astype(float)


@dataclass(frozen=True)
class Heatmaps:
    """A network's output for one image."""

    logits: np.ndarray  # (landmark, *cells)
    view: View  # reaches at least one cell beyond the image
    config: NetworkConfig

    @cached_property
    def _log_totals(self) -> np.ndarray:
        totals = torch.cat([torch.from_numpy(some).flatten(1).logsumexp(1) for some in self._chunks()])
        return np.logaddexp(0, totals.double().numpy())

    def _chunks(self) -> list[np.ndarray]:
        """A few landmarks at a time, so that temporaries stay small beside the heatmaps."""
        return np.array_split(self.logits, min(len(self.logits), 1 + self.logits.size // _CHUNK_CELLS))

    def hypotheses(self, most: int) -> Hypotheses:
        """Up to `most` local maxima of each landmark."""
        peaks = [strongest_peaks(some, most, self.config.peak_depth) for some in self._chunks()]
        positions = self.view.to_frame(np.concatenate(peaks))
        return Hypotheses(positions, self.logits_at(positions)[..., None]).best_first()

    def logits_at(self, positions: np.ndarray) -> np.ndarray:
        """The log odds that a landmark is in or next to the cell of each of its `positions` (landmark, rank, axis)."""
        cells = np.rint(np.nan_to_num(self.view.to_grid(positions))).clip(1, np.array(self.view.shape) - 2)
        return self._odds(logsumexp(_around(self.logits, cells.astype(int)), -1), positions)

    def around(self, positions: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """The log odds that a landmark is within about `radius` cells of its `positions`, and its mean there."""
        centres, reach = np.nan_to_num(self.view.to_grid(positions))[:, :, None], math.ceil(1.3 * radius)
        steps = np.indices((2 * reach + 1,) * centres.shape[-1]).reshape(centres.shape[-1], -1).T - reach
        cells = np.rint(centres).astype(int) + steps
        inside = cells.clip(0, np.array(self.view.shape) - 1)
        logits = self.logits[np.arange(len(cells))[:, None, None], *np.moveaxis(inside, -1, 0)].astype(float)
        logits -= 2 * (np.square(cells - centres).sum(-1) / radius**2) ** 2 + _OUTSIDE * (cells != inside).any(-1)
        means = self.view.to_frame((softmax(logits, -1)[..., None] * cells).sum(2))
        return self._odds(logsumexp(logits, -1), positions), np.where(np.isnan(positions), np.nan, means)

    def _odds(self, log_sums: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The log odds of sets of cells, from the logarithms of their sums; NaN where `positions` are."""
        odds = logit(np.exp((log_sums - self._log_totals[:, None]).clip(*self.config.log_chance_range)))
        return np.where(np.isnan(positions[..., 0]), np.nan, odds)

    def chances(self, landmark: int) -> np.ndarray:
        """0..1 for each cell. The best cell holds its whole peak's probability, and the others are in proportion."""
        logits = self.logits[landmark]
        best = self.view.to_frame(np.array(np.unravel_index(logits.argmax(), logits.shape)))
        peak = Heatmaps(logits[None], self.view, self.config).logits_at(best[None, None])
        return (expit(peak.item()) * np.exp(logits - logits.max())).astype(np.float32)
