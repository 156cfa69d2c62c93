"""Chooses how to learn, and for how long, on patients that learning does not see (thesis 12.1)."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..progress import Progress, part
from .field import Field
from .learning import Lesson, Recipe, Rivals, descend, mean_error

Search = Literal["none", "quick", "full"]

_CHECKS = 4
_VALIDATION_LESSONS = 100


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
) -> Choice:
    """A run stops early once its validation error has risen twice. The first candidate wins unless clearly beaten."""
    patients = np.random.default_rng(seed).permutation(sorted({lesson.patient for lesson in lessons}))
    held_back = set(patients[: len(patients) // 3])
    validation = [lesson for lesson in lessons if lesson.patient in held_back][:_VALIDATION_LESSONS]
    training = [lesson for lesson in lessons if lesson.patient not in held_back]
    if not validation:
        return Choice(candidates[0], steps)
    # The fewer the patients, the more of a difference is chance.
    clearly = 1 - 0.5 / np.sqrt(len(held_back))
    interval, outcomes = max(1, steps // _CHECKS), []
    for index, recipe in enumerate(candidates):
        report = part(progress, index / len(candidates), (index + 1) / len(candidates))
        fields, errors = descend(start, groups, training, recipe, rivals, seed), []
        for check in range(_CHECKS):
            errors.append(mean_error(next(itertools.islice(fields, interval - 1, None)), validation))
            report("Choosing how to learn", (check + 1) / _CHECKS)
            if len(errors) > 2 and clearly * min(errors[-2:]) > min(errors[:-2]):
                break
        last = max(check for check, error in enumerate(errors) if clearly * error <= min(errors))
        outcomes.append((errors[last] * (clearly if index == 0 else 1), Choice(recipe, (last + 1) * interval)))
    return min(outcomes, key=lambda outcome: outcome[0])[1]
