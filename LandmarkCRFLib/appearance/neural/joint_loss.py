"""The loss that trains a network, histogram potentials and their weights together (thesis appendix A).

A *rival* is a wrong labelling of low energy, which the right one must beat by a margin.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ...crf.field import Terms
from ...crf.graph import FactorGraph
from ...crf.learning.topology import starting_edges
from ...crf.potentials.histogram import Histogram
from ...crf.solver import QUICK_NODE_LIMIT, solve_m_best
from ...geometry.procrustes import mean_shape, typical_distances
from ..examples import Example
from .batches import Batch
from .config import NetworkConfig
from .heatmaps import heatmap_loss, strongest_peaks
from .training import HeatmapObjective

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


def interpolated(tables: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Linear interpolation of `tables` (table, *grid) at `indices` (table, point, axis). The border repeats."""
    last = torch.tensor(tables.shape[1:], device=tables.device) - 1
    grid = (2 * indices / last - 1).flip(-1).reshape(len(tables), *[1] * (len(last) - 1), -1, len(last))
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
    differs = rivals != _RIGHT
    differs = np.concatenate([differs, differs[:, edges].any(-1)], 1)
    margins = torch.tensor(MARGIN * differs, dtype=torch.float32, device=each.device)
    states = (margins.sum(1) + (right - wrong) @ weights).relu()
    potentials = ((margins + annotated - wrong).relu() * (margins > 0)).sum(1)
    return (states + potentials).sum() / max(1, len(rivals))


class JointObjective(HeatmapObjective):
    """Histograms along the landmarks' minimum spanning tree, which is a chain for a spine. They start flat."""

    first: torch.Tensor
    width: torch.Tensor

    def __init__(
        self, examples: Sequence[Example], config: NetworkConfig, radius: float, has_latent_scale: bool
    ) -> None:
        """A CRF with a latent scale measures vectors at the mean size. A hypothesis within `radius` is right."""
        super().__init__()
        self._potential, self._peak_depth, spacing = Histogram(), config.peak_depth, config.spacing
        shapes = np.array([example.points for example in examples])
        sizes = np.array([pose.scale if has_latent_scale else 1.0 for pose in mean_shape(shapes)[1]])
        shapes /= sizes[:, None, None]
        self._cell_sizes = {id(example): spacing / size for example, size in zip(examples, sizes, strict=True)}
        self._radius, (_, count, dimension) = radius / spacing, shapes.shape
        self.edges = starting_edges("tree", typical_distances(shapes), 0, np.empty(0))
        vectors = (shapes[:, self.edges[:, 1]] - shapes[:, self.edges[:, 0]]).T
        for name, values in zip(("first", "width"), self._potential.bin_layout(vectors, spacing / 2), strict=True):
            self.register_buffer(name, torch.tensor(values.T, dtype=torch.float32))
        self._bins = (self._potential.bins(dimension),) * dimension
        self.bins = nn.Parameter(torch.zeros(len(self.edges), int(np.prod(self._bins))))
        self.log_weights = nn.Parameter(torch.zeros(count + len(self.edges)))

    def forward(self, outputs: list[torch.Tensor], batch: Batch, done: float) -> torch.Tensor:
        """Eq. A.3, plus each potential's energy at the annotation, which trains absence and calibrates the heatmaps."""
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
        """The histograms for the CRF, each multiplied by its weight relative to the unary ones."""
        if not len(self.edges):
            return ()
        logs, tables = self.log_weights.detach(), self._tables().detach()
        weights = (logs[-len(tables) :] - logs[: -len(tables)].mean()).exp()
        energies = (tables * weights[:, None]).numpy()
        parameters = Histogram.parameters_of(self.first.numpy().T, self.width.numpy().T, energies)
        return (Terms("histogram", self._potential, self.edges, parameters),)

    def _tables(self) -> torch.Tensor:
        """Eq. A.2. The bins are smoothed, since few cases leave most of them without a gradient."""
        values = self.bins.reshape(len(self.bins), *self._bins)
        for axis, length in enumerate(self._bins, 1):
            steps = torch.arange(length, device=values.device)
            values = (values.movedim(axis, -1) @ (-0.5 * (steps - steps[:, None]) ** 2).softmax(0)).movedim(-1, axis)
        return -(_GAIN * values.flatten(1)).log_softmax(1)

    def _energies(
        self, logits: torch.Tensor, points: np.ndarray, present: np.ndarray, joined: np.ndarray, example: Example
    ) -> Energies:
        """Of the `present` landmarks and the edges `joined` between them. Eq. A.1's denominator cancels in eq. A.3."""
        peaks = strongest_peaks(logits.detach().cpu().numpy(), _HYPOTHESES, self._peak_depth)
        distances = np.linalg.norm(peaks - points[:, None], axis=-1)
        nearest = np.arange(len(peaks)), np.nan_to_num(distances, nan=np.inf).argmin(1)
        right = np.where(distances[nearest][:, None] < self._radius, peaks[nearest], points)
        positions = np.concatenate([points[:, None], right[:, None], np.nan_to_num(peaks)], 1)
        indices = torch.tensor(positions, dtype=torch.float32, device=logits.device)
        edges, labels = (np.cumsum(present) - 1)[self.edges[joined]], positions.shape[1]
        vectors = (indices[edges[:, 1], None] - indices[edges[:, 0], :, None]) * self._cell_sizes[id(example)]
        pairs = self.pair_energies(joined, vectors.flatten(1, 2)) if len(joined) else vectors[..., 0]
        wrong = np.pad(distances >= self._radius, [(0, 0), (2, 0)])
        return Energies(-interpolated(logits, indices), pairs.reshape(len(edges), labels, labels), edges, wrong)

    def pair_energies(self, rows: np.ndarray, vectors: torch.Tensor) -> torch.Tensor:
        """The histograms of those `rows` of the edges, at `vectors` (edge, vector, axis)."""
        indices = (vectors - self.first[rows, None]) / self.width[rows, None]
        outside = (indices - indices.clamp(0, self._bins[0] - 1)).abs().sum(-1)
        inside = interpolated(self._tables()[rows].reshape(-1, *self._bins), indices)
        return inside + self._potential.outside_slope * outside
