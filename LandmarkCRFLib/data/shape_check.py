"""Annotations whose shape differs from the others', however each specimen is turned, shifted or scaled."""

from collections.abc import Iterator, Sequence

import numpy as np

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
    mean, aligned = _mean_shape(points)
    distances = np.linalg.norm(aligned - mean, axis=-1)
    judged = placed.sum(axis=0) >= _FEWEST_CASES
    # Among few cases a landmark can look steadier than it is.
    usual = np.fmax(_median(distances), np.fmax(0.8 * _median(distances.ravel()), _LEAST_SCATTER))
    scores = np.where(placed & judged, np.nan_to_num(distances / usual), 0)
    scores /= 1 + 3 / len(rows)  # the mean of few cases is itself uncertain
    mirrored = np.linalg.norm(_align(points * np.r_[-1, np.ones(points.shape[2] - 1)], mean) - mean, axis=-1)
    typical, typical_mirrored = _median(distances.T), _median(mirrored.T)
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
    own, target = (np.array([_unit_size(shape) for shape in np.where(shared, one, np.nan)]) for one in (points, mean))
    # Each case's linear relation to the mean shape; their median is the usual pose.
    left, _, right = np.linalg.svd(np.median(np.nan_to_num(target).transpose(0, 2, 1) @ np.nan_to_num(own), axis=0))
    expected = target @ left @ right
    misfit, turned_misfit = (
        _median(np.linalg.norm(own * signs - expected, axis=-1).T) for signs in (1, (-1, -1, 1)[: points.shape[2]])
    )
    return misfit > _CLEARLY_BETTER * np.maximum(
        turned_misfit, np.quantile(np.nan_to_num(misfit), 0.7) + _LEAST_SCATTER
    )


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, over the values that exist. NaN where there are none."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    middles = [np.take_along_axis(ordered, place[None], axis=0)[0] for place in ((count - 1) // 2, count // 2)]
    return (middles[0] + middles[1]) / 2


def _mean_shape(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median shape, of size 1, and every case laid over it. It starts from a full and typical case."""
    fullest = np.argsort(np.isnan(points[..., 0]).sum(axis=1), kind="stable")
    starts = [_unit_size(points[row]) for row in fullest[:5]]
    misfits = [
        _median(np.linalg.norm(_align(points[fullest[:20]], start) - start, axis=-1).ravel()) for start in starts
    ]
    mean = starts[int(np.argmin(np.nan_to_num(misfits, nan=np.inf)))]
    for _ in range(3):
        mean = _unit_size(_median(_align(points, mean)))
    return mean, _align(points, mean)


def _unit_size(shape: np.ndarray) -> np.ndarray:
    present = shape[~np.isnan(shape[:, 0])]
    size = np.sqrt(present.var(axis=0).sum()) if len(present) else 0
    return (shape - present.mean(axis=0)) / size if size > 0 else np.full_like(shape, np.nan)


def _align(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Turn, shift and scale each case onto the mean, giving little weight to the points that do not fit."""
    shared = ~np.isnan(points[..., 0] + mean[:, 0])
    source, target = np.nan_to_num(points), np.nan_to_num(mean)
    weights, aligned = shared.astype(float), source
    for _ in range(6):
        weights = (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))[..., None]
        own = source - (weights * source).sum(axis=1, keepdims=True)
        centre = (weights * target).sum(axis=1, keepdims=True)
        left, strengths, right = np.linalg.svd((weights * own).transpose(0, 2, 1) @ (target - centre))
        handedness = np.sign(np.linalg.det(left @ right))
        left[..., -1] *= handedness[:, None]
        strengths[:, -1] *= handedness
        scale = strengths.sum(axis=1) / np.maximum((weights * own**2).sum(axis=(1, 2)), 1e-300)
        aligned = scale[:, None, None] * own @ (left @ right) + centre
        distances = np.linalg.norm(aligned - target, axis=-1)
        tolerance = np.fmax(2 * _median(np.where(shared, distances, np.nan).T), _LEAST_SCATTER)
        weights = shared / (1 + (distances / tolerance[:, None]) ** 2)
    aligned[np.isnan(points[..., 0]) | (shared.sum(axis=1, keepdims=True) < 3)] = np.nan
    return aligned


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
