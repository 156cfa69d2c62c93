"""Builds the CRF's graph and potentials from the annotations, and learns its weights on held-out hypotheses."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..appearance.examples import Example, HeldOut
from ..appearance.protocol import Fitted
from ..crf.chains import Chains
from ..crf.field import Field, FieldConfig, Terms, fit_terms
from ..crf.inference.decoder import DecoderConfig
from ..crf.inference.refinement import Refinement
from ..crf.learning.max_margin import Hyperparameters, Regularization, Rivals, descend, with_initial_missing_energies
from ..crf.learning.samples import Sample, label_errors, label_failures
from ..crf.learning.selection import (
    Search,
    Selection,
    hyperparameter_grid,
    select_hyperparameters,
    with_tuned_missing_energies,
)
from ..crf.learning.topology import Topology, corner_triples, neighbour_ranks, starting_edges
from ..crf.potentials.registry import potential_named
from ..executors import Executor
from ..geometry.procrustes import mean_shape, pose_of, typical_distances
from ..parallel import parallel_map
from ..pose.search import PoseConfig
from ..pose.training import JITTERED_COPIES, jittered_shapes
from ..progress import Progress, part

_SAMPLE_BYTES = 800_000_000


@dataclass(frozen=True)
class CrfPlan:
    """The CRF's part of the plan. docs/settings.md explains the values from `topology` on."""

    field: FieldConfig
    decoder: DecoderConfig
    refinement: Refinement
    radius: float
    min_spread: float  # the least standard deviation of a length in a potential
    folds: int
    topology: Topology
    neighbours: int
    edges: tuple[tuple[str, str], ...]
    potentials: tuple[str, ...]
    steps: int
    rivals: Rivals
    search: Search
    margin: float
    learning_rate: float
    regularization: Regularization
    regularization_weight: float


@dataclass(frozen=True)
class LearnedCrf:
    """The result of `train_crf`."""

    field: Field
    by_fold: list[Field]  # with the same weights, and with potentials fitted without that fold's cases
    selection: Selection
    chains: Chains
    removed: dict[str, int]  # how many potentials of each kind ended with a weight of zero


def train_crf(
    examples: Sequence[Example],
    fitted: Fitted,
    chains: Chains,
    pose: PoseConfig | None,
    names: Sequence[str],
    plan: CrfPlan,
    seed: int,
    progress: Progress,
    executor: Executor,
) -> LearnedCrf:
    """Fit the potentials, select the hyperparameters, and learn the weights and missing energies.

    Args:
        examples: Their annotations give the graph and the potentials.
        fitted: The localizer, whose held-out views give the weights.
        chains: The annotations of `examples` and `fitted` are those of its variables.
        pose: That of the model's pose search, if it has one.
        names: Of the landmarks, which `plan.edges` refers to.
        plan: This stage's part of the plan.
        seed: Of every random choice.
        progress: Is told how far it is.
        executor: Runs the grid of hyperparameters.
    """
    shapes, folds = np.array([example.points for example in examples]), np.array([example.fold for example in examples])
    mean, poses = mean_shape(shapes)
    if len(plan.decoder.scales) > 1:
        shapes = shapes / np.array([each.scale for each in poses])[:, None, None]
    if pose:
        shapes, folds = jittered_shapes(shapes, pose, seed), np.tile(folds, JITTERED_COPIES)
    cliques, groups, weights = _initial_graph(shapes, names, plan, fitted, chains)
    given = {terms.kind: terms for terms in fitted.terms}

    def terms_without(left_out: np.ndarray) -> tuple[Terms, ...]:
        return tuple(
            given.get(kind) or fit_terms(kind, some, shapes, plan.min_spread, left_out)
            for kind, some in cliques.items()
        )

    start = Field(np.nan_to_num(mean), terms_without(folds < 0), weights, np.zeros_like(weights), plan.field)
    by_fold = [replace(start, terms=terms_without(folds == fold)) for fold in range(plan.folds)]
    views, samples = _samples(fitted, by_fold, mean, plan, seed, part(progress, 0, 0.1))
    start = with_initial_missing_energies(start, groups, samples)

    # A potential's own weight needs some patients; but held back longer, it misses which landmark anchors a chain.
    patients = len({view.example.patient for view in [*fitted.held_out, *fitted.surrogates]})
    own_rate = 0.7 * min(1.0, patients / 20)
    # Few patients are hardly ever miscounted, so they cannot tell how much the level should weigh in a chain.
    max_factor = 1 + (patients / 20) ** 2 if chains.is_mostly_pooled else math.inf
    default = Hyperparameters(
        plan.margin, plan.learning_rate, plan.regularization, plan.regularization_weight, own_rate, max_factor
    )
    selection = Selection(default, plan.steps)
    if plan.search != "none" and plan.steps:
        grid, selecting = hyperparameter_grid(plan.search, default), part(progress, 0.1, 0.75)
        selection = select_hyperparameters(
            start, groups, samples, grid, plan.steps, plan.rivals, seed, selecting, executor
        )

    learned, fields = start, descend(start, groups, samples, selection.hyperparameters, plan.rivals, seed)
    for step, field in enumerate(itertools.islice(fields, selection.steps), 1):
        learned = field
        progress("Learning the CRF's weights", 0.75 + 0.25 * step / selection.steps)
    if selection.steps:
        failures = [label_failures(view.evidence, view.points, view.example.known, plan.radius) for view in views]
        learned = with_tuned_missing_energies(learned, samples[: len(views)], failures)

    removed = Counter({terms.kind: len(terms.cliques) for terms in start.terms})
    removed.subtract({terms.kind: len(terms.cliques) for terms in learned.pruned().terms})
    by_fold = [replace(learned, terms=field.terms).pruned() for field in by_fold]
    return LearnedCrf(learned.pruned(), by_fold, selection, chains, dict(removed))


