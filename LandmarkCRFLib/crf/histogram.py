"""The histogram vector potential (thesis A.1.2): a table of energies over the vector between two landmarks.

A clique's parameters are the vector of its first bin, the bins' width along each axis, and the bins' energies.
"""

import itertools

import numpy as np

BINS = {2: 17, 3: 11}  # along each axis, by dimension
OUTSIDE_SLOPE = 2.0  # beyond the table, energy rises by this much for each bin's width
_MARGIN = 3.0  # floors between the farthest vector seen and the table's end
_HIGHEST = 12.0  # for a bin that nothing came near


def bin_layout(vectors: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The first bins and widths (axis, clique) of tables with ample room for `vectors` (axis, clique, case)."""
    low, high = np.nanmin(vectors, -1), np.nanmax(vectors, -1)
    room = _MARGIN * floor + 0.2 * np.linalg.norm((low + high) / 2, axis=0)
    return low - room, (high - low + 2 * room) / (BINS[len(vectors)] - 1)


def parameters_of(first: np.ndarray, width: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """`energies` is (clique, *bins), and is shifted so that each table's best bin is 0."""
    rows = energies.reshape(len(energies), -1).T
    return np.concatenate([first, width, rows - rows.min(0)])


class Histogram:
    arity = 2

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """Counts, smoothed by one bin. Joint training learns the energies instead."""
        vectors = points[1] - points[0]
        first, width = bin_layout(vectors, floor)
        places = (vectors - first[..., None]) / width[..., None]
        bells = np.nan_to_num(np.exp(-0.5 * (places[..., None] - np.arange(BINS[len(vectors)])) ** 2))
        counts = np.einsum("kci,kcj->kij" if len(bells) == 2 else "kci,kcj,kcl->kijl", *bells).reshape(len(first.T), -1)
        return parameters_of(first, width, -np.log(counts / counts.max(1, keepdims=True) + np.exp(-_HIGHEST)))

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """Linear interpolation along every axis."""
        dimension = len(points[0])
        bins, width = BINS[dimension], parameters[dimension : 2 * dimension]
        if len(parameters) != 2 * dimension + bins**dimension or (width <= 0).any():
            raise ValueError("a histogram potential has the wrong bins")
        places = (points[1] - points[0] - parameters[:dimension]) / width
        inside = np.clip(places, 0, bins - 1)
        lower = np.nan_to_num(inside).astype(int).clip(0, bins - 2)
        shares = 1 - (inside - lower), inside - lower
        energy = OUTSIDE_SLOPE * np.abs(places - inside).sum(0)
        for corner in itertools.product((0, 1), repeat=dimension):
            flat = sum((lower[axis] + up) * bins ** (dimension - 1 - axis) for axis, up in enumerate(corner))
            weight = np.prod([shares[up][axis] for axis, up in enumerate(corner)], axis=0)
            energy = energy + weight * np.take_along_axis(parameters[2 * dimension :], np.asarray(flat)[None], 0)[0]
        return np.asarray(energy)
