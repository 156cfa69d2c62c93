"""The loss that trains a network, histogram potentials and their weights together (thesis appendix A)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ...crf.field import Terms
from ...crf.graph import FactorGraph
from ...crf.histogram import BINS, OUTSIDE_SLOPE, bin_layout, parameters_of
from ...crf.solver import QUICK_NODE_LIMIT, solve_m_best
from ...crf.topology import starting_edges
from ...geometry.procrustes import mean_shape, typical_distances
from ..protocol import Example
from .batches import Batch
from .heatmaps import heatmap_loss, strongest_peaks

RIVALS = 10
MARGIN = 1.0  # for each potential
_HYPOTHESES = 8
# Shares of the budget. The first peaks are noise, which makes rivals that are not worth searching for.
_RIVALS_FADE_IN = (0.2, 0.5)
_GAIN = 8.0  # energies must spread much further than a network's weights, in the same number of steps
_ANNOTATED, _RIGHT = 0, 1  # the first two labels; wrong hypotheses follow


class Energies(NamedTuple):
    """Unweighted, for one image. Label 0 is the annotated position, 1 the right hypothesis, and the rest wrong."""

    unary: torch.Tensor  # (landmark, label)
    pairs: torch.Tensor  # (edge, label, label)
    edges: np.ndarray
    wrong: np.ndarray  # (landmark, label): which wrong hypotheses exist


def interpolated(tables: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Linear interpolation of `tables` (table, *grid) at `places` (table, place, axis). The border repeats."""
    last = torch.tensor(tables.shape[1:], device=tables.device) - 1
    grid = (2 * places / last - 1).flip(-1).reshape(len(tables), *[1] * (len(last) - 1), -1, len(last))
    return nn.functional.grid_sample(tables[:, None], grid, padding_mode="border", align_corners=True).flatten(1)


def best_rivals(energies: Energies, weights: np.ndarray) -> np.ndarray:
    """The labels (rival, landmark) of the wrong configurations with the lowest weighted energy."""
    count = len(energies.unary)
    unary = energies.unary.detach().cpu().numpy() * weights[:count, None]
    pairs = energies.pairs.detach().cpu().numpy() * weights[count:, None, None]
    allowed = energies.wrong | (np.arange(unary.shape[1]) == _RIGHT)
    graph = FactorGraph(np.where(allowed, unary, np.inf), energies.edges, pairs)
    found = np.array([solution.labels for solution in solve_m_best(graph, RIVALS + 1, QUICK_NODE_LIMIT)])
    return found[(found != _RIGHT).any(1)][:RIVALS]


def rival_loss(energies: Energies, weights: torch.Tensor) -> torch.Tensor:
    """Eq. A.3 for one image, as the mean over its best rivals. `weights` are those of the landmarks, then the edges'.

    Margins count only the potentials that a rival gets wrong, since the others could never meet theirs.
    """
    rivals, edges = best_rivals(energies, weights.detach().cpu().numpy()), energies.edges
    count = len(energies.unary)
    labels = np.concatenate([np.full((1, count), _ANNOTATED), np.full((1, count), _RIGHT), rivals])
    unary = energies.unary[np.arange(count), labels]
    pairs = energies.pairs[np.arange(len(edges)), labels[:, edges[:, 0]], labels[:, edges[:, 1]]]
    each = torch.cat([unary, pairs], 1)
    annotated, right, wrong = each[_ANNOTATED], each[_RIGHT], each[2:]
    astray = rivals != _RIGHT
    astray = np.concatenate([astray, astray[:, edges].any(-1)], 1)
    margins = torch.tensor(MARGIN * astray, dtype=torch.float32, device=each.device)
    states = (margins.sum(1) + (right - wrong) @ weights).relu()
    potentials = ((margins + annotated - wrong).relu() * (margins > 0)).sum(1)
    return (states + potentials).sum() / max(1, len(rivals))


