"""Builds the starting CRF from the annotations, and learns it on held-out hypotheses."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..appearance.protocol import Example, HeldOut
from ..crf.field import Evidence, Field, Terms, arity_of, fit_terms
from ..crf.in_view import IN_VIEW, Box
from ..crf.learning import Lesson, Recipe, descend, label_errors, label_failures, with_starting_energies
from ..crf.selection import Choice, choose, recipes, with_fewest_failures
from ..crf.topology import corner_triples, neighbour_ranks, starting_edges
from ..executors import LOCAL, Executor
from ..geometry.procrustes import mean_shape, pose_of, typical_distances
from ..parallel import parallel_map
from ..planning.plan import Plan
from ..pose.search import POSED_COPIES, roughly_posed, searches_poses
from ..progress import Progress, part
from .localizers import TrainedAppearance

_LESSON_BYTES = 800_000_000


@dataclass(frozen=True)
class LearnedField:
    start: Field
    learned: Field  # still with the potentials whose weight is zero
    terms_by_fold: list[tuple[Terms, ...]]  # fitted without that fold's cases
    choice: Choice

    def for_fold(self, fold: int) -> Field:
        return replace(self.learned, terms=self.terms_by_fold[fold]).without_unweighted()


def evidence_of(held_out: HeldOut) -> Evidence:
    return Evidence(*held_out.hypotheses, Box(held_out.corner, held_out.edges))


def train_field(
    examples: Sequence[Example],
    trained: TrainedAppearance,
    names: Sequence[str],
    plan: Plan,
    seed: int,
    progress: Progress,
    executor: Executor = LOCAL,
) -> LearnedField:
    shapes, folds = np.array([example.points for example in examples]), np.array([example.fold for example in examples])
    mean, poses = mean_shape(shapes)
    if len(plan.scales) > 1:
        shapes = shapes / np.array([pose.scale for pose in poses])[:, None, None]
    if searches_poses(plan):
        shapes, folds = roughly_posed(shapes, plan, seed), np.tile(folds, POSED_COPIES)
    cliques, groups, weights = _starting_graph(shapes, names, plan, trained)
    held_out, ready = trained.held_out + trained.stand_ins, {terms.kind: terms for terms in trained.terms}

    def fitted(left_out: np.ndarray) -> tuple[Terms, ...]:
        return tuple(
            ready.get(kind) or fit_terms(kind, some, shapes, 0.7 * plan.spacing, left_out)
            for kind, some in cliques.items()
        )

    start = Field(np.nan_to_num(mean), fitted(folds < 0), weights, np.zeros_like(weights), plan.tail)
    by_fold = [replace(start, terms=fitted(folds == fold)) for fold in range(plan.folds)]

    def lesson(index: int) -> Lesson:
        held, random = held_out[index], np.random.default_rng([seed, 3, index])
        evidence, example = evidence_of(held), held.example
        misfits = np.abs(np.log(np.divide(plan.scales, pose_of(example.points, mean).scale)))
        true, *others = np.argsort(misfits, kind="stable")
        scales = [plan.scales[k] for k in (true, *random.permutation(others)[:1])]
        tables = tuple(by_fold[example.fold].tables(evidence, scale) for scale in scales)
        errors = label_errors(evidence, held.points, example.known, plan.radius)
        return Lesson(tables, errors, ~start.touching(~example.known), example.patient)

    size = sum(rows.nbytes for tables in lesson(0).tables for rows in tables.by_arity)
    order, real = np.random.default_rng([seed, 4]).permutation(len(held_out)), len(trained.held_out)
    order = order[np.argsort(order >= real, kind="stable")][: max(12, _LESSON_BYTES // size)]
    lessons = parallel_map(lesson, order, part(progress, 0, 0.1), "Preparing the graph")
    start = with_starting_energies(start, groups, lessons)
    # Own weights need some patients to learn from; but held back longer, they miss which landmark anchors a chain.
    trust = 0.7 * min(1.0, len({held.example.patient for held in held_out}) / 20)
    usual = Recipe(plan.margin, plan.learning_rate, plan.regularization, plan.regularization_weight, trust)
    choice = Choice(usual, plan.learning_steps)
    if plan.search != "none" and plan.learning_steps:
        candidates, choosing = recipes(plan.search, usual), part(progress, 0.1, 0.75)
        choice = choose(start, groups, lessons, candidates, plan.learning_steps, plan.rivals, seed, choosing, executor)
    learned = start
    for step, field in enumerate(
        itertools.islice(descend(start, groups, lessons, choice.recipe, plan.rivals, seed), choice.steps)
    ):
        learned = field
        progress("Learning the graph", 0.75 + 0.25 * (step + 1) / choice.steps)
    if choice.steps:
        views = [held_out[index] for index in order[:real]]
        failures = [label_failures(evidence_of(held), held.points, held.example.known, plan.radius) for held in views]
        learned = with_fewest_failures(learned, lessons[:real], failures)
    return LearnedField(start, learned, [field.terms for field in by_fold], choice)


def _starting_graph(
    shapes: np.ndarray, names: Sequence[str], plan: Plan, trained: TrainedAppearance
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The cliques of each kind of potential; and each potential's learning group and first weight."""
    distances, count = typical_distances(shapes), len(names)
    own = np.array([[names.index(name) for name in edge] for edge in plan.edges], int)
    edges = starting_edges(plan.topology, distances, plan.neighbours, own)
    triples = corner_triples(edges, distances)
    triples = triples[np.isfinite(shapes[:, triples, 0]).all(-1).any(0)]
    sources, ready = len(trained.appearance.sources), {terms.kind: terms.cliques for terms in trained.terms}
    cliques, groups, weights = {}, [np.arange(sources).repeat(count)], [np.full(sources * count, 1 / sources)]
    for index, kind in enumerate(sorted(dict.fromkeys([*ready, *plan.potentials]), key=arity_of)):
        some = ready.get(kind, edges if arity_of(kind) == 2 else triples)
        if len(some):
            cliques[kind] = some
            groups.append(sources + 3 * index + np.digitize(neighbour_ranks(some[:, :2], distances), [2, 5]))
            # All of a landmark's spatial potentials together start about as strong as its appearance.
            weights.append(np.full(len(some), min(1, count / len(some)) / 2 * (0.3 if kind == IN_VIEW else 1)))
    return cliques, np.unique(np.concatenate(groups), return_inverse=True)[1], np.concatenate(weights)