def _initial_graph(
    shapes: np.ndarray, names: Sequence[str], plan: CrfPlan, fitted: Fitted, chains: Chains
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The cliques of each kind of potential; and each potential's group in learning and its initial weight.

    A group is one source of unaries, in chains or outside them; or the potentials of one kind between near, middle or
    far neighbours.
    """
    distances, count = typical_distances(shapes), chains.count
    own = chains.variables[np.array([[names.index(name) for name in edge] for edge in plan.edges], int).reshape(-1, 2)]
    edges = starting_edges(plan.topology, distances, plan.neighbours, own[own[:, 0] != own[:, 1]])
    triples = corner_triples(edges, distances)
    by_arity = {2: edges, 3: triples[np.isfinite(shapes[:, triples, 0]).all(-1).any(0)]}
    sources, given = len(fitted.localizer.sources), {terms.kind: terms.cliques for terms in fitted.terms}
    potentials = {kind: potential_named(kind) for kind in [*given, *plan.potentials]}
    cliques, groups = {}, [(2 * np.arange(sources)[:, None] + chains.is_pooled).ravel()]
    weights = [
        np.where(
            chains.is_pooled, np.reshape(fitted.localizer.member_weights or [0] * sources, (-1, 1)), 1 / sources
        ).ravel()
    ]
    for index, (kind, potential) in enumerate(sorted(potentials.items(), key=lambda item: item[1].arity)):
        some = given.get(kind, by_arity[potential.arity])
        if potential.CHAIN_GAPS:
            some = np.concatenate([chains.pairs(gap) for gap in potential.CHAIN_GAPS])
            some = some[np.isin(np.sort(some, 1) @ [count, 1], edges @ [count, 1])]
        if len(some):
            cliques[kind] = some
            groups.append(2 * sources + 3 * index + np.digitize(neighbour_ranks(some[:, :2], distances), [2, 5]))
            # All of a landmark's spatial potentials together start about as strong as its unaries.
            share = potential.CHAIN_WEIGHT if chains.is_mostly_pooled else potential.INITIAL_WEIGHT
            weights.append(np.full(len(some), min(1, count / len(some)) / 2 * share))
    return cliques, np.unique(np.concatenate(groups), return_inverse=True)[1], np.concatenate(weights)


def _samples(
    fitted: Fitted, by_fold: Sequence[Field], mean: np.ndarray, plan: CrfPlan, seed: int, progress: Progress
) -> tuple[list[HeldOut], list[Sample]]:
    """As many samples as memory allows, surrogates last; and the views of those before the surrogates.

    To save memory, a sample has its true scale and only one wrong one.
    """
    views, scales = [*fitted.held_out, *fitted.surrogates], plan.decoder.scales

    def sample(index: int) -> Sample:
        view, random = views[index], np.random.default_rng([seed, 3, index])
        example, field = view.example, by_fold[view.example.fold]
        true, *wrong = np.argsort(np.abs(np.log(np.divide(scales, pose_of(example.points, mean).scale))), kind="stable")
        tables = tuple(field.tables(view.evidence, scales[k]) for k in (true, *random.permutation(wrong)[:1]))
        errors = label_errors(view.evidence, view.points, example.known, plan.radius)
        return Sample(tables, errors, ~field.touching(~example.known), example.patient)

    size = sum(rows.nbytes for tables in sample(0).tables for rows in tables.by_arity)
    order, real = np.random.default_rng([seed, 4]).permutation(len(views)), len(fitted.held_out)
    order = order[np.argsort(order >= real, kind="stable")][: max(12, _SAMPLE_BYTES // size)]
    return [views[index] for index in order[:real]], parallel_map(
        sample, order, progress, "Computing the CRF's energies"
    )
