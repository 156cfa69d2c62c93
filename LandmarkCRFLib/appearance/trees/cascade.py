"""From a tree ensemble to its strongest peaks: a rejection cascade, then non-maximum suppression.

A `cascade` has one row a stage: the number of trees evaluated by its end, and how many addresses go on. That is a share
of all addresses, or a multiple of those wanted in the end if this is more.
"""

import numpy as np

from ...kernels import kernel
from ..boosting.ensemble import Trees, add_responses, mean_response, pick, pick_folds


@kernel
def find_peaks(
    data: np.ndarray,
    strides: np.ndarray,
    trees: Trees,
    folds: tuple[int, int],
    start: int,
    lattice: np.ndarray,
    cascade: np.ndarray,
    wanted: int,
    gap: float,
    most: int,
) -> np.ndarray:
    """The addresses (landmark, rank) of each landmark's peaks, best first, and then -1.

    The first of `folds` runs the cascade down to `wanted` addresses of `lattice`, and the mean of all `folds` scores
    those. Up to `most` are kept, more than `gap` grid steps apart. `start` is the address of the view's first point.
    """
    peaks = np.full((len(trees.leaves), most), -1)
    for landmark in range(len(peaks)):
        own = pick_folds(pick(trees, landmark), folds)
        addresses = run_cascade(data, strides, pick(own, 0), lattice, cascade, wanted)
        scores = mean_response(data, strides, own, addresses)
        for rank, peak in enumerate(_suppress(addresses, scores, start, strides, gap, most)):
            peaks[landmark, rank] = peak
    return peaks


@kernel
def run_cascade(
    data: np.ndarray, strides: np.ndarray, trees: Trees, lattice: np.ndarray, cascade: np.ndarray, wanted: int
) -> np.ndarray:
    """The `wanted` addresses of `lattice` that pass every stage with the ensemble `trees`."""
    addresses, sums = lattice.copy(), np.zeros((len(lattice), 1), np.float32)
    count, done, total = len(lattice), 0, len(trees.leaves)
    for stage in range(len(cascade)):
        until = min(int(cascade[stage, 0]), total)
        add_responses(data, strides, trees, done, until, addresses[:count], sums[:count])
        done = until
        by_share, by_multiple = int(cascade[stage, 1] * len(lattice)), int(cascade[stage, 2] * wanted + 1e-6)
        goal = wanted if done == total else max(wanted, by_share, by_multiple)
        if goal < count:
            count = _keep_best(addresses[:count], sums[:count], goal)
    return addresses[:count]


@kernel(error_model="numpy")
def _keep_best(addresses: np.ndarray, sums: np.ndarray, wanted: int) -> int:
    """Move about the `wanted` best addresses to the front; a histogram finds the cut without sorting."""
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
            addresses[kept], sums[kept, 0] = addresses[k], sums[k, 0]
            kept += 1
    return kept


@kernel
def _suppress(
    addresses: np.ndarray, scores: np.ndarray, start: int, strides: np.ndarray, gap: float, most: int
) -> np.ndarray:
    """Greedy non-maximum suppression: the best addresses that lie more than `gap` grid steps apart."""
    indices = np.empty((len(addresses), 3), np.int64)
    for k in range(len(addresses)):
        rest = addresses[k] - start
        indices[k, 0], indices[k, 1], indices[k, 2] = (
            rest // strides[1],
            rest % strides[1] // strides[2],
            rest % strides[2],
        )
    alive, peaks, found = np.ones(len(addresses), np.bool_), np.empty(most, np.int64), 0
    while found < most:
        best = -1
        for k in range(len(addresses)):
            if alive[k] and (best < 0 or scores[k, 0] > scores[best, 0]):
                best = k
        if best < 0:
            break
        peaks[found] = addresses[best]
        found += 1
        for k in range(len(addresses)):
            squared = 0
            for axis in range(3):
                squared += (indices[k, axis] - indices[best, axis]) ** 2
            alive[k] &= squared > gap * gap
    return peaks[:found]
