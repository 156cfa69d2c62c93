"""The in-view potential, which tells a cropped scan from a shifted chain of landmarks."""

import numpy as np

from ..evidence import MISSING, FieldOfView
from .base import Potential
from .distributions import fit_gaussian


class InView(Potential, frozen=True):
    """Penalizes a missing landmark by the probability that its placed neighbour puts it inside the image."""

    FORMAT = "in-view-potential"
    INITIAL_WEIGHT = 0.3
    CHAIN_WEIGHT = 1.2
    SCORES_MISSING = True

    penalty: float = 4.0
    slope: float = 0.85  # tanh(0.85 z) is within 0.02 of erf(z / sqrt 2), and much quicker

    @property
    def missing_penalty(self) -> float:
        """The energy at a probability of 1."""
        return self.penalty

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """The mean and the covariance of the vector between the two."""
        mean, covariances = fit_gaussian(points[1] - points[0], floor)
        return np.concatenate([mean, covariances.reshape(len(covariances), -1).T])

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Zero, since both are placed."""
        return np.zeros(np.broadcast_shapes(parameters.shape[1:], *(member.shape[1:] for member in points)))

    def fill_tables(
        self, tables: np.ndarray, parameters: np.ndarray, members: np.ndarray, field_of_view: FieldOfView, tail: float
    ) -> None:
        """Write the entries in which exactly one of the two is missing."""
        dimension, normals = len(members), field_of_view.normals()
        covariances = parameters[dimension:].T.reshape(-1, dimension, dimension)
        spreads = np.sqrt(((normals @ covariances) * normals).sum(-1))
        vectors = parameters[:dimension].T[:, None, None] * np.array([1, -1])[:, None, None]
        expected = np.ascontiguousarray(np.moveaxis(members, 0, -1)) + vectors
        inside = 0.5 + 0.5 * np.tanh(self.slope * field_of_view.depths(expected) / spreads[:, None, None])
        energies = self.penalty * np.multiply.reduce(np.moveaxis(inside, -1, 0))
        tables[:, 1:, MISSING], tables[:, MISSING, 1:] = energies[:, 0], energies[:, 1]
