"""The in-view potential: a landmark should not be missing where its neighbour says that it is inside the image."""

from typing import NamedTuple

import numpy as np

from .potentials import fit_gaussian

IN_VIEW = "in-view"
IN_VIEW_ENERGY = 4.0


class Box(NamedTuple):
    """The field of view: the unit cube, mapped by `edges` (one a column) and moved to `corner`."""

    corner: np.ndarray
    edges: np.ndarray

    def scaled(self, factor: float) -> "Box":
        return Box(self.corner * factor, self.edges * factor)

    def normals(self) -> np.ndarray:
        """One unit row for each pair of faces."""
        rows = np.linalg.inv(self.edges)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def depths(self, points: np.ndarray) -> np.ndarray:
        """How far inside the nearer face of each pair the points (..., axis) lie; negative outside."""
        normals = self.normals()
        along = (points - self.corner) @ normals.T
        return np.minimum(along, np.diag(normals @ self.edges) - along)

    def clamp(self, points: np.ndarray) -> np.ndarray:
        return np.clip((points - self.corner) @ np.linalg.inv(self.edges).T, 0, 1) @ self.edges.T + self.corner


def fit_in_view(points: np.ndarray, floor: float) -> np.ndarray:
    mean, covariances = fit_gaussian(points[1] - points[0], floor)
    return np.concatenate([mean, covariances.reshape(len(covariances), -1).T])


def fill_in_view(tables: np.ndarray, parameters: np.ndarray, members: np.ndarray, box: Box) -> None:
    """Write the cells of `tables` where just one of `members` (pair, 2, hypothesis, axis) is missing."""
    dimension, normals = members.shape[-1], box.normals()
    covariances = parameters[dimension:].T.reshape(-1, dimension, dimension)
    spreads = np.sqrt(((normals @ covariances) * normals).sum(-1))
    expected = members + parameters[:dimension].T[:, None, None] * np.array([1, -1])[:, None, None]
    # tanh(0.85 z) is within 0.02 of erf(z / sqrt 2), and much quicker.
    inside = 0.5 + 0.5 * np.tanh(0.85 * box.depths(expected) / spreads[:, None, None])
    energies = IN_VIEW_ENERGY * np.multiply.reduce(np.moveaxis(inside, -1, 0))
    tables[:, 1:, 0], tables[:, 0, 1:] = energies[:, 0], energies[:, 1]
