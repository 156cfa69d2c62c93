"""Max-margin learning of weights and missing energies (thesis chapter 7)."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from ..parallel import parallel_map
from .field import Evidence, Field, Tables
from .gibbs import gibbs_samples
from .solver import QUICK_NODE_LIMIT, solve

Rivals = Literal["exact", "gibbs"]
Penalty = Literal["none", "l1", "l2"]

BATCH = 16
_LEAST_UNARY = 0.2  # of its kind's weight: a landmark that ignored the image would be found in a blank one


@dataclass(frozen=True, eq=False)
class Lesson:
    """A training image's energies, and the error of each label."""

    tables: tuple[Tables, ...]  # at the image's true scale, then at rival scales
    errors: np.ndarray  # (N, L): eq. 7.3 for each landmark, less that of its best label
    taught: np.ndarray  # for each potential: all its members are annotated
    patient: int

    @property
    def truth(self) -> np.ndarray:
        return (self.errors + self.tables[0].forbidden).argmin(1)

    def error(self, labels: np.ndarray) -> float:
        return float(self.errors[np.arange(len(labels)), labels].mean())


def label_errors(evidence: Evidence, points: np.ndarray, known: np.ndarray, radius: float) -> np.ndarray:
    """Missing is right for an absent landmark, and for one without a hypothesis within the radius."""
    distances = np.nan_to_num(np.linalg.norm(evidence.positions - points[:, None], axis=-1) / radius, nan=1).clip(0, 1)
    errors = np.column_stack([distances.min(1) < 1, distances])
    return (errors - errors.min(1, keepdims=True)) * known[:, None]


def label_failures(evidence: Evidence, points: np.ndarray, known: np.ndarray, radius: float) -> np.ndarray:
    """Which labels (N, L) are neither within the radius nor rightly missing."""
    near = np.linalg.norm(evidence.positions - points[:, None], axis=-1) < radius
    return ~np.column_stack([np.isnan(points[:, 0]), near]) & known[:, None]


@dataclass(frozen=True)
class Recipe:
    margin: float  # for each wrong landmark
    rate: float
    penalty: Penalty
    strength: float
    trust: float  # how fast a single potential may move away from the others of its group, as a share of the rate


def with_starting_energies(field: Field, groups: np.ndarray, lessons: Sequence[Lesson]) -> Field:
    """Each missing energy at the 85th percentile of its group's energies in right configurations (thesis 7.4)."""
    entries, absent = map(
        np.array, zip(*(field.energies(lesson.tables[0], lesson.truth) for lesson in lessons), strict=True)
    )
    seen = ~absent & np.array([lesson.taught for lesson in lessons])
    missing = np.ones(len(groups))
    for group in np.unique(groups):
        values = entries[:, groups == group][seen[:, groups == group]]
        if len(values):
            missing[groups == group] = np.percentile(values, 85)
    return replace(field, missing=missing)


def answer(field: Field, lesson: Lesson) -> np.ndarray:
    """The labels of least energy at any of the lesson's scales."""
    graphs = (field.graph(tables, field.weights * lesson.taught, field.missing) for tables in lesson.tables)
    return min((solve(graph, QUICK_NODE_LIMIT) for graph in graphs), key=lambda solution: solution.energy).labels


def mean_error(field: Field, lessons: Sequence[Lesson]) -> float:
    return float(np.mean(parallel_map(lambda lesson: lesson.error(answer(field, lesson)), lessons)))


def hinge(field: Field, lesson: Lesson, margin: float, rivals: Rivals, seed: int = 0) -> tuple[float, np.ndarray]:
    """The error-weighted hinge loss against the worst offender, and its gradient by weights and missing energies.

    The margin grows with a rival's error, so a chain that is shifted as a whole must lose by more than one stray point.
    """
    weights, truth = field.weights * lesson.taught, lesson.truth
    offenders = []
    for tables in lesson.tables:
        graph = field.graph(tables, weights, field.missing, -margin * lesson.errors)
        if rivals == "exact":
            labels = solve(graph, QUICK_NODE_LIMIT, truth).labels
        else:
            labels = min(gibbs_samples(graph, graph.unary.argmin(1), 20, 0.5 * margin, seed), key=graph.energy)
        offenders.append((graph.energy(labels), labels, tables))
    energy, rival, tables = min(offenders, key=lambda offender: offender[0])
    right, right_absent = field.energies(lesson.tables[0], truth)
    wrong, wrong_absent = field.energies(tables, rival)
    violation = weights @ (right + field.missing * right_absent) - energy
    error = lesson.error(rival)
    if violation <= 0 or error == 0:
        return 0.0, np.zeros((2, len(weights)))
    absences = right_absent.astype(float) - wrong_absent
    return error * violation, error * np.array(
        [(right - wrong + field.missing * absences) * lesson.taught, weights * absences]
    )


def descend(
    start: Field, groups: np.ndarray, lessons: Sequence[Lesson], recipe: Recipe, rivals: Rivals, seed: int
) -> Iterator[Field]:
    """Adam's steps, without end. What is yielded is a running mean, which is steadier than the last step.

    A weight is its start, times its group's factor, times a factor of its own; missing energies add up likewise. Groups
    learn from all their members at once, which few cases are enough for.
    """
    random, count, unary = np.random.default_rng(seed), groups.max() + 1, start.unaries
    values = np.zeros((2, count + len(groups)))  # rows: weights, missing energies; columns: groups, then potentials
    rates = recipe.rate * np.where(np.arange(values.shape[1]) < count, 1, recipe.trust) * np.array([[1], [2.0]])
    first, second, mean = np.zeros_like(values), np.zeros_like(values), values.copy()

    def field_at(at: np.ndarray) -> Field:
        weights = start.weights * np.exp(at[0, groups]) * (1 + at[0, count:])
        return start.reweighted(weights, np.maximum(start.missing + at[1, groups] + at[1, count:], 0))

    def gradient_of(field: Field, task: tuple[int, int]) -> np.ndarray:
        return hinge(field, lessons[task[0]], recipe.margin, rivals, task[1])[1]

    for step in itertools.count(1):
        field = field_at(values)
        batch = zip(random.permutation(len(lessons))[:BATCH], random.integers(2**31, size=BATCH), strict=False)
        gradients = parallel_map(partial(gradient_of, field), batch)
        by_weight, by_missing = np.mean(gradients, 0)
        by_weight += recipe.strength * _penalty_slope(field.weights, recipe.penalty)
        by_missing[(field.missing == 0) & (by_missing > 0)] = 0
        gradient = np.array(
            [
                np.concatenate([np.bincount(groups, by_weight * field.weights), by_weight]),
                np.concatenate([np.bincount(groups, by_missing), by_missing]),
            ]
        )
        first += 0.2 * (gradient - first)
        second += 0.1 * (gradient**2 - second)  # a short memory, or large early gradients would stall a weight
        values -= rates * first / (1 - 0.8**step) / (np.sqrt(second / (1 - 0.9**step)) + 1e-12)
        values[0, count:] = np.maximum(values[0, count:], -1)
        values[0, count:][:unary] = np.maximum(values[0, count:][:unary], _LEAST_UNARY - 1)
        mean += 4 / (step + 3) * (values - mean)
        # A mean never quite reaches zero, so a potential with under a tenth of its group's weight counts as off.
        shown = mean.copy()
        shown[0, count:][mean[0, count:] < -0.9] = -1
        yield field_at(shown)


def _penalty_slope(weights: np.ndarray, penalty: Penalty) -> np.ndarray | float:
    if penalty == "l2":
        return weights / np.linalg.norm(weights)
    return float(penalty == "l1")
