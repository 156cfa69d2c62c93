"""What every appearance model takes and gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .view import View
from .working_image import WorkingImage


@dataclass(frozen=True)
class Example:
    """An annotated training image. Cases of one patient share their fold."""

    image: WorkingImage
    points: np.ndarray  # (N, D), NaN unless placed
    known: np.ndarray  # (N,), False where not annotated
    patient: int
    fold: int
    mirrored: bool = False


class Hypotheses(NamedTuple):
    """The likeliest positions of each landmark, best first. Unused places hold NaN."""

    positions: np.ndarray  # (N, H, D)
    logits: np.ndarray  # (N, H, source): each source of heatmaps gives its own unary potential

    def best_first(self) -> "Hypotheses":
        """By the first source."""
        order = np.arange(len(self.logits))[:, None], np.argsort(-self.logits[..., 0], axis=1, kind="stable")
        return Hypotheses(self.positions[order], self.logits[order])


@dataclass(frozen=True)
class HeldOut:
    """Hypotheses for a view of a training image, from a model that has not seen that patient."""

    example: Example
    hypotheses: Hypotheses
    points: np.ndarray  # the example's, with NaN for those out of view
    corner: np.ndarray  # of the visible box
    edges: np.ndarray
    plain: bool  # neither augmented nor cropped

    def likeliest_within(self, distance: float) -> np.ndarray:
        """Each landmark's first hypothesis that lies so near to its annotation, or NaN."""
        positions = self.hypotheses.positions
        near = np.linalg.norm(positions - self.points[:, None], axis=-1) < distance
        return np.where(near.any(1)[:, None], positions[np.arange(len(near)), near.argmax(1)], np.nan)


class Appearance(Protocol):
    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the unary potentials, in the order of the hypotheses' logits."""

    def propose(self, image: WorkingImage) -> Hypotheses: ...

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """Values of 0..1 on the view's grid."""

    def arrays(self) -> Mapping[str, np.ndarray]:
        """All that was learned, for the model file."""
