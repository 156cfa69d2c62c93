"""From a tree ensemble to its strongest peaks: a cascade, non-maximum suppression and polynomial refinement."""

import itertools
from functools import cache

import numpy as np

from ..kernels import kernel
from .trees import Trees, add_responses, mean_response, pick, some_folds

# After so many trees, only this share of the places goes on.
_CASCADE = ((4, 0.2), (10, 0.05), (20, 0.012), (40, 0.0))


@kernel(error_model="numpy")
def _keep_best(places: np.ndarray, sums: np.ndarray, wanted: int) -> int:
    """Move about the `wanted` best places to the front; a histogram finds the cut without sorting."""
    low, high = sums[0, 0], sums[0, 0]
    for k in range(len(sums)):
        low, high = min(low, sums[k, 0]), max(high, sums[k, 0])
    scale = 511 / max(high - low, 1e-6)
    counts = np.zeros(513, np.int64)
    for k in range(len(sums)):
        counts[np.uint64((sums[k, 0] - low) * scale)] += 1
    cut, spare = 512, wanted
    while cut > 0 and counts[cut] < spare:
        spare -= counts[cut]
        cut -= 1
    kept = 0
    for k in range(len(sums)):
        rank = int((sums[k, 0] - low) * scale)
        if rank > cut or (rank == cut and spare > 0):
            spare -= rank == cut
            places[kept], sums[kept, 0] = places[k], sums[k, 0]
            kept += 1
    return kept


@kernel
def promising_places(
    buffer: np.ndarray, strides: np.ndarray, trees: Trees, lattice: np.ndarray, wanted: int
) -> np.ndarray:
    """The `wanted` places of the lattice that survive the cascade."""
    places, sums = lattice.copy(), np.zeros((len(lattice), 1), np.float32)
    count, done, total = len(lattice), 0, len(trees.leaves)
    for until, share in _CASCADE:
        add_responses(buffer, strides, trees, done, min(until, total), places[:count], sums[:count])
        done = min(until, total)
        goal = wanted if done == total else max(wanted, int(share * len(lattice)), (80 - until) * wanted // 40)
        if goal < count:
            count = _keep_best(places[:count], sums[:count], goal)
    return places[:count]


@kernel
def _suppress(
    places: np.ndarray, scores: np.ndarray, start: int, strides: np.ndarray, gap: float, most: int
) -> np.ndarray:
    """Greedy non-maximum suppression: the best places that lie more than `gap` grid steps apart."""
    indices = np.empty((len(places), 3), np.int64)
    for k in range(len(places)):
        rest = places[k] - start
        indices[k, 0], indices[k, 1], indices[k, 2] = (
            rest // strides[1],
            rest % strides[1] // strides[2],
            rest % strides[2],
        )
    alive, peaks, found = np.ones(len(places), np.bool_), np.empty(most, np.int64), 0
    while found < most:
        best = -1
        for k in range(len(places)):
            if alive[k] and (best < 0 or scores[k, 0] > scores[best, 0]):
                best = k
        if best < 0:
            break
        peaks[found] = places[best]
        found += 1
        for k in range(len(places)):
            squared = 0
            for axis in range(3):
                squared += (indices[k, axis] - indices[best, axis]) ** 2
            alive[k] &= squared > gap * gap
    return peaks[:found]


@kernel
def find_peaks(
    buffer: np.ndarray,
    strides: np.ndarray,
    trees: Trees,
    folds: tuple[int, int],
    start: int,
    lattice: np.ndarray,
    gap: float,
    most: int,
) -> np.ndarray:
    """For each landmark of `trees`, up to `most` peaks of the folds' mean response, best first; then -1."""
    peaks = np.full((len(trees.leaves), most), -1)
    for landmark in range(len(peaks)):
        own = some_folds(pick(trees, landmark), folds)
        places = promising_places(buffer, strides, pick(own, 0), lattice, 6 * most)
        scores = mean_response(buffer, strides, own, places)
        for rank, peak in enumerate(_suppress(places, scores, start, strides, gap, most)):
            peaks[landmark, rank] = peak
    return peaks


@kernel
def responses_by_fold(
    buffer: np.ndarray, strides: np.ndarray, trees: Trees, folds: tuple[int, int], places: np.ndarray
) -> np.ndarray:
    """Each landmark's responses at its own row of `places`, as (landmark, fold, place, 1)."""
    values = np.zeros((len(places), folds[1] - folds[0], places.shape[1], 1), np.float32)
    for landmark in range(len(places)):
        for fold in range(values.shape[1]):
            own = pick(pick(trees, landmark), folds[0] + fold)
            add_responses(buffer, strides, own, 0, len(own.leaves), places[landmark], values[landmark, fold])
    return values


@cache
def neighbourhood(dimension: int) -> np.ndarray:
    return np.array(list(itertools.product((-1, 0, 1), repeat=dimension)))


@cache
def _quadratic_fit(dimension: int) -> np.ndarray:
    """Maps a neighbourhood's values to the least-squares polynomial's constant, gradient and Hessian."""
    steps = neighbourhood(dimension)
    products = (steps[:, :, None] * steps[:, None, :]).reshape(len(steps), -1) / 2
    return np.linalg.pinv(np.column_stack([np.ones(len(steps)), steps, products])).T


def polynomial_peaks(values: np.ndarray, dimension: int) -> np.ndarray:
    """The offset of the maximum of a quadratic through each row of neighbourhood values (thesis 8.3).

    Where the quadratic has no maximum inside the neighbourhood, the best neighbour's offset.
    """
    terms = values @ _quadratic_fit(dimension)
    gradient, hessian = terms[:, 1 : 1 + dimension], terms[:, 1 + dimension :].reshape(-1, dimension, dimension)
    capped = np.linalg.eigvalsh(hessian)[:, -1] < -1e-6
    hessian[~capped] = -np.eye(dimension)
    offsets = np.linalg.solve(-hessian, gradient[..., None])[..., 0]
    valid = capped & (np.abs(offsets) <= 1).all(1)
    return np.where(valid[:, None], offsets, neighbourhood(dimension)[values.argmax(1)])
