"""Locating a maximum between grid points (thesis 8.3)."""

import itertools
from functools import cache

import numpy as np


@cache
def neighbourhood(dimension: int) -> np.ndarray:
    """The grid steps (neighbour, axis) to the 9 or 27 points around a point, itself included."""
    return np.array(list(itertools.product((-1, 0, 1), repeat=dimension)))


def quadratic_peaks(values: np.ndarray, dimension: int) -> np.ndarray:
    """The offset (row, axis) of the maximum of a quadratic fitted to each row of `neighbourhood` values.

    Where the quadratic has no maximum inside the neighbourhood, it is the best neighbour's offset.
    """
    terms = values @ _quadratic_fit(dimension)
    gradient, hessian = terms[:, 1 : 1 + dimension], terms[:, 1 + dimension :].reshape(-1, dimension, dimension)
    concave = np.linalg.eigvalsh(hessian)[:, -1] < -1e-6
    hessian[~concave] = -np.eye(dimension)
    offsets = np.linalg.solve(-hessian, gradient[..., None])[..., 0]
    valid = concave & (np.abs(offsets) <= 1).all(1)
    return np.where(valid[:, None], offsets, neighbourhood(dimension)[values.argmax(1)])


@cache
def _quadratic_fit(dimension: int) -> np.ndarray:
    """Maps a neighbourhood's values to the least-squares polynomial's constant, gradient and Hessian."""
    steps = neighbourhood(dimension)
    products = (steps[:, :, None] * steps[:, None, :]).reshape(len(steps), -1) / 2
    return np.linalg.pinv(np.column_stack([np.ones(len(steps)), steps, products])).T
