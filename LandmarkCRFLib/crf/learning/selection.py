"""Model selection for the CRF (thesis 12.1): hyperparameters, early stopping, and the scale of the missing energies."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ...executors import LOCAL, Executor
from ...parallel import parallel_map
from ...progress import Progress
from ..field import Field
from .max_margin import Hyperparameters, Rivals, descend
from .samples import Sample, mean_error, predicted_labels

Search = Literal["none", "quick", "full"]

_VALIDATIONS = 4  # during a run
_VALIDATION_SAMPLES = 100
_MISSING_STEP, _MAX_MISSING_STEPS = 1.15, 3
_STAGE = "Selecting the CRF's hyperparameters"


class Selection(NamedTuple):
    """The hyperparameters to learn with, and for how many steps."""

    hyperparameters: Hyperparameters
    steps: int


def hyperparameter_grid(search: Search, default: Hyperparameters) -> list[Hyperparameters]:
    """`default`, then two variations for "quick" or the thesis's 204 combinations for "full"."""
    if search == "none":
        return [default]

    def varied(margin: float, rate: float, regularization: Any, weight: float) -> Hyperparameters:
        return replace(
            default, margin=margin, learning_rate=rate, regularization=regularization, regularization_weight=weight
        )

    margin, rate, weight = default.margin, default.learning_rate, default.regularization_weight
    if search == "quick":
        return [default, varied(2 * margin, rate, "l1", 10 * weight), varied(margin / 2, rate / 2, "l2", weight)]
    regularizers = [("none", 0.0), *itertools.product(("l1", "l2"), (0.0001 * 4.0 ** np.arange(8)).tolist())]
    grid = itertools.product((0.1, 0.5, 5.0, 10.0), (0.01, 0.05, 0.1), regularizers)
    return [default, *(varied(margin, rate, *regularizer) for margin, rate, regularizer in grid)]


def select_hyperparameters(
    start: Field,
    groups: np.ndarray,
    samples: Sequence[Sample],
    candidates: Sequence[Hyperparameters],
    steps: int,
    rivals: Rivals,
    seed: int,
    progress: Progress,
    executor: Executor = LOCAL,
) -> Selection:
    """Learn with each of `candidates` for up to `steps`, and validate on a third of the patients.

    The first candidate wins unless another is better by more than chance. `executor` runs one candidate a task, and the
    other arguments are those of `descend`.
    """
    patients = np.random.default_rng(seed).permutation(sorted({sample.patient for sample in samples}))
    held_out = set(patients[: len(patients) // 3])
    validation = [sample for sample in samples if sample.patient in held_out][:_VALIDATION_SAMPLES]
    training = [sample for sample in samples if sample.patient not in held_out]
    if not validation:
        return Selection(candidates[0], steps)
    # The fewer the patients, the more of a difference is chance: one miscounted chain can double the error.
    significant = 1 / (1 + 2 / np.sqrt(len(held_out)))
    trial = _Trial(start, groups, training, validation, max(1, steps // _VALIDATIONS), rivals, seed, significant)
    errors, selections = zip(*executor.map(trial, candidates, progress, _STAGE), strict=True)
    return selections[np.argmin([significant * errors[0], *errors[1:]])]


def with_tuned_missing_energies(field: Field, samples: Sequence[Sample], failures: Sequence[np.ndarray]) -> Field:
    """`field` with all missing energies times the factor that gives the fewest `failures` (see `label_failures`).

    The hinge loss only bounds the failures, and ends too ready or too slow to call a landmark missing.
    """
    step_cost = 1 + 0.1 / np.sqrt(len({sample.patient for sample in samples}))

    def scaled(steps: int) -> Field:
        return field.reweighted(field.weights, field.missing * _MISSING_STEP**steps)

    @cache
    def cost(steps: int) -> float:
        predicted = parallel_map(partial(predicted_labels, scaled(steps)), samples)
        failed = sum(
            wrong[np.arange(len(labels)), labels].sum() for wrong, labels in zip(failures, predicted, strict=True)
        )
        return float((failed + 10) * step_cost ** abs(steps))

    best = 0
    for direction in (-1, 1):
        while abs(best + direction) <= _MAX_MISSING_STEPS and cost(best + direction) < cost(best):
            best += direction
    return scaled(best)


@dataclass(frozen=True, eq=False)
class _Trial:
    start: Field
    groups: np.ndarray
    training: Sequence[Sample]
    validation: Sequence[Sample]
    interval: int  # steps between validations
    rivals: Rivals
    seed: int
    significant: float  # an error must be below this share of another to count as lower

    def __call__(self, hyperparameters: Hyperparameters, progress: Progress) -> tuple[float, Selection]:
        """The validation error at the best step to stop. A run ends early once that error has risen twice."""
        fields, errors = descend(self.start, self.groups, self.training, hyperparameters, self.rivals, self.seed), []
        for done in range(1, _VALIDATIONS + 1):
            errors.append(mean_error(next(itertools.islice(fields, self.interval - 1, None)), self.validation))
            progress(_STAGE, done / _VALIDATIONS)
            if len(errors) > 2 and self.significant * min(errors[-2:]) > min(errors[:-2]):
                break
        last = max(index for index, error in enumerate(errors) if self.significant * error <= min(errors))
        return errors[last], Selection(hyperparameters, (last + 1) * self.interval)