class JointObjective(nn.Module):
    """Histograms along the shortest tree through the landmarks, which is a chain for a spine. They start flat."""

    first: torch.Tensor
    width: torch.Tensor

    def __init__(self, examples: Sequence[Example], spacing: float, radius: float, scale_free: bool) -> None:
        """`spacing` is the cells'. A `scale_free` CRF has a latent scale, and measures vectors at the mean size."""
        super().__init__()
        shapes = np.array([example.points for example in examples])
        sizes = np.array([pose.scale if scale_free else 1.0 for pose in mean_shape(shapes)[1]])
        shapes /= sizes[:, None, None]
        self._cell_sizes = {id(example): spacing / size for example, size in zip(examples, sizes, strict=True)}
        self._radius, (_, count, dimension) = radius / spacing, shapes.shape
        self.edges = starting_edges("tree", typical_distances(shapes), 0, np.empty(0))
        vectors = (shapes[:, self.edges[:, 1]] - shapes[:, self.edges[:, 0]]).T
        for name, values in zip(("first", "width"), bin_layout(vectors, spacing / 2), strict=True):
            self.register_buffer(name, torch.tensor(values.T, dtype=torch.float32))
        self._bins = (BINS[dimension],) * dimension
        self.bins = nn.Parameter(torch.zeros(len(self.edges), int(np.prod(self._bins))))
        self.log_weights = nn.Parameter(torch.zeros(count + len(self.edges)))

    def forward(self, outputs: list[torch.Tensor], batch: Batch, done: float) -> torch.Tensor:
        """Eq. A.3, plus each potential's energy at the annotation, which teaches absence and gives true chances."""
        count, share = batch.points.shape[1], float(np.interp(done, _RIVALS_FADE_IN, (0, 1)))
        total = heatmap_loss(outputs, batch.points, batch.known) * batch.known.size
        with torch.autocast(total.device.type, enabled=False):
            for logits, points, example in zip(outputs[-1].float(), batch.points, batch.examples, strict=True):
                present = np.isfinite(points[:, 0])
                if present.any() and logits.isfinite().all():
                    joined = np.flatnonzero(present[self.edges].all(1))
                    energies = self._energies(logits[present], points[present], present, joined, example)
                    weights = self.log_weights[np.concatenate([np.flatnonzero(present), count + joined])].exp()
                    total = total + energies.pairs[:, _ANNOTATED, _ANNOTATED].sum()
                    total = total + share * rival_loss(energies, weights) if share else total
        return total / batch.known.size

    def terms(self) -> tuple[Terms, ...]:
        """For the CRF, with each histogram's weight, relative to the unary ones, worked in."""
        if not len(self.edges):
            return ()
        logs, tables = self.log_weights.detach(), self._tables().detach()
        weights = (logs[-len(tables) :] - logs[: -len(tables)].mean()).exp()
        parameters = parameters_of(self.first.numpy().T, self.width.numpy().T, (tables * weights[:, None]).numpy())
        return (Terms("histogram", self.edges, parameters),)

    def _tables(self) -> torch.Tensor:
        """Eq. A.2. Neighbouring bins share what they learn, for few cases leave most bins unvisited."""
        values = self.bins.reshape(len(self.bins), *self._bins)
        for axis, length in enumerate(self._bins, 1):
            steps = torch.arange(length, device=values.device)
            values = (values.movedim(axis, -1) @ (-0.5 * (steps - steps[:, None]) ** 2).softmax(0)).movedim(-1, axis)
        return -(_GAIN * values.flatten(1)).log_softmax(1)

    def _energies(
        self, logits: torch.Tensor, points: np.ndarray, present: np.ndarray, joined: np.ndarray, example: Example
    ) -> Energies:
        """Of the `present` landmarks and the edges `joined` between them. Eq. A.1's denominator cancels in eq. A.3."""
        peaks = strongest_peaks(logits.detach().cpu().numpy(), _HYPOTHESES)
        distances = np.linalg.norm(peaks - points[:, None], axis=-1)
        nearest = np.arange(len(peaks)), np.nan_to_num(distances, nan=np.inf).argmin(1)
        right = np.where(distances[nearest][:, None] < self._radius, peaks[nearest], points)
        positions = np.concatenate([points[:, None], right[:, None], np.nan_to_num(peaks)], 1)
        places = torch.tensor(positions, dtype=torch.float32, device=logits.device)
        edges, labels = (np.cumsum(present) - 1)[self.edges[joined]], positions.shape[1]
        vectors = (places[edges[:, 1], None] - places[edges[:, 0], :, None]) * self._cell_sizes[id(example)]
        pairs = self.pair_energies(joined, vectors.flatten(1, 2)) if len(joined) else vectors[..., 0]
        wrong = np.pad(distances >= self._radius, [(0, 0), (2, 0)])
        return Energies(-interpolated(logits, places), pairs.reshape(len(edges), labels, labels), edges, wrong)

    def pair_energies(self, rows: np.ndarray, vectors: torch.Tensor) -> torch.Tensor:
        """The histograms of those `rows` of the edges, at `vectors` (edge, vector, axis)."""
        places = (vectors - self.first[rows, None]) / self.width[rows, None]
        outside = (places - places.clamp(0, self._bins[0] - 1)).abs().sum(-1)
        return interpolated(self._tables()[rows].reshape(-1, *self._bins), places) + OUTSIDE_SLOPE * outside
