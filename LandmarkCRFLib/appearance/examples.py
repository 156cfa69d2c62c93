"""Annotated training images, and hypotheses."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..crf.chains import Chains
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

    def of_variables(self, chains: Chains) -> "Example":
        """With the annotations of the variables of `chains`."""
        if not chains.has_groups:
            return self
        return replace(self, points=chains.centres(self.points), known=chains.half_marked(self.known))


class Hypotheses(NamedTuple):
    """The likeliest positions of each landmark, best first. Unused entries hold NaN."""

    positions: np.ndarray  # (landmark, hypothesis, axis)
    logits: np.ndarray  # (landmark, hypothesis, source): each source of scores gives its own unary potential
    vectors: np.ndarray | None = None  # as in `Evidence`

    def best_first(self) -> "Hypotheses":
        """Sorted by the logits of the first source."""
        return self.at(np.argsort(-self.logits[..., 0], axis=1, kind="stable"))

    def at(self, order: np.ndarray) -> "Hypotheses":
        """The hypotheses that `order` (landmark, rank) indexes."""
        rows = np.arange(len(order))[:, None], order
        return Hypotheses(self.positions[rows], self.logits[rows], None if self.vectors is None else self.vectors[rows])

    def padded(self, count: int) -> "Hypotheses":
        """With unused entries, so that each landmark has `count`."""

        def pad(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array, np.full((len(array), count - array.shape[1], *array.shape[2:]), np.nan)], 1)

        return Hypotheses(pad(self.positions), pad(self.logits), None if self.vectors is None else pad(self.vectors))

    def evidence(self, field_of_view: FieldOfView) -> Evidence:
        """As the CRF observes them in an image of that extent."""
        return Evidence(self.positions, self.logits, field_of_view, self.vectors)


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
        return self.hypotheses.evidence(self.field_of_view)

    @property
    def is_original(self) -> bool:
        """Whether the view shows the case as it was given: neither augmented nor mirrored."""
        return not (self.augmented or self.example.mirrored)

    def of_variables(self, chains: Chains) -> "HeldOut":
        """With the annotations of the variables of `chains`, whose hypotheses it holds."""
        if not chains.has_groups:
            return self
        return replace(self, example=self.example.of_variables(chains), points=chains.centres(self.points))

    def of_landmarks(self, chains: Chains) -> "HeldOut":
        """With the hypotheses that the variables of `chains` give to their landmarks."""
        positions, logits, vectors = self.hypotheses
        return replace(self, hypotheses=Hypotheses(chains.hypotheses(positions, vectors), logits[chains.variables]))

    def likeliest_within(self, distance: float) -> np.ndarray:
        """Each landmark's first hypothesis within `distance` of its annotation, or NaN."""
        positions = self.hypotheses.positions
        near = np.linalg.norm(positions - self.points[:, None], axis=-1) < distance
        return np.where(near.any(1)[:, None], positions[np.arange(len(near)), near.argmax(1)], np.nan)
