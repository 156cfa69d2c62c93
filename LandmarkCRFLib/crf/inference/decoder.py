"""MAP inference: from an image's evidence to one position or none for each landmark."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ..evidence import MISSING, Evidence
from ..field import Field, Tables
from ..graph import FactorGraph
from ..solver import QUICK_NODE_LIMIT, solve
from .refinement import Refinement

Pins = Mapping[int, np.ndarray | None]
"""By landmark, the position that it is held at, or None if it is held absent."""

Scales = Annotated[tuple[Annotated[float, Meta(ge=0.1, le=10)], ...], Meta(min_length=1, max_length=50)]
NodeLimit = Annotated[int, Meta(ge=1, le=100_000_000)]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A labelling of one image, with the graph that it was found in."""

    points: np.ndarray  # (landmark, axis), NaN where absent
    labels: np.ndarray  # an imputed landmark keeps the missing label
    energy: float
    proven: bool  # no labelling at this scale has a lower energy
    scale: float
    evidence: Evidence  # with the pins put in
    pinned: np.ndarray
    tables: Tables
    graph: FactorGraph

    @property
    def imputed(self) -> np.ndarray:
        """Marks the landmarks that refinement has placed."""
        return (self.labels == MISSING) & np.isfinite(self.points[:, 0])


class DecoderConfig(Schema, frozen=True):
    """The constants of inference."""

    FORMAT = "crf-decoder"

    scales: Scales  # the values of the latent scale (thesis 6.4)
    node_limit: NodeLimit  # of the search at the best scale
    distinct_distance: float  # a hypothesis nearer than this to a chosen one counts as the same answer
    quick_node_limit: NodeLimit = QUICK_NODE_LIMIT  # of every other search
    pin_emphasis: float = 1.0  # how many further times a pin counts in its neighbours' choice


