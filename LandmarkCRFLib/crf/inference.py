"""From an image's evidence to one position or none for each landmark: latent scale, pins, refinement, alternatives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from .field import MISSING, Evidence, Field, Tables
from .graph import FactorGraph
from .in_view import IN_VIEW
from .refinement import Refinement, refine
from .solver import QUICK_NODE_LIMIT, solve

Pins = Mapping[int, np.ndarray | None]

_SAME_PLACE = 1.5  # radii; a hypothesis next to the chosen one is no way around a toll


@dataclass(frozen=True, eq=False)
class Decision:
    points: np.ndarray  # (N, D), NaN where absent
    labels: np.ndarray  # a refined landmark keeps the missing label
    energy: float
    proven: bool
    scale: float
    evidence: Evidence  # with the pins put in
    pinned: np.ndarray
    tables: Tables
    graph: FactorGraph

    @property
    def refined(self) -> np.ndarray:
        return (self.labels == MISSING) & np.isfinite(self.points[:, 0])


@dataclass(frozen=True, eq=False)
class Decoder:
    field: Field
    scales: tuple[float, ...]
    node_limit: int
    refinement: Refinement
    refillable: np.ndarray  # (N,): when it is missing though in view, it is more often overlooked than absent
    radius: float

    def decide(self, evidence: Evidence, pins: Pins | None = None, conservative: float = 0.0) -> Decision:
        """The configuration of least energy over all scales. `conservative` (0..1) lowers the missing energies."""
        evidence, pinned, ruled_out = _with_pins(evidence, pins or {})
        field = self._field(conservative)
        best = self._least_energy(field, evidence, pinned, ruled_out)
        if (absent := pinned & np.isnan(evidence.positions[:, 0, 0])).any():
            # "Absent" may mean out of view, which can shift the others; but it must not cost them their places.
            unhinted = field.reweighted(field.weights * ~field.touching(absent), field.missing)
            other = self._least_energy(unhinted, evidence, pinned, ruled_out)
            best = min(best, other, key=lambda decision: (decision.labels == MISSING).sum())
        return self.completed(best, conservative)

    def _least_energy(self, field: Field, evidence: Evidence, pinned: np.ndarray, ruled_out: np.ndarray) -> Decision:
        best = None
        for scale in sorted(self.scales, key=lambda scale: abs(np.log(scale))):
            tables = field.tables(evidence, scale)
            graph = field.graph(tables, field.weights, field.missing, ruled_out)
            if pinned.any():
                graph = _emphasized(graph, pinned)
            # Rival scales are searched briefly; only the winner's answer is then proven.
            labels, energy, proven = solve(graph, min(self.node_limit, QUICK_NODE_LIMIT))
            if best is None or energy < best.energy:
                best = Decision(evidence.points(labels), labels, energy, proven, scale, evidence, pinned, tables, graph)
        assert best is not None
        if not best.proven and self.node_limit > QUICK_NODE_LIMIT:
            labels, energy, proven = solve(best.graph, self.node_limit, best.labels)
            best = replace(best, labels=labels, energy=energy, proven=proven)
        return best

    def completed(self, decision: Decision, conservative: float) -> Decision:
        """With the points of its labels, and of refinement."""
        points, scale = decision.evidence.points(decision.labels), decision.scale
        if self.refinement != "none":
            always = self.refinement == "refine"
            wanted = (always | self.refillable) & ~decision.pinned
            if always and np.isnan(points).all():  # nothing to start from but the strongest hypothesis
                logits = np.nan_to_num(decision.evidence.logits[:, 0].mean(-1), nan=-np.inf)
                points[logits.argmax()] = decision.evidence.positions[logits.argmax(), 0]
            box = decision.evidence.box.scaled(1 / scale)
            refined = refine(self._field(conservative), points / scale, wanted, box, always, self.radius / 2)
            points = np.where(np.isnan(points), refined * scale, points)
        return replace(decision, points=points)

    def _field(self, conservative: float) -> Field:
        weights = self.field.weights.copy()
        for terms, span in self.field.spans():
            if terms.kind == IN_VIEW:  # a price for being missing too
                weights[span] *= 1 - conservative
        return self.field.reweighted(weights, self.field.missing * (1 - conservative))


def challengers(decision: Decision, tolls: np.ndarray, radius: float, cumulative: bool = False) -> Iterator[Decision]:
    """The best configurations when each landmark pays a toll for staying where it is, or for being missing.

    A toll for each landmark favours answers that differ in many, such as a chain shifted by one level. If `cumulative`,
    the places of earlier challengers carry it too. Their points are not refined.
    """
    graph, evidence, labels = decision.graph, decision.evidence, decision.labels
    tolled = np.zeros(graph.unary.shape, bool)
    tolled[:, MISSING] = True
    for number, toll in enumerate(tolls):
        if cumulative or number == 0:
            apart = np.linalg.norm(evidence.positions - evidence.points(labels)[:, None], axis=-1)
            tolled[:, 1:] |= apart < _SAME_PLACE * radius
        labels = solve(replace(graph, unary=graph.unary + toll * tolled), QUICK_NODE_LIMIT).labels
        yield replace(
            decision, points=evidence.points(labels), labels=labels, energy=graph.energy(labels), proven=False
        )


def _with_pins(evidence: Evidence, pins: Pins) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """A pin is its landmark's only label (thesis 4.5.1). Also returns who is pinned, and unaries that enforce it."""
    positions, logits = evidence.positions.copy(), evidence.logits.copy()
    pinned, ruled_out = np.zeros(len(logits), bool), np.zeros((len(logits), logits.shape[1] + 1))
    for landmark, point in pins.items():
        pinned[landmark], positions[landmark], logits[landmark] = True, np.nan, np.nan
        if point is not None:
            positions[landmark, 0], logits[landmark, 0], ruled_out[landmark, MISSING] = point, 0, np.inf
    return Evidence(positions, logits, evidence.box), pinned, ruled_out


def _emphasized(graph: FactorGraph, pinned: np.ndarray) -> FactorGraph:
    """Weights were learned between mere hypotheses. A pin is certain, so it counts twice in its neighbours' choice.

    It gets no more power to make them missing, or an odd pin would erase its neighbours.
    """
    unary, labels = graph.unary.copy(), graph.unary.argmin(1)
    for side, tables in enumerate((graph.pair_energies, graph.pair_energies.transpose(0, 2, 1))):
        edges = np.flatnonzero(pinned[graph.pairs[:, side]])
        pins, neighbours = graph.pairs[edges, side], graph.pairs[edges, 1 - side]
        rows = tables[edges, labels[pins]]
        least = np.where(np.isfinite(graph.unary[neighbours, 1:]), rows[:, 1:], np.inf).min(1, keepdims=True)
        np.add.at(unary, neighbours, np.maximum(rows - least, 0))
    return replace(graph, unary=unary)
