"""Chooses how to learn, and for how long, on patients that learning does not see (thesis 12.1)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from ..executors import LOCAL, Executor
from ..parallel import parallel_map
from ..progress import Progress
from .field import Field
from .learning import Lesson, Recipe, Rivals, answer, descend, mean_error

Search = Literal["none", "quick", "full"]

_CHECKS = 4
_VALIDATION_LESSONS = 100
_MISSING_STEP, _MOST_MISSING_STEPS = 1.15, 3
_STAGE = "Choosing how to learn"


class Choice(NamedTuple):
    recipe: Recipe
    steps: int


def recipes(search: Search, usual: Recipe) -> list[Recipe]:
    if search == "none":
        return [usual]
    if search == "quick":
        return [
            usual,
            Recipe(2 * usual.margin, usual.rate, "l1", 10 * usual.strength, usual.trust),
            Recipe(usual.margin / 2, usual.rate / 2, "l2", usual.strength, usual.trust),
        ]
    penalties = [("none", 0.0), *itertools.product(("l1", "l2"), 0.0001 * 4.0 ** np.arange(8))]
    grid = itertools.product((0.1, 0.5, 5.0, 10.0), (0.01, 0.05, 0.1), penalties)
    return [usual, *(Recipe(margin, rate, kind, float(size), usual.trust) for margin, rate, (kind, size) in grid)]  # type: ignore[arg-type]


def choose(
    start: Field,
    groups: np.ndarray,
    lessons: Sequence[Lesson],
    candidates: Sequence[Recipe],
    steps: int,
    rivals: Rivals,
    seed: int,
    progress: Progress,
    executor: Executor = LOCAL,
) -> Choice:
    """The first candidate wins unless it is clearly beaten."""
    patients = np.random.default_rng(seed).permutation(sorted({lesson.patient for lesson in lessons}))
    held_back = set(patients[: len(patients) // 3])
    validation = [lesson for lesson in lessons if lesson.patient in held_back][:_VALIDATION_LESSONS]
    training = [lesson for lesson in lessons if lesson.patient not in held_back]
    if not validation:
        return Choice(candidates[0], steps)
    # The fewer the patients, the more of a difference is chance: one miscounted chain can double the error.
    clearly = 1 / (1 + 2 / np.sqrt(len(held_back)))
    trial = _Trial(start, groups, training, validation, max(1, steps // _CHECKS), rivals, seed, clearly)
    errors, choices = zip(*executor.map(trial, candidates, progress, _STAGE), strict=True)
    return choices[np.argmin([clearly * errors[0], *errors[1:]])]


def with_fewest_failures(field: Field, lessons: Sequence[Lesson], failures: Sequence[np.ndarray]) -> Field:
    """All missing energies times the factor that fails least. `failures` marks each lesson's wrong labels.

    The hinge loss only bounds the failures, and ends too ready or too slow to call a landmark missing.
    """
    doubt = 1 + 0.1 / np.sqrt(len({lesson.patient for lesson in lessons}))

    def scaled(steps: int) -> Field:
        return field.reweighted(field.weights, field.missing * _MISSING_STEP**steps)

    @cache
    def cost(steps: int) -> float:
        answers = parallel_map(partial(answer, scaled(steps)), lessons)
        failed = sum(
            wrong[np.arange(len(labels)), labels].sum() for wrong, labels in zip(failures, answers, strict=True)
        )
        return float((failed + 10) * doubt ** abs(steps))

    best = 0
    for way in (-1, 1):
        while abs(best + way) <= _MOST_MISSING_STEPS and cost(best + way) < cost(best):
            best += way
    return scaled(best)


@dataclass(frozen=True, eq=False)
class _Trial:
    start: Field
    groups: np.ndarray
    training: Sequence[Lesson]
    validation: Sequence[Lesson]
    interval: int  # steps between checks
    rivals: Rivals
    seed: int
    clearly: float

    def __call__(self, recipe: Recipe, progress: Progress) -> tuple[float, Choice]:
        """The validation error at the best place to stop. A run ends early once that error has risen twice."""
        fields, errors = descend(self.start, self.groups, self.training, recipe, self.rivals, self.seed), []
        for check in range(_CHECKS):
            errors.append(mean_error(next(itertools.islice(fields, self.interval - 1, None)), self.validation))
            progress(_STAGE, (check + 1) / _CHECKS)
            if len(errors) > 2 and self.clearly * min(errors[-2:]) > min(errors[:-2]):
                break
        last = max(check for check, error in enumerate(errors) if self.clearly * error <= min(errors))
        return errors[last], Choice(recipe, (last + 1) * self.interval)
