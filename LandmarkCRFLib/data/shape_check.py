"""Annotations whose shape differs from the others', however each specimen is turned, shifted or scaled."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..geometry.procrustes import align_robustly, median_shape, nan_median, nearest_rotation, normalized
from ..names import some_of

_FEWEST_CASES = 5
_OUTLIER = 6.0  # times the landmark's usual distance from the mean shape
_LEAST_SCATTER = 0.01  # of the shape's size, so that near-identical cases do not make every pixel an outlier
_CLEARLY_BETTER = 3.0  # times smaller distances after a correction


def shape_faults(points: np.ndarray, names: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """For points (case, landmark, D) with NaN where not placed: the case, kind and description of each fault."""
    placed = ~np.isnan(points[..., 0])
    rows = np.flatnonzero((placed.sum(axis=1) > 2) & (np.nan_to_num(points).any(axis=(1, 2))))
    if len(rows) < _FEWEST_CASES:
        return
    points, placed = points[rows], placed[rows]
    mean, aligned = median_shape(points)
    distances = np.linalg.norm(aligned - mean, axis=-1)
    judged = placed.sum(axis=0) >= _FEWEST_CASES
    # Among few cases a landmark can look steadier than it is.
    usual = np.fmax(nan_median(distances), np.fmax(0.8 * nan_median(distances.ravel()), _LEAST_SCATTER))
    scores = np.where(placed & judged, np.nan_to_num(distances / usual), 0)
    scores /= 1 + 3 / len(rows)  # the mean of few cases is itself uncertain
    mirrored = np.linalg.norm(align_robustly(points * np.r_[-1, np.ones(points.shape[2] - 1)], mean) - mean, axis=-1)
    typical, typical_mirrored = nan_median(distances.T), nan_median(mirrored.T)
    is_turned = _turned_round(points, mean)

    for index, row in enumerate(rows.tolist()):
        if is_turned[index]:
            yield row, "ras-lps", "the points lie the other way round from all others'; RAS and LPS may be swapped"
        if typical[index] > _CLEARLY_BETTER * max(typical_mirrored[index], np.median(typical)):
            yield row, "swap", "the points are a mirror image of the usual shape; left and right may be swapped"
            continue
        unexplained = scores[index] > _OUTLIER
        for one, other in _swaps(aligned[index], mean, scores[index]):
            unexplained[[one, other]] = False
            yield row, "swap", f"{names[one]} and {names[other]} may be swapped"
        if unexplained.any():
            worst = [names[landmark] for landmark in np.argsort(-scores[index]) if unexplained[landmark]]
            yield row, "outlier", f"far from the usual shape: {some_of(worst)}"


def _turned_round(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Where the cases lie alike: which fit only with x and y negated. An image around the origin holds both."""
    shared = ~np.isnan(points + mean)
    own, target = (np.array([normalized(shape) for shape in np.where(shared, one, np.nan)]) for one in (points, mean))
    # The median of the cases' cross-covariances with the mean shape gives their usual orientation.
    covariance = np.median(np.nan_to_num(target).transpose(0, 2, 1) @ np.nan_to_num(own), axis=0)
    expected = target @ nearest_rotation(covariance, allow_reflection=True)
    misfit, turned_misfit = (
        nan_median(np.linalg.norm(own * signs - expected, axis=-1).T) for signs in (1, (-1, -1, 1)[: points.shape[2]])
    )
    return misfit > _CLEARLY_BETTER * np.maximum(
        turned_misfit, np.quantile(np.nan_to_num(misfit), 0.7) + _LEAST_SCATTER
    )


def _swaps(shape: np.ndarray, mean: np.ndarray, scores: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of stray points of which each lies where the other belongs."""
    stray = np.flatnonzero(scores > _OUTLIER / 2)
    distances = np.linalg.norm(shape[stray, None] - mean[None, stray], axis=-1)
    for one in range(len(stray)):
        other = int(distances[one].argmin())
        if one < other and distances[other].argmin() == one:
            as_given, exchanged = (
                distances[one, one] + distances[other, other],
                distances[one, other] + distances[other, one],
            )
            if as_given > _CLEARLY_BETTER * exchanged:
                yield int(stray[one]), int(stray[other])
