"""MAP inference: from an image's evidence to one position or none for each landmark."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ..chains import Chains, Pins
from ..evidence import LEVEL, MISSING, Evidence
from ..field import Field, Tables
from ..graph import FactorGraph
from ..solver import QUICK_NODE_LIMIT, solve
from .refinement import Refinement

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
    chains: Chains

    def decode(self, evidence: Evidence, pins: Pins | None = None, conservative: float = 0.0) -> Estimate:
        """The labelling of least energy over all scales, refined.

        Args:
            evidence: The image's hypotheses.
            pins: Landmarks that are held at a position or absent (thesis 4.5.1).
            conservative: The share by which every cost of a missing landmark is lowered (thesis 12.5.4).
        """
        evidence, pinned, constraints = _with_pins(evidence, pins or {}, self.config.distinct_distance)
        field = self.field.with_missing_scaled(1 - conservative)
        field, evidence = self._carrying(field, evidence, constraints[:, MISSING] > 0)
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

    def landmarks(self, estimate: Estimate) -> np.ndarray:
        """The positions (landmark, axis) of the parts of the variables of `estimate`, and NaN where absent."""
        return self.chains.points(estimate.evidence, estimate.labels, estimate.points, self.refinement.margin)

    def other_numberings(self, estimate: Estimate) -> Iterator[Estimate]:
        """For each chain without a placed pin, the best labellings in which it is shifted by one member either way.

        Yields:
            Estimates that are not refined, with their energy in the graph of `estimate`.
        """
        graph, evidence, points = estimate.graph, estimate.evidence, estimate.points
        for run in self.chains.runs:
            if np.isfinite(points[run][estimate.pinned[run]]).any():
                continue
            for ordered in (run, run[::-1]):
                movers, targets, last = ordered[:-1].ravel(), ordered[1:].ravel(), ordered[-1]
                distances = np.linalg.norm(evidence.positions[movers] - points[targets, None], axis=-1)
                distances = np.column_stack([np.full(len(movers), np.inf), np.nan_to_num(distances, nan=np.inf)])
                can_move, unary = distances.min(1) < self.config.distinct_distance, graph.unary.copy()
                if 2 * can_move.sum() > max(1, np.isfinite(points[targets, 0]).sum()):
                    unary[movers[can_move]] = np.inf
                    unary[movers[can_move], distances[can_move].argmin(1)] = 0
                    # The last member gives up its place, which now has another name.
                    stays = np.linalg.norm(evidence.positions[last] - points[last, None], axis=-1)
                    unary[last, 1:] += np.where(stays < self.config.distinct_distance, np.inf, 0)
                    yield _relabelled(estimate, solve(replace(graph, unary=unary), self.config.quick_node_limit).labels)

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
            yield _relabelled(estimate, labels)

    def save(self) -> Component:
        """The stored form."""
        parts = {"field": self.field.save(), "refinement": Component.of(self.refinement)}
        parts |= {"chains": self.chains.save()} if self.chains.landmarks else {}
        return Component.of(self.config, {"imputable": self.imputable}, parts)

    @classmethod
    def load(cls, stored: Component, chains: Chains, sources: int) -> "Decoder":
        """The inverse of `save`, for a localizer with that many `sources`. Raises ValueError for wrong content."""
        config, refinement = stored.config(DecoderConfig), stored.parts["refinement"].config(Refinement)
        field = Field.load(stored.parts["field"], chains.count, chains.offsets.shape[1], sources)
        return cls(field, config, refinement, stored.array("imputable", "b", chains.count), chains)

    def _carrying(self, field: Field, evidence: Evidence, held: np.ndarray) -> tuple[Field, Evidence]:
        """Stronger steps and weaker levels in the pooled chains in which a variable is `held` at a position.

        The weights were learned without pins. With them, a pinned chain would skip or drop a member to keep its count.
        """
        runs = [run.ravel() for run in self.chains.runs if held[run].any()]
        if not (runs and self.chains.config.pooled):
            return field, evidence
        counted, logits = np.concatenate(runs), evidence.logits.copy()
        # No level costs more than a missing member's.
        missing = np.maximum(self.field.missing[: field.unaries].reshape(-1, len(held))[LEVEL, counted, None], 1e-3)
        logits[counted, :, LEVEL] = np.maximum(logits[counted, :, LEVEL], -np.log(np.expm1(missing)))
        weights, factor = field.weights.copy(), self.chains.config.pinned_step_factor
        for terms, span in field.spans():
            if terms.potential.CHAIN_GAPS:
                weights[span] *= np.where(np.isin(terms.cliques[:, 0], counted), factor, 1)
        return field.reweighted(weights, field.missing), evidence._replace(logits=logits)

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


def _relabelled(estimate: Estimate, labels: np.ndarray) -> Estimate:
    points, energy = estimate.evidence.points(labels), estimate.graph.energy(labels)
    return replace(estimate, points=points, labels=labels, energy=energy, proven=False)


def _with_pins(evidence: Evidence, pins: Pins, near: float) -> tuple[Evidence, np.ndarray, np.ndarray]:
    """Make each pin its landmark's only label, with the vectors of a hypothesis within `near` of it if there is one.

    Also returns the pinned landmarks, and unaries that forbid "missing".
    """
    positions, logits = evidence.positions.copy(), evidence.logits.copy()
    vectors = None if evidence.vectors is None else evidence.vectors.copy()
    pinned, constraints = np.zeros(len(logits), bool), np.zeros((len(logits), logits.shape[1] + 1))
    for landmark, point in pins.items():
        pinned[landmark], positions[landmark], logits[landmark] = True, np.nan, np.nan
        if point is not None:
            positions[landmark, 0], logits[landmark, 0], constraints[landmark, MISSING] = point, 0, np.inf
            if vectors is not None and evidence.vectors is not None and np.isfinite(vectors[landmark]).any():
                distances = np.nan_to_num(np.linalg.norm(evidence.positions - point, axis=-1), nan=np.inf)
                distances[np.isnan(evidence.vectors[..., 0, 0])] = np.inf
                nearest = np.unravel_index(distances.argmin(), distances.shape)
                vectors[landmark, 0] = evidence.vectors[nearest] if distances[nearest] < near else np.nan
    return Evidence(positions, logits, evidence.field_of_view, vectors), pinned, constraints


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
