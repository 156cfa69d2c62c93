"""Parametric potentials on distances, directions and vectors (thesis chapter 6).

Each energy is a negative log density less its value at the mode.
"""

from typing import Literal

import numpy as np

from .base import Potential
from .distributions import (
    fit_gaussian,
    fit_normal,
    fit_von_mises,
    gaussian_energy,
    length,
    von_mises_energy,
    whitening,
)

PLANES = {"sagittal": (1, 2), "coronal": (0, 2), "axial": (0, 1)}
"""The LPS axes that span each anatomical plane."""


class Distance(Potential, frozen=True):
    """A normal distribution of the distance between two landmarks."""

    FORMAT = "distance-potential"
    CHAIN_WEIGHT = 2.0

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean and half the precision."""
        return fit_normal(length(points[1] - points[0]), floor)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Half the squared z-score."""
        return parameters[1] * (length(points[1] - points[0]) - parameters[0]) ** 2


class Vector(Potential, frozen=True):
    """A Gaussian distribution of the vector from one landmark to another."""

    FORMAT = "vector-potential"

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean, then the whitening matrix."""
        mean, covariances = fit_gaussian(points[1] - points[0], floor)
        return np.concatenate([mean, whitening(covariances)])

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Half the squared Mahalanobis distance."""
        dimension = len(points[0])
        return gaussian_energy(parameters[dimension:], points[1] - (points[0] + parameters[:dimension]))


class DistanceRatio(Potential, frozen=True):
    """A normal distribution of the ratio of the distances from the second landmark to the first and to the third."""

    FORMAT = "ratio-potential"

    @property
    def arity(self) -> int:
        """3."""
        return 3

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean and half the precision."""
        one, other = length(points[0] - points[1]), np.maximum(length(points[2] - points[1]), 1e-3 * floor)
        return fit_normal(one / other, floor * np.nanmean(np.hypot(one, other), -1) / np.nanmean(other, -1) ** 2)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Half the squared z-score."""
        return parameters[1] * (length(points[0] - points[1]) / length(points[2] - points[1]) - parameters[0]) ** 2


class _InPlane(Potential, frozen=True):
    """A potential on points that are projected onto the plane of two coordinate `axes`."""

    dimension: Literal[2, 3] = 2
    axes: tuple[int, int] = (0, 1)

    def suits(self, dimension: int) -> bool:
        return dimension == self.dimension

    def _vector(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return end[list(self.axes)] - start[list(self.axes)]


class Angle(_InPlane, frozen=True):
    """A von Mises distribution of the direction from one landmark to another."""

    FORMAT = "angle-potential"

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean direction's cosine and sine, and the concentration."""
        directions = self._vector(*points)
        return fit_von_mises(directions, floor / np.nanmean(length(directions), -1))

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """The concentration times one less the cosine of the deviation."""
        return von_mises_energy(parameters, self._vector(*points))


class RelativeAngle(_InPlane, frozen=True):
    """A von Mises distribution of the signed angle at the second landmark, from the first to the third."""

    FORMAT = "relative-angle-potential"

    @property
    def arity(self) -> int:
        """3."""
        return 3

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean angle's cosine and sine, and the concentration."""
        arms = [np.nanmean(length(arm), -1) for arm in self._arms(*points)]
        return fit_von_mises(self._cosine_and_sine(*points), floor * np.hypot(1 / arms[0], 1 / arms[1]))

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """The concentration times one less the cosine of the deviation."""
        return von_mises_energy(parameters, self._cosine_and_sine(*points))

    def _arms(self, *points: np.ndarray) -> list[np.ndarray]:
        return [self._vector(points[1], end) for end in (points[0], points[2])]

    def _cosine_and_sine(self, *points: np.ndarray) -> np.ndarray:
        one, other = (arm / length(arm) for arm in self._arms(*points))
        return np.array([one[0] * other[0] + one[1] * other[1], one[0] * other[1] - one[1] * other[0]])
