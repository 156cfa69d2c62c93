"""The mean shape of annotated cases, and how each case is turned and scaled against it."""

from typing import NamedTuple

import numpy as np


class Pose(NamedTuple):
    """A case's points are about `scale * rotation @ mean`, plus a shift."""

    rotation: np.ndarray
    scale: float

    @property
    def angle(self) -> float:
        return float(np.arccos(np.clip((np.trace(self.rotation) - len(self.rotation) + 2) / 2, -1, 1)))

    @property
    def inverse(self) -> np.ndarray:
        return self.rotation.T / self.scale


def typical_distances(shapes: np.ndarray) -> np.ndarray:
    """The median distance of each two landmarks in `shapes` (case, landmark, axis); inf if no case shows both."""
    rows = []
    for landmark in range(shapes.shape[1]):
        distances = np.sort(np.linalg.norm(shapes - shapes[:, landmark, None], axis=-1), axis=0)  # NaN sorts last
        rows.append(distances[np.isfinite(distances).sum(0) // 2, np.arange(shapes.shape[1])])
    return np.nan_to_num(rows, nan=np.inf)


def pose_of(points: np.ndarray, mean: np.ndarray) -> Pose:
    """The least-squares rotation (Kabsch) and the ratio of sizes, over the landmarks that both have."""
    shared, dimension = np.isfinite(points[:, 0] + mean[:, 0]), points.shape[1]
    if shared.sum() < 2:
        return Pose(np.eye(dimension), 1.0)
    one, other = (some[shared] - some[shared].mean(0) for some in (points, mean))
    if not one.any() or not other.any():
        return Pose(np.eye(dimension), 1.0)
    left, sizes, right = np.linalg.svd(one.T @ other)
    if dimension == 3 and sizes[1] < 0.03 * sizes[0]:
        # Points nearly on a line say nothing about a roll around it, so take the smallest turn.
        left, _, right = np.linalg.svd(np.outer(left[:, 0], right[0]) + 1e-3 * np.eye(3))
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return Pose(left @ right, float(np.linalg.norm(one) / np.linalg.norm(other)))


def mean_shape(shapes: np.ndarray) -> tuple[np.ndarray, list[Pose]]:
    """Generalized Procrustes analysis with gaps, in the cases' mean orientation and median size.

    A landmark that no case shows is NaN.
    """
    placed = np.isfinite(shapes[..., 0])
    mean = shapes[placed.sum(1).argmax()].copy()
    for _ in range(6):
        moved = np.full_like(shapes, np.nan)
        for case, points in enumerate(shapes):
            shared = placed[case] & np.isfinite(mean[:, 0])
            if placed[case].any():
                aligned = points @ pose_of(points, mean).inverse.T
                moved[case] = aligned + ((mean - aligned)[shared].mean(0) if shared.any() else 0)
        mean = np.nansum(moved, 0) / np.where(placed.any(0), placed.sum(0), np.nan)[:, None]
    poses = [pose_of(points, mean) for points in shapes[placed.sum(1) >= 2]]
    if poses:
        left, _, right = np.linalg.svd(sum(pose.rotation for pose in poses))
        left[:, -1] *= np.sign(np.linalg.det(left @ right))
        mean = np.median([pose.scale for pose in poses]) * mean @ (left @ right).T
    mean -= np.nanmean(mean, 0)
    return mean, [pose_of(points, mean) for points in shapes]
