"""A data set's fingerprint: what its annotations and headers say. No pixel is read."""

from dataclasses import dataclass

import numpy as np

from ..data.dataset import Dataset
from ..errors import InputError
from ..geometry.procrustes import Pose, mean_shape


@dataclass(frozen=True)
class Fingerprint:
    """Positions and lengths are in the frame that a model of the data set works in."""

    points: np.ndarray  # (case, landmark, axis), NaN unless placed
    known: np.ndarray  # (case, landmark), False where not annotated
    boxes: np.ndarray  # (case, axis, edge): the edges of each image
    voxels: np.ndarray  # (case, axis): the voxel's edge lengths
    mean: np.ndarray  # (landmark, axis): the Procrustes mean shape
    poses: list[Pose]  # of each case against that

    @classmethod
    def of(cls, dataset: Dataset) -> "Fingerprint":
        """Measure `dataset`. Raises InputError if it places no landmark."""
        geometries = [dataset.geometry(case) for case in dataset.cases]
        annotations = [dataset.annotation(*pair) for pair in zip(dataset.cases, geometries, strict=True)]
        points = np.array([annotation.points for annotation in annotations])
        if not np.isfinite(points).any():
            raise InputError(f"{dataset.folder}: no landmark is placed in any training case")
        return cls(
            points,
            np.array([annotation.known for annotation in annotations]),
            np.array([geometry.affine[:-1, :-1] * geometry.size for geometry in geometries]),
            np.array([geometry.spacing for geometry in geometries]),
            *mean_shape(points),
        )

    def undone_poses(self, rotate: bool, rescale: bool) -> list[Pose]:
        """The part of each case's pose that is undone before training: its rotation, its scale, both or neither."""
        identity = np.eye(self.points.shape[-1])
        return [Pose(pose.rotation if rotate else identity, pose.scale if rescale else 1.0) for pose in self.poses]

    def pose_spread(self, least_size: float) -> tuple[float, float, float]:
        """The degrees and the size ratio that 95 % of the cases stay within, and the standard deviation of log size.

        Landmarks that lie within `least_size` of each other measure noise, not pose.
        """
        sizes = [
            np.ptp(self.mean[np.isfinite(points[:, 0])], axis=0).max() if np.isfinite(points).any() else 0
            for points in self.points
        ]
        poses = [pose for pose, size in zip(self.poses, sizes, strict=True) if size > max(least_size, max(sizes) / 3)]
        if len(poses) < 2:
            return 0.0, 1.0, 0.0
        logs = np.log([pose.scale for pose in poses])
        angle = np.degrees(np.percentile([pose.angle for pose in poses], 95))
        return float(angle), float(np.exp(np.percentile(np.abs(logs), 95))), float(logs.std())