@dataclass(frozen=True, eq=False)
class Decoder:
    """A learned CRF, and how it is solved for an image."""

    field: Field
    config: DecoderConfig
    refinement: Refinement
    imputable: np.ndarray  # marks the landmarks that, if missing though in view, are more often overlooked than absent

    def decode(self, evidence: Evidence, pins: Pins | None = None, conservative: float = 0.0) -> Estimate:
        """The labelling of least energy over all scales, refined.

        Args:
            evidence: The image's hypotheses.
            pins: Landmarks that are held at a position or absent (thesis 4.5.1).
            conservative: The share by which every cost of a missing landmark is lowered (thesis 12.5.4).
        """
        evidence, pinned, constraints = _with_pins(evidence, pins or {})
        field = self.field.with_missing_scaled(1 - conservative)
        best = self._least_energy(field, evidence, pinned, constraints)
        if (absent := pinned & np.isnan(evidence.positions[:, 0, 0])).any():
            # "Absent" may mean out of view, which can shift the others; but it must not make them missing too.
            detached = field.reweighted(field.weights * ~field.touching(absent), field.missing)
            other = self._least_energy(detached, evidence, pinned, constraints)
            best = min(best, other, key=lambda estimate: (estimate.labels == MISSING).sum())
        return self.refine(best, conservative)

    def refine(self, estimate: Estimate, conservative: float) -> Estimate:
        """`estimate` with the points of its labels, and with those that refinement imputes."""
        evidence, scale = estimate.evidence, estimate.scale
        points = evidence.points(estimate.labels)
        if self.refinement.mode != "none":
            always = self.refinement.mode == "refine"
            wanted = (always | self.imputable) & ~estimate.pinned
            if always and np.isnan(points).all():  # nothing to start from but the strongest hypothesis
                strongest = np.nan_to_num(evidence.logits[:, 0].mean(-1), nan=-np.inf).argmax()
                points[strongest] = evidence.positions[strongest, 0]
            field = self.field.with_missing_scaled(1 - conservative)
            imputed = self.refinement.impute(field, points / scale, wanted, evidence.field_of_view.scaled(1 / scale))
            points = np.where(np.isnan(points), imputed * scale, points)
        return replace(estimate, points=points)

    def diverse_solutions(
        self, estimate: Estimate, penalties: Iterable[float], cumulative: bool = False
    ) -> Iterator[Estimate]:
        """Diverse M-best (Batra et al., 2012): penalize the current labels, and "missing", and solve again.

        The penalty is for each landmark, which favours answers that differ in many, such as a chain shifted by one.

        Args:
            estimate: The current answer.
            penalties: One for each solution.
            cumulative: Also penalize the labels of the solutions before.

        Yields:
            Estimates that are not refined, with their energy in the graph without penalties.
        """
        graph, evidence, labels = estimate.graph, estimate.evidence, estimate.labels
        penalized = np.zeros(graph.unary.shape, bool)
        penalized[:, MISSING] = True
        for number, penalty in enumerate(penalties):
            if cumulative or number == 0:
                distances = np.linalg.norm(evidence.positions - evidence.points(labels)[:, None], axis=-1)
                penalized[:, 1:] |= distances < self.config.distinct_distance
            labels = solve(replace(graph, unary=graph.unary + penalty * penalized), self.config.quick_node_limit).labels
            yield replace(
                estimate, points=evidence.points(labels), labels=labels, energy=graph.energy(labels), proven=False
            )

    def save(self) -> Component:
        """The stored form."""
        parts = {"field": self.field.save(), "refinement": Component.of(self.refinement)}
        return Component.of(self.config, {"imputable": self.imputable}, parts)

    @classmethod
    def load(cls, stored: Component, landmarks: int, dimension: int, sources: int) -> "Decoder":
        """The inverse of `save`, for a localizer with that many `sources`. Raises ValueError for wrong content."""
        config, refinement = stored.config(DecoderConfig), stored.parts["refinement"].config(Refinement)
        field = Field.load(stored.parts["field"], landmarks, dimension, sources)
        return cls(field, config, refinement, stored.array("imputable", "b", landmarks))

    def _least_energy(self, field: Field, evidence: Evidence, pinned: np.ndarray, constraints: np.ndarray) -> Estimate:
        """Search every scale briefly, and go on with the best one until it is proven or reaches the node limit."""
        config = self.config

        def at_scale(scale: float) -> Estimate:
            tables = field.tables(evidence, scale)
            graph = field.graph(tables, field.weights, field.missing, constraints)
            if pinned.any():
                graph = _with_emphasized_pins(graph, pinned, config.pin_emphasis)
            labels, energy, proven = solve(graph, min(config.node_limit, config.quick_node_limit))
            return Estimate(evidence.points(labels), labels, energy, proven, scale, evidence, pinned, tables, graph)

        scales = sorted(config.scales, key=lambda scale: abs(np.log(scale)))  # a tie goes to the scale nearest to 1
        best = min(map(at_scale, scales), key=lambda estimate: estimate.energy)
        if not best.proven and config.node_limit > config.quick_node_limit:
            labels, energy, proven = solve(best.graph, config.node_limit, best.labels)
            best = replace(best, labels=labels, energy=energy, proven=proven)
        return best


def _with_pins(evidence: Evidence, pins: Pins) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """Make each pin its landmark's only label. Also returns the pinned landmarks, and unaries that forbid "missing"."""
    positions, logits = evidence.positions.copy(), evidence.logits.copy()
    pinned, constraints = np.zeros(len(logits), bool), np.zeros((len(logits), logits.shape[1] + 1))
    for landmark, point in pins.items():
        pinned[landmark], positions[landmark], logits[landmark] = True, np.nan, np.nan
        if point is not None:
            positions[landmark, 0], logits[landmark, 0], constraints[landmark, MISSING] = point, 0, np.inf
    return Evidence(positions, logits, evidence.field_of_view), pinned, constraints


def _with_emphasized_pins(graph: FactorGraph, pinned: np.ndarray, emphasis: float) -> FactorGraph:
    """Add a pin's pairwise energies to its neighbours' unaries, since weights were learned between uncertain points.

    They are measured from the neighbour's best hypothesis, or an odd pin would make its neighbours missing.
    """
    unary, labels = graph.unary.copy(), graph.unary.argmin(1)
    for side, tables in enumerate((graph.pair_energies, graph.pair_energies.transpose(0, 2, 1))):
        edges = np.flatnonzero(pinned[graph.pairs[:, side]])
        pins, neighbours = graph.pairs[edges, side], graph.pairs[edges, 1 - side]
        rows = tables[edges, labels[pins]]
        least = np.where(np.isfinite(graph.unary[neighbours, 1:]), rows[:, 1:], np.inf).min(1, keepdims=True)
        np.add.at(unary, neighbours, emphasis * np.maximum(rows - least, 0))
    return replace(graph, unary=unary)
