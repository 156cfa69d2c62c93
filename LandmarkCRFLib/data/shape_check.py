"""Finding swapped, mirrored and outlying landmarks from their residuals after robust Procrustes alignment."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..geometry.procrustes import align_robustly, median_shape, nan_median, nearest_rotation, normalized
from ..names import some_of

_FEWEST_CASES = 5
_OUTLIER = 6.0  # times the landmark's usual distance from the mean shape
_LEAST_SCATTER = 0.01  # of the shape's size, or among near-identical cases any deviation would be an outlier
_CLEARLY_BETTER = 3.0  # the factor by which a correction must reduce the residuals


def shape_faults(points: np.ndarray, names: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Compare each case's shape with the median shape, whatever its position, orientation and size.

    Args:
        points: (case, landmark, D), NaN where a landmark is not placed. It takes five cases with three points each.
        names: The landmarks' names.

    Yields:
        The case's index, the kind ("ras-lps", "swap" or "outlier") and the message of each fault.
    """
    placed = ~np.isnan(points[..., 0])
    rows = np.flatnonzero((placed.sum(axis=1) > 2) & (np.nan_to_num(points).any(axis=(1, 2))))
    if len(rows) < _FEWEST_CASES:
        return
    points, placed = points[rows], placed[rows]
    mean, aligned = median_shape(points)
    distances = np.linalg.norm(aligned - mean, axis=-1)
    has_enough_cases = placed.sum(axis=0) >= _FEWEST_CASES
    # Few cases can underestimate a landmark's scatter, so it has a floor.
    usual = np.fmax(nan_median(distances), np.fmax(0.8 * nan_median(distances.ravel()), _LEAST_SCATTER))
    scores = np.where(placed & has_enough_cases, np.nan_to_num(distances / usual), 0)
    scores /= 1 + 3 / len(rows)  # the mean of few cases is itself uncertain
    mirrored = np.linalg.norm(align_robustly(points * np.r_[-1, np.ones(points.shape[2] - 1)], mean) - mean, axis=-1)
    typical, typical_mirrored = nan_median(distances.T), nan_median(mirrored.T)
    is_negated = _fits_only_if_negated(points, mean)

    for index, row in enumerate(rows.tolist()):
        if is_negated[index]:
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


def _fits_only_if_negated(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Whether each case has the usual orientation only with x and y negated, as when RAS is read as LPS.

    The image's bounds cannot reveal that if it is centred on the origin.
    """
    shared = ~np.isnan(points + mean)
    own, target = (np.array([normalized(shape) for shape in np.where(shared, one, np.nan)]) for one in (points, mean))
    # The median of the cases' cross-covariances with the mean shape gives their usual orientation.
    covariance = np.median(np.nan_to_num(target).transpose(0, 2, 1) @ np.nan_to_num(own), axis=0)
    expected = target @ nearest_rotation(covariance, allow_reflection=True)
    residual, negated_residual = (
        nan_median(np.linalg.norm(own * signs - expected, axis=-1).T) for signs in (1, (-1, -1, 1)[: points.shape[2]])
    )
    return residual > _CLEARLY_BETTER * np.maximum(
        negated_residual, np.quantile(np.nan_to_num(residual), 0.7) + _LEAST_SCATTER
    )


def _swaps(shape: np.ndarray, mean: np.ndarray, scores: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of displaced points of which each lies at the other's mean position."""
    displaced = np.flatnonzero(scores > _OUTLIER / 2)
    distances = np.linalg.norm(shape[displaced, None] - mean[None, displaced], axis=-1)
    for one in range(len(displaced)):
        other = int(distances[one].argmin())
        if one < other and distances[other].argmin() == one:
            as_given, exchanged = (
                distances[one, one] + distances[other, other],
                distances[one, other] + distances[other, one],
            )
            if as_given > _CLEARLY_BETTER * exchanged:
                yield int(displaced[one]), int(displaced[other])
