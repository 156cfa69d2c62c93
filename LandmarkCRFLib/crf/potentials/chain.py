"""Potentials between the members of a chain."""

import numpy as np

from ..evidence import FieldOfView
from .base import Potential, compressed
from .distributions import length


class Step(Potential, frozen=True):
    """Compares the vector from a member to the next with the steps that the localizer has seen at both.

    It is the same along the whole chain, and follows the image's own curve and size. Where no step was seen, as at a
    pin far from any hypothesis, the mean step stands in, with more tolerance.
    """

    FORMAT = "step-potential"
    USES_STEPS = True
    CHAIN_WEIGHT = 0.7
    CHAIN_GAPS = (1,)

    spread: float = 0.12  # as a share of the step
    mean_spread: float = 0.3
    degrees_of_freedom: float = 4.0  # of Student's t distribution

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean step."""
        return np.nanmean(points[1] - points[0], -1)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """The energy at both ends, with the mean step."""
        return 2 * self._deviation(points[1] - points[0], parameters, self.mean_spread)

    def fill_tables(
        self, tables: np.ndarray, parameters: np.ndarray, members: np.ndarray, field_of_view: FieldOfView, tail: float
    ) -> None:
        """Write the energies with the seen steps."""
        positions, backwards, forwards = np.split(members, 3)
        vectors = positions[:, :, 1, None] - positions[:, :, 0, :, None]
        for seen in (forwards[:, :, 0, :, None], -backwards[:, :, 1, None]):
            unseen = np.isnan(seen[0])
            expected = np.where(unseen, parameters[..., None, None], seen)
            tables[:, 1:, 1:] += self._deviation(vectors, expected, np.where(unseen, self.mean_spread, self.spread))
        tables[:] = compressed(tables, tail)

    def _deviation(self, vectors: np.ndarray, expected: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
        squares = (length(vectors - expected) / (spread * length(expected))) ** 2
        return np.asarray(self.degrees_of_freedom / 2 * np.log1p(squares / self.degrees_of_freedom))


class Overlap(Potential, frozen=True):
    """Penalizes two members for lying much closer than they ever do, so that one structure gets one name."""

    FORMAT = "overlap-potential"
    CHAIN_GAPS = (1, 2)
    CHAIN_WEIGHT = 1.0

    penalty: float = 6.0
    share: float = 0.65  # of their least usual distance

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The distance below which they overlap."""
        return np.maximum(self.share * np.nanpercentile(length(points[1] - points[0]), 5, axis=-1), floor)[None]

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """A smooth step from `penalty` to zero at that distance."""
        return self.penalty * np.exp(-(np.minimum(length(points[1] - points[0]) / parameters[0], 2.5) ** 4))
