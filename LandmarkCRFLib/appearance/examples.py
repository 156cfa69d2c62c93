"""Annotated training images, and hypotheses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..crf.evidence import Evidence, FieldOfView
from .working_image import WorkingImage


@dataclass(frozen=True)
class Example:
    """An annotated training image. Cases of one patient share their fold."""

    image: WorkingImage
    points: np.ndarray  # (landmark, axis), NaN unless placed
    known: np.ndarray  # (landmark,), False where not annotated
    patient: int
    fold: int
    mirrored: bool = False


class Hypotheses(NamedTuple):
    """The likeliest positions of each landmark, best first. Unused entries hold NaN."""

    positions: np.ndarray  # (landmark, hypothesis, axis)
    logits: np.ndarray  # (landmark, hypothesis, source): each source of scores gives its own unary potential

    def best_first(self) -> "Hypotheses":
        """Sorted by the logits of the first source."""
        order = np.arange(len(self.logits))[:, None], np.argsort(-self.logits[..., 0], axis=1, kind="stable")
        return Hypotheses(self.positions[order], self.logits[order])


@dataclass(frozen=True)
class HeldOut:
    """Hypotheses for a view of a training image, from a localizer that was not trained on that patient."""

    example: Example
    hypotheses: Hypotheses
    points: np.ndarray  # the example's, with NaN for those that the view crops off
    field_of_view: FieldOfView
    augmented: bool

    @property
    def evidence(self) -> Evidence:
        """The view as the CRF observes it."""
        return Evidence(*self.hypotheses, self.field_of_view)

    @property
    def is_original(self) -> bool:
        """Whether the view shows the case as it was given: neither augmented nor mirrored."""
        return not (self.augmented or self.example.mirrored)

    def likeliest_within(self, distance: float) -> np.ndarray:
        """Each landmark's first hypothesis within `distance` of its annotation, or NaN."""
        positions = self.hypotheses.positions
        near = np.linalg.norm(positions - self.points[:, None], axis=-1) < distance
        return np.where(near.any(1)[:, None], positions[np.arange(len(near)), near.argmax(1)], np.nan)
