"""The kernel density potential (thesis 16.1)."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from .base import Potential
from .distributions import fit_gaussian, gaussian_energy, whitening


class KernelDensity(Potential, frozen=True):
    """The vector between two landmarks as a sum of Gaussian kernels, for shapes that have several modes."""

    FORMAT = "density-potential"

    kernels: Annotated[int, Meta(ge=1)] = 24  # more cases are subsampled evenly, to bound the time of a prediction

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The kernels' centres, their whitening matrix by Scott's rule, and the least negative log density."""
        vectors = points[1] - points[0]
        complete = np.isfinite(vectors[0])
        counts = complete.sum(1)
        ranks = np.arange(self.kernels) * counts[:, None] // self.kernels
        chosen = np.take_along_axis(np.argsort(~complete, axis=1, kind="stable"), ranks, 1)
        centres = np.take_along_axis(vectors, chosen[None], 2)
        scott = np.minimum(counts, self.kernels) ** (-2 / (len(vectors) + 4))
        bandwidths = fit_gaussian(vectors, 0)[1] * scott[:, None, None] + floor**2 * np.eye(len(vectors))
        parameters = np.concatenate([centres.transpose(2, 0, 1).reshape(-1, len(counts)), whitening(bandwidths)])
        least = self._negative_log(parameters[..., None], centres).min(1)
        return np.concatenate([parameters, least[None]])

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """The negative log density, less its least value at any kernel's centre."""
        return np.maximum(self._negative_log(parameters[:-1], points[1] - points[0]) - parameters[-1], 0)

    def _negative_log(self, parameters: np.ndarray, vector: np.ndarray) -> np.ndarray:
        centres = np.split(parameters[: self.kernels * len(vector)], self.kernels)
        squares = np.array([gaussian_energy(parameters[self.kernels * len(vector) :], vector - at) for at in centres])
        least = squares.min(0)
        return least - np.log(np.exp(np.maximum(least - squares, -30)).sum(0))
