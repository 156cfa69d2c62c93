"""Procrustes analysis of landmark shapes with missing points.

Models use the least-squares form (`mean_shape`, `pose_of`), and stored ones depend on its exact results. The data set
check uses the robust form (`median_shape`, `align_robustly`), which wrong annotations do not bias.
"""

from typing import NamedTuple

import numpy as np

_COLLINEAR = 0.03  # the ratio of the two largest singular values below which points count as lying on a line
_LEAST_TOLERANCE = 0.01  # of the robust weights, for a target of size 1


class Pose(NamedTuple):
    """A similarity transform without its translation: a case's points are about `scale * rotation @ mean + shift`."""

    rotation: np.ndarray
    scale: float

    @property
    def angle(self) -> float:
        """The magnitude of the rotation, in radians."""
        return float(np.arccos(np.clip((np.trace(self.rotation) - len(self.rotation) + 2) / 2, -1, 1)))

    @property
    def inverse(self) -> np.ndarray:
        """The matrix that maps the case's orientation and size to those of the mean shape."""
        return self.rotation.T / self.scale

    def apply(self, points: np.ndarray) -> np.ndarray:
        """`points` (..., axis) of the mean shape's orientation and size, in those of the case."""
        return points @ (self.scale * self.rotation).T


def typical_distances(shapes: np.ndarray) -> np.ndarray:
    """The median distance between each pair of landmarks.

    Args:
        shapes: (case, landmark, axis), NaN where a landmark is not placed.

    Returns:
        A (landmark, landmark) matrix, with inf for a pair that no case shows. Of two middle values it takes the larger.
    """
    rows = []
    for landmark in range(shapes.shape[1]):
        distances = np.sort(np.linalg.norm(shapes - shapes[:, landmark, None], axis=-1), axis=0)  # NaN sorts last
        rows.append(distances[np.isfinite(distances).sum(0) // 2, np.arange(shapes.shape[1])])
    return np.nan_to_num(rows, nan=np.inf)


def pose_of(points: np.ndarray, mean: np.ndarray, collinear: float = _COLLINEAR) -> Pose:
    """Fit the pose that maps a mean shape to one case, over the landmarks that both have.

    Args:
        points: The case's (landmark, axis) coordinates, NaN where a landmark is not placed.
        mean: The mean shape, in the same form.
        collinear: In 3D, the ratio of the two largest singular values below which the points count as a line.

    Returns:
        The least-squares rotation (Kabsch) and the ratio of centroid sizes. The identity if the two share fewer than
        two distinct points.
    """
    shared, dimension = np.isfinite(points[:, 0] + mean[:, 0]), points.shape[1]
    if shared.sum() < 2:
        return Pose(np.eye(dimension), 1.0)
    one, other = (some[shared] - some[shared].mean(0) for some in (points, mean))
    if not one.any() or not other.any():
        return Pose(np.eye(dimension), 1.0)
    left, singular_values, right = _signed_svd(one.T @ other)
    if dimension == 3 and singular_values[1] < collinear * singular_values[0]:
        # Nearly collinear points leave the rotation about their line undetermined, so take the smallest rotation.
        left, _, right = _signed_svd(np.outer(left[:, 0], right[0]) + 1e-3 * np.eye(3))
    return Pose(left @ right, float(np.linalg.norm(one) / np.linalg.norm(other)))


def linked_groups(placed: np.ndarray) -> np.ndarray:
    """Number each landmark's connected component, where a case of `placed` (case, landmark) joins all that it shows."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(placed.T @ placed)[1]


def mean_shape(shapes: np.ndarray) -> tuple[np.ndarray, list[Pose]]:
    """Generalized Procrustes analysis by least squares.

    Args:
        shapes: (case, landmark, axis), NaN where a landmark is not placed.

    Returns:
        The centred mean shape, in the cases' mean orientation and median size, and each case's pose relative to it. A
        landmark that no case shows is NaN. Each of the `linked_groups` takes the orientation and size of its own cases.
    """
    placed = np.isfinite(shapes[..., 0])
    mean = shapes[placed.sum(1).argmax()].copy()
    for _ in range(6):
        superimposed = np.full_like(shapes, np.nan)
        for case, points in enumerate(shapes):
            shared = placed[case] & np.isfinite(mean[:, 0])
            if placed[case].any():
                aligned = points @ pose_of(points, mean).inverse.T
                superimposed[case] = aligned + ((mean - aligned)[shared].mean(0) if shared.any() else 0)
        mean = np.nansum(superimposed, 0) / np.where(placed.any(0), placed.sum(0), np.nan)[:, None]
    groups = linked_groups(placed)
    shown = np.unique(groups[placed.any(0)])
    for members in groups == shown[:, None]:
        if poses := [pose_of(points, mean) for points in shapes[placed[:, members].sum(1) >= 2]]:
            mean_rotation = nearest_rotation(np.asarray(sum(pose.rotation for pose in poses)))
            centre = mean[members].mean(0) if len(shown) > 1 else 0  # so that the groups keep their places
            scale = np.median([pose.scale for pose in poses])
            mean[members] = scale * (mean[members] - centre) @ mean_rotation.T + centre
    mean -= np.nanmean(mean, 0)
    return mean, [pose_of(points, mean) for points in shapes]


def median_shape(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Generalized Procrustes analysis that tolerates wrong annotations.

    Args:
        shapes: (case, landmark, axis), NaN where a landmark is not placed.

    Returns:
        The coordinate-wise median shape, `normalized`, and every case aligned to it by `align_robustly`.
    """
    # Start from the one among the most complete cases that the others fit best.
    fullest = np.argsort(np.isnan(shapes[..., 0]).sum(axis=1), kind="stable")
    starts = [normalized(shapes[row]) for row in fullest[:5]]
    residuals = [
        nan_median(np.linalg.norm(align_robustly(shapes[fullest[:20]], start) - start, axis=-1).ravel())
        for start in starts
    ]
    median = starts[int(np.argmin(np.nan_to_num(residuals, nan=np.inf)))]
    for _ in range(3):
        median = normalized(nan_median(align_robustly(shapes, median)))
    return median, align_robustly(shapes, median)


def align_robustly(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Align each shape to a target by a similarity transform, with iteratively reweighted least squares (Cauchy).

    Args:
        shapes: (case, landmark, axis), NaN where a landmark is not placed.
        target: (landmark, axis), of size 1, as `normalized` gives it.

    Returns:
        The aligned shapes. A case that shares fewer than three landmarks with the target is NaN.
    """
    shared = ~np.isnan(shapes[..., 0] + target[:, 0])
    source, target = np.nan_to_num(shapes), np.nan_to_num(target)
    weights, aligned = shared.astype(float), source
    for _ in range(6):
        aligned = align_weighted(source, target, weights)
        distances = np.linalg.norm(aligned - target, axis=-1)
        tolerance = np.fmax(2 * nan_median(np.where(shared, distances, np.nan).T), _LEAST_TOLERANCE)
        weights = shared / (1 + (distances / tolerance[:, None]) ** 2)
    aligned[np.isnan(shapes[..., 0]) | (shared.sum(axis=1, keepdims=True) < 3)] = np.nan
    return aligned


def align_weighted(shapes: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Align each of the finite `shapes` to `target` by the similarity transform of least squares (Umeyama).

    `shapes` and the result are (case, landmark, axis), `target` is (landmark, axis) and `weights` (case, landmark).
    """
    weights = (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300))[..., None]
    centred = shapes - (weights * shapes).sum(axis=1, keepdims=True)
    centre = (weights * target).sum(axis=1, keepdims=True)
    left, singular_values, right = _signed_svd((weights * centred).transpose(0, 2, 1) @ (target - centre))
    scale = singular_values.sum(axis=1) / np.maximum((weights * centred**2).sum(axis=(1, 2)), 1e-300)
    return scale[:, None, None] * centred @ (left @ right) + centre


def planar_rotation(angle: float) -> np.ndarray:
    """The 2 x 2 matrix that turns the first axis towards the second by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def nearest_rotation(matrix: np.ndarray, allow_reflection: bool = False) -> np.ndarray:
    """The rotation nearest to a square `matrix`, or with `allow_reflection` the nearest orthogonal matrix."""
    left, _, right = np.linalg.svd(matrix) if allow_reflection else _signed_svd(matrix)
    return left @ right


def normalized(shape: np.ndarray) -> np.ndarray:
    """A (landmark, axis) shape centred and scaled to a root-mean-square radius of 1. NaN if it has no extent."""
    present = shape[~np.isnan(shape[:, 0])]
    size = np.sqrt(present.var(axis=0).sum()) if len(present) else 0
    return (shape - present.mean(axis=0)) / size if size > 0 else np.full_like(shape, np.nan)


def nan_median(values: np.ndarray) -> np.ndarray:
    """`np.nanmedian` along the first axis, without its warning where all values are NaN."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    middles = [np.take_along_axis(ordered, place[None], axis=0)[0] for place in ((count - 1) // 2, count // 2)]
    return (middles[0] + middles[1]) / 2


def _signed_svd(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The SVD of one matrix or a stack, with the last singular value signed so that `left @ right` is a rotation."""
    left, singular_values, right = np.linalg.svd(matrices)
    handedness = np.sign(np.linalg.det(left @ right))
    left[..., -1] *= handedness[..., None]
    singular_values[..., -1] *= handedness
    return left, singular_values, right
