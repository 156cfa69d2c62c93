"""Potentials: how unlikely the positions of two or three landmarks are (thesis chapter 6 and 16.1).

Energies are negative log densities less their value at the mode, so 0 is a perfect fit.
"""

from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Protocol

import numpy as np

from ..errors import InputError
from .histogram import Histogram

PLANES = {"sagittal": (1, 2), "coronal": (0, 2), "axial": (0, 1)}
ENTRY_POINT_GROUP = "landmarkcrf.potentials"

# With few cases, a spread leans towards this share of the length, which counts as two more cases.
_PRIOR_SPREAD, _PRIOR_CASES = 0.08, 2
_TINY = 1e-12


class Potential(Protocol):
    @property
    def arity(self) -> int:
        """2 or 3."""

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """Parameters (parameter, clique) from `points` (member, axis, clique, case).

        A case that lacks a member is NaN, and each clique has a complete one. Spreads stay above the length `floor`.
        """

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Each member's `points[axis]` and each `parameters[k]` broadcast against each other, cliques first."""


def _length(vector: np.ndarray) -> np.ndarray:
    return np.sqrt(sum(component * component for component in vector) + _TINY)


def _spread(products: np.ndarray, prior: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """A variance from the products of deviations (..., case)."""
    count = np.isfinite(products).sum(-1)
    return (np.nansum(products, -1) + _PRIOR_CASES * prior) / (count - 1 + _PRIOR_CASES) + floor


def _fit_normal(values: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    mean = np.nanmean(values, -1)
    return np.array([mean, 0.5 / _spread((values - mean[:, None]) ** 2, (_PRIOR_SPREAD * mean) ** 2, floor**2)])


def _fit_von_mises(directions: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The mean direction's cosine and sine, and the concentration, of 2D vectors. `floor` is in radians."""
    mean = np.nanmean(directions / _length(directions), -1)
    agreement = np.minimum(_length(mean), 1 - 1e-9)
    count = np.isfinite(directions[0]).sum(-1)
    variance = (1 - agreement**2) / (agreement * (2 - agreement**2))  # the inverse of eq. 6.11
    variance = (count * variance + _PRIOR_CASES * _PRIOR_SPREAD**2) / (count - 1 + _PRIOR_CASES) + floor**2
    return np.array([*(mean / _length(mean)), 1 / variance])


def _von_mises(parameters: np.ndarray, direction: np.ndarray) -> np.ndarray:
    cosine = (direction[0] * parameters[0] + direction[1] * parameters[1]) / _length(direction)
    return parameters[2] * np.maximum(1 - cosine, 0)


def fit_gaussian(vectors: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The means (axis, clique) and covariances (clique, axis, axis) of `vectors` (axis, clique, case)."""
    mean = np.nanmean(vectors, -1)
    deviations, identity = vectors - mean[..., None], np.eye(len(mean))[..., None]
    prior = identity * (_PRIOR_SPREAD * _length(mean)) ** 2
    return mean, _spread(deviations[:, None] * deviations, prior, identity * floor**2).transpose(2, 0, 1)


def _whitening(covariances: np.ndarray) -> np.ndarray:
    """Lower triangular matrices, as (entry, clique), that make half a squared Mahalanobis distance a plain sum."""
    matrices = np.linalg.inv(np.linalg.cholesky(2 * covariances))
    return matrices[:, *np.tril_indices(covariances.shape[1])].T


def _whitened_square(whitening: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    rows = (range(row + 1) for row in range(len(deviation)))
    return np.asarray(sum(sum(whitening[row[-1] * len(row) // 2 + k] * deviation[k] for k in row) ** 2 for row in rows))


class Distance:
    arity = 2

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        return _fit_normal(_length(points[1] - points[0]), floor)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        return parameters[1] * (_length(points[1] - points[0]) - parameters[0]) ** 2


@dataclass(frozen=True)
class Angle:
    plane: tuple[int, int] = (0, 1)
    arity = 2

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        directions = (points[1] - points[0])[list(self.plane)]
        return _fit_von_mises(directions, floor / np.nanmean(_length(directions), -1))

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        return _von_mises(parameters, points[1][list(self.plane)] - points[0][list(self.plane)])


class Vector:
    arity = 2

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        mean, covariances = fit_gaussian(points[1] - points[0], floor)
        return np.concatenate([mean, _whitening(covariances)])

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        dimension = len(points[0])
        return _whitened_square(parameters[dimension:], points[1] - (points[0] + parameters[:dimension]))


class KernelDensity:
    """The vector between two landmarks as a sum of Gaussian kernels, for shapes that have several modes."""

    arity = 2
    kernels = 24  # cases beyond this many are thinned out evenly, to bound the time that a prediction takes

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        vectors = points[1] - points[0]
        complete = np.isfinite(vectors[0])
        counts = complete.sum(1)
        ranks = np.arange(self.kernels) * counts[:, None] // self.kernels
        chosen = np.take_along_axis(np.argsort(~complete, axis=1, kind="stable"), ranks, 1)
        centres = np.take_along_axis(vectors, chosen[None], 2)
        scott = np.minimum(counts, self.kernels) ** (-2 / (len(vectors) + 4))
        bandwidths = fit_gaussian(vectors, 0)[1] * scott[:, None, None] + floor**2 * np.eye(len(vectors))
        parameters = np.concatenate([centres.transpose(2, 0, 1).reshape(-1, len(counts)), _whitening(bandwidths)])
        least = self._negative_log(parameters[..., None], centres).min(1)
        return np.concatenate([parameters, least[None]])

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        return np.maximum(self._negative_log(parameters[:-1], points[1] - points[0]) - parameters[-1], 0)

    def _negative_log(self, parameters: np.ndarray, vector: np.ndarray) -> np.ndarray:
        centres = np.split(parameters[: self.kernels * len(vector)], self.kernels)
        squares = np.array([_whitened_square(parameters[self.kernels * len(vector) :], vector - at) for at in centres])
        least = squares.min(0)
        return least - np.log(np.exp(np.maximum(least - squares, -30)).sum(0))


class DistanceRatio:
    """The ratio of the distances from the second landmark to the first and to the third."""

    arity = 3

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        one, other = _length(points[0] - points[1]), np.maximum(_length(points[2] - points[1]), 1e-3 * floor)
        return _fit_normal(one / other, floor * np.nanmean(np.hypot(one, other), -1) / np.nanmean(other, -1) ** 2)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        return parameters[1] * (_length(points[0] - points[1]) / _length(points[2] - points[1]) - parameters[0]) ** 2


@dataclass(frozen=True)
class RelativeAngle:
    """The signed angle at the second landmark, from the first to the third."""

    plane: tuple[int, int] = (0, 1)
    arity = 3

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        arms = [np.nanmean(_length(arm), -1) for arm in self._arms(*points)]
        return _fit_von_mises(self._direction(*points), floor * np.hypot(1 / arms[0], 1 / arms[1]))

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        return _von_mises(parameters, self._direction(*points))

    def _arms(self, *points: np.ndarray) -> list[np.ndarray]:
        return [end[list(self.plane)] - points[1][list(self.plane)] for end in (points[0], points[2])]

    def _direction(self, *points: np.ndarray) -> np.ndarray:
        one, other = (arm / _length(arm) for arm in self._arms(*points))
        return np.array([one[0] * other[0] + one[1] * other[1], one[0] * other[1] - one[1] * other[0]])


POTENTIALS: dict[str, Potential] = {
    "distance": Distance(),
    "angle": Angle(),
    "vector": Vector(),
    "density": KernelDensity(),
    "histogram": Histogram(),
    "ratio": DistanceRatio(),
    "relative-angle": RelativeAngle(),
    **{f"angle:{name}": Angle(plane) for name, plane in PLANES.items()},
    **{f"relative-angle:{name}": RelativeAngle(plane) for name, plane in PLANES.items()},
}
_BUILT_IN = {*POTENTIALS, "in-view"}


def register_potential(name: str, potential: Potential) -> None:
    """Make a potential available to the `potentials` setting, and to the models that were trained with it."""
    if name in _BUILT_IN:
        raise InputError(f"{name!r} is the name of a built-in potential")
    if potential.arity not in (2, 3):
        raise InputError(f"the potential {name!r} has the arity {potential.arity}, and only 2 and 3 are supported")
    POTENTIALS[name] = potential


def potential_named(name: str) -> Potential:
    if name not in POTENTIALS:
        for entry in entry_points(group=ENTRY_POINT_GROUP).select(name=name):
            register_potential(name, entry.load()())
    if name not in POTENTIALS:
        raise InputError(f"there is no potential named {name!r}; the known ones are {', '.join(POTENTIALS)}")
    return POTENTIALS[name]
