"""Max-margin learning of the weights and missing energies (thesis chapter 7)."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from ...adam import adam_update, bias_correction
from ...parallel import parallel_map
from ..field import Field
from ..gibbs import gibbs_samples
from ..solver import QUICK_NODE_LIMIT, solve
from .samples import Sample

Rivals = Literal["exact", "gibbs"]
"""How loss-augmented inference finds the rival: the labelling that violates the margin most."""
Regularization = Literal["none", "l1", "l2"]

_BATCH = 16
_MEAN_RATE, _SQUARE_RATE = 0.2, 0.1  # a short memory, or large early gradients would stall a weight
_MIN_UNARY_FACTOR = 0.2  # of its group's weight: a landmark that ignored the image would be found in a blank one


@dataclass(frozen=True)
class Hyperparameters:
    """Of one run of `descend`."""

    margin: float  # for each wrong landmark
    learning_rate: float
    regularization: Regularization
    regularization_weight: float
    own_rate: float  # the learning rate of a single potential's factor, as a share of its group's
    max_factor: float = math.inf  # by which a group's weights may rise or fall


def with_initial_missing_energies(field: Field, groups: np.ndarray, samples: Sequence[Sample]) -> Field:
    """`field` with each missing energy at the 85th percentile of its group's energies at the truth (thesis 7.4)."""
    entries, absent = map(
        np.array, zip(*(field.energies(sample.tables[0], sample.truth) for sample in samples), strict=True)
    )
    seen = ~absent & np.array([sample.annotated for sample in samples])
    missing = np.ones(len(groups))
    for group in np.unique(groups):
        values = entries[:, groups == group][seen[:, groups == group]]
        if len(values):
            missing[groups == group] = np.percentile(values, 85)
    return replace(field, missing=missing)


def hinge(field: Field, sample: Sample, margin: float, rivals: Rivals, seed: int = 0) -> tuple[float, np.ndarray]:
    """The structured hinge loss of one sample, weighted by the rival's error.

    The margin grows with that error, so a chain that is shifted as a whole must lose by more than one stray point.

    Returns:
        The loss, and its gradient (2, potential) by the weights and by the missing energies.
    """
    weights, truth = field.weights * sample.annotated, sample.truth
    candidates = []
    for tables in sample.tables:
        graph = field.graph(tables, weights, field.missing, -margin * sample.errors)
        if rivals == "exact":
            labels = solve(graph, QUICK_NODE_LIMIT, truth).labels
        else:
            labels = min(gibbs_samples(graph, graph.unary.argmin(1), 20, 0.5 * margin, seed), key=graph.energy)
        candidates.append((graph.energy(labels), labels, tables))
    energy, rival, tables = min(candidates, key=lambda candidate: candidate[0])
    right, right_absent = field.energies(sample.tables[0], truth)
    wrong, wrong_absent = field.energies(tables, rival)
    violation = weights @ (right + field.missing * right_absent) - energy
    error = sample.error(rival)
    if violation <= 0 or error == 0:
        return 0.0, np.zeros((2, len(weights)))
    absences = right_absent.astype(float) - wrong_absent
    return error * violation, error * np.array(
        [(right - wrong + field.missing * absences) * sample.annotated, weights * absences]
    )


def descend(
    start: Field, groups: np.ndarray, samples: Sequence[Sample], settings: Hyperparameters, rivals: Rivals, seed: int
) -> Iterator[Field]:
    """Minimize the hinge loss by Adam on random batches, without end.

    A weight is its initial value, times its group's factor, times a factor of its own; a missing energy is the like
    sum. A group learns from all its members at once, which few cases are enough for.

    Args:
        start: The initial weights and missing energies.
        groups: The group of each potential, numbered from 0.
        samples: The training set.
        settings: The hyperparameters.
        rivals: The method of loss-augmented inference.
        seed: Of the batches.

    Yields:
        After each step, the field at the running mean of the parameters, which is steadier than their last value.
    """
    random, count, unaries = np.random.default_rng(seed), groups.max() + 1, start.unaries
    values = np.zeros((2, count + len(groups)))  # rows: weights, missing energies; columns: groups, then potentials
    is_group = np.arange(values.shape[1]) < count
    rates = settings.learning_rate * np.where(is_group, 1, settings.own_rate) * np.array([[1], [2.0]])
    mean, square, average = np.zeros_like(values), np.zeros_like(values), values.copy()

    def field_at(at: np.ndarray) -> Field:
        weights = start.weights * np.exp(at[0, groups]) * (1 + at[0, count:])
        return start.reweighted(weights, np.maximum(start.missing + at[1, groups] + at[1, count:], 0))

    def gradient_of(field: Field, task: tuple[int, int]) -> np.ndarray:
        return hinge(field, samples[task[0]], settings.margin, rivals, task[1])[1]

    for step in itertools.count(1):
        field = field_at(values)
        batch = zip(random.permutation(len(samples))[:_BATCH], random.integers(2**31, size=_BATCH), strict=False)
        by_weight, by_missing = np.mean(parallel_map(partial(gradient_of, field), batch), 0)
        by_weight += settings.regularization_weight * _regularizer_gradient(field.weights, settings.regularization)
        by_missing[(field.missing == 0) & (by_missing > 0)] = 0
        gradient = np.array(
            [
                np.concatenate([np.bincount(groups, by_weight * field.weights), by_weight]),
                np.concatenate([np.bincount(groups, by_missing), by_missing]),
            ]
        )
        sizes = rates * bias_correction(step, _MEAN_RATE, _SQUARE_RATE)
        epsilon = 1e-12 * bias_correction(step, 1, _SQUARE_RATE)  # as if added to the corrected root mean square
        mean, square, change = adam_update(gradient, mean, square, sizes, _MEAN_RATE, _SQUARE_RATE, epsilon, np.sqrt)
        values -= change
        values[0, :count] = values[0, :count].clip(-math.log(settings.max_factor), math.log(settings.max_factor))
        values[0, count:] = np.maximum(values[0, count:], -1)
        values[0, count:][:unaries] = np.maximum(values[0, count:][:unaries], _MIN_UNARY_FACTOR - 1)
        average += 4 / (step + 3) * (values - average)
        # An average never quite reaches zero, so a potential with under a tenth of its group's weight is removed.
        sparse = average.copy()
        sparse[0, count:][average[0, count:] < -0.9] = -1
        yield field_at(sparse)


def _regularizer_gradient(weights: np.ndarray, regularization: Regularization) -> np.ndarray | float:
    if regularization == "l2":
        return weights / np.linalg.norm(weights)
    return float(regularization == "l1")
