"""The histogram potential (thesis A.1.2): a table of energies over the vector between two landmarks."""

import itertools
from typing import Annotated

import numpy as np
from msgspec import Meta

from .base import Potential

_MARGIN = 3.0  # floors between the farthest training vector and the table's end
_EMPTY_BIN_ENERGY = 12.0


class Histogram(Potential, frozen=True):
    """A clique's parameters are the vector of its first bin, the bins' width along each axis, and their energies."""

    FORMAT = "histogram-potential"

    bins_2d: Annotated[int, Meta(ge=2)] = 17  # along each axis
    bins_3d: Annotated[int, Meta(ge=2)] = 11
    outside_slope: float = 2.0  # beyond the table, the energy rises by this much for each bin's width

    def bins(self, dimension: int) -> int:
        """The number of bins along each axis."""
        return self.bins_2d if dimension == 2 else self.bins_3d

    def bin_layout(self, vectors: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
        """The first bins and widths (axis, clique) of tables that amply cover `vectors` (axis, clique, case)."""
        low, high = np.nanmin(vectors, -1), np.nanmax(vectors, -1)
        margin = _MARGIN * floor + 0.2 * np.linalg.norm((low + high) / 2, axis=0)
        return low - margin, (high - low + 2 * margin) / (self.bins(len(vectors)) - 1)

    @staticmethod
    def parameters_of(first: np.ndarray, width: np.ndarray, energies: np.ndarray) -> np.ndarray:
        """Pack a `bin_layout` and `energies` (clique, *bins), which are shifted so that each table's best bin is 0."""
        rows = energies.reshape(len(energies), -1).T
        return np.concatenate([first, width, rows - rows.min(0)])

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """Negative log counts, smoothed by a Gaussian of one bin. Joint training learns the energies instead."""
        vectors = points[1] - points[0]
        first, width = self.bin_layout(vectors, floor)
        indices = (vectors - first[..., None]) / width[..., None]
        shares = np.nan_to_num(np.exp(-0.5 * (indices[..., None] - np.arange(self.bins(len(vectors)))) ** 2))
        counts = np.einsum("kci,kcj->kij" if len(shares) == 2 else "kci,kcj,kcl->kijl", *shares)
        counts = counts.reshape(len(first.T), -1)
        energies = -np.log(counts / counts.max(1, keepdims=True) + np.exp(-_EMPTY_BIN_ENERGY))
        return self.parameters_of(first, width, energies)

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """The table, interpolated linearly along every axis. Raises ValueError for parameters of another size."""
        dimension = len(points[0])
        bins, width = self.bins(dimension), parameters[dimension : 2 * dimension]
        if len(parameters) != 2 * dimension + bins**dimension or (width <= 0).any():
            raise ValueError("a histogram potential has the wrong bins")
        indices = (points[1] - points[0] - parameters[:dimension]) / width
        inside = np.clip(indices, 0, bins - 1)
        lower = np.nan_to_num(inside).astype(int).clip(0, bins - 2)
        shares = 1 - (inside - lower), inside - lower
        energy = self.outside_slope * np.abs(indices - inside).sum(0)
        for corner in itertools.product((0, 1), repeat=dimension):
            flat = sum((lower[axis] + up) * bins ** (dimension - 1 - axis) for axis, up in enumerate(corner))
            weight = np.prod([shares[up][axis] for axis, up in enumerate(corner)], axis=0)
            energy = energy + weight * np.take_along_axis(parameters[2 * dimension :], np.asarray(flat)[None], 0)[0]
        return np.asarray(energy)
