"""Predicts the centre, orientation and scale of each landmark's patch from the landmarks' positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..components import Component
from ..geometry.procrustes import Pose, mean_shape, pose_of
from .orientation import mask_covariance, mean_rotation, principal_axes
from .schemas import PlacementConfig
from .structures import Structure

_MIN_ANISOTROPY = 0.25  # see `mean_rotation`


class Placement(NamedTuple):
    """A patch's pose: its point `p`, measured from its centre, has the frame coordinates `centre + axes @ p`."""

    centre: np.ndarray
    axes: np.ndarray

    def zoomed(self, factors: np.ndarray) -> "Placement":
        """The pose of the patch if it is enlarged by `factors` along its axes."""
        return Placement(self.centre, self.axes * factors)


@dataclass(frozen=True, eq=False)
class PlacementModel:
    """Each structure's mean pose relative to its landmark and that landmark's neighbours."""

    config: PlacementConfig
    mean_shape: np.ndarray  # (landmark, axis): the Procrustes mean of the training landmarks
    rotations: np.ndarray  # (landmark, axis, axis): each structure's orientation in the mean shape
    offsets: np.ndarray  # (landmark, axis): from the landmark to the structure's centroid, along the patch's axes

    def place(self, points: np.ndarray, landmark: int, magnification: float = 1.0) -> Placement:
        """The pose of the patch at row `landmark` of `points` (landmark, axis), which are NaN where not placed.

        `magnification` is how much larger the image shows things than the training images did.
        """
        pose = local_pose(points / magnification, self.mean_shape, landmark, self.config)
        scale = magnification * (pose.scale if self.config.scale_with_landmarks else 1.0)
        axes = pose.rotation @ self.rotations[landmark] * scale
        return Placement(points[landmark] + axes @ self.offsets[landmark], axes)

    def neighbourhood(self, points: np.ndarray, landmark: int) -> np.ndarray:
        """The rows of `landmark` and its nearest placed neighbours."""
        return _placed_by_distance(points, self.mean_shape, landmark)[: self.config.neighbours + 1]

    def misfit(self, points: np.ndarray) -> float:
        """The distance between `points` and the mean shape, both centred, once rotation alone is undone."""
        if (placed := np.isfinite(points[:, 0])).sum() < 2:
            return 0.0
        centred, mean = (some[placed] - some[placed].mean(0) for some in (points, self.mean_shape))
        return float(np.linalg.norm(centred @ pose_of(centred, mean, self.config.collinear).rotation - mean))

    def to_patch(self, structure: Structure, indices: np.ndarray) -> np.ndarray:
        """Voxel `indices` of the image of `structure`, as offsets from its patch's centre along the patch's axes."""
        centre, axes = self.place(structure.points, structure.landmark)
        return (structure.geometry.from_index(indices) - centre) @ np.linalg.inv(axes).T

    def save(self) -> Component:
        """The stored form."""
        arrays = {"mean_shape": self.mean_shape, "rotations": self.rotations, "offsets": self.offsets}
        return Component.of(self.config, arrays)

    @classmethod
    def load(cls, stored: Component, landmarks: int, dimension: int) -> "PlacementModel":
        """Read a model of that many landmarks and axes. Raises ValueError or KeyError if `stored` is none."""
        config, rotations = (
            stored.config(PlacementConfig),
            stored.array("rotations", "f", landmarks, dimension, dimension),
        )
        if not np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(dimension), atol=1e-6):
            raise ValueError("its orientations are no rotations")
        shape, offsets = (stored.array(name, "f", landmarks, dimension) for name in ("mean_shape", "offsets"))
        return cls(config, shape, rotations, offsets)


def local_pose(points: np.ndarray, shape: np.ndarray, landmark: int, config: PlacementConfig) -> Pose:
    """The rotation and scale that map the mean `shape` onto `points`, near one `landmark`.

    It is fitted to the landmark and its nearest placed neighbours. If the residual shows that one is misplaced, it is
    fitted to all placed landmarks, and if that fails too it is the identity.
    """
    placed = _placed_by_distance(points, shape, landmark)
    for group in (placed[: config.neighbours + 1], np.sort(placed)):
        if len(group) < 2:
            break
        pose = pose_of(points[group], shape[group], config.collinear)
        centred, mean = (some[group] - some[group].mean(0) for some in (points, shape))
        fits = np.linalg.norm(centred @ pose.inverse.T - mean) <= config.max_residual * np.linalg.norm(mean)
        if fits and (len(group) > 2 or 1 / config.max_pair_scale < pose.scale < config.max_pair_scale):
            return pose
    return Pose(np.eye(points.shape[1]), 1.0)


def _placed_by_distance(points: np.ndarray, shape: np.ndarray, landmark: int) -> np.ndarray:
    distances = np.linalg.norm(shape - shape[landmark], axis=1)
    placed = np.flatnonzero(np.isfinite(points[:, 0] + distances))
    return placed[np.argsort(distances[placed], kind="stable")]


def fit_placement(structures: Sequence[Structure]) -> PlacementModel:
    """Learn each landmark's patch pose from the principal axes and centroids of its training masks."""
    cases = np.array(list({structure.case: structure.points for structure in structures}.values()))
    # A landmark that shares no case with others has an arbitrary mean position; `local_pose` rejects fits to it.
    shape = np.nan_to_num(mean_shape(cases)[0])
    count, dimension = shape.shape
    unscaled = PlacementConfig(scale_with_landmarks=False)
    poses = [local_pose(structure.points, shape, structure.landmark, unscaled) for structure in structures]
    covariances = [
        pose.rotation.T @ mask_covariance(structure.mask, structure.geometry) @ pose.rotation
        for structure, pose in zip(structures, poses, strict=True)
    ]
    typical_lengths = np.median([principal_axes(covariance).lengths for covariance in covariances], axis=0)
    axes = [principal_axes(covariance, typical_lengths) for covariance in covariances]
    landmarks = np.array([structure.landmark for structure in structures])
    groups = {landmark: np.flatnonzero(landmarks == landmark).tolist() for landmark in np.unique(landmarks).tolist()}

    # Patches scale with the landmarks if that halves the variance of the masks' log size.
    sizes, scales = np.log([one.lengths for one in axes]).mean(1), np.log([pose.scale for pose in poses])
    raw, scaled = (sum(len(rows) * logs[rows].var() for rows in groups.values()) for logs in (sizes, sizes - scales))
    config = PlacementConfig(scale_with_landmarks=bool(scaled < 0.5 * raw))

    model = PlacementModel(config, shape, np.tile(np.eye(dimension), (count, 1, 1)), np.zeros((count, dimension)))
    for landmark, rows in groups.items():
        model.rotations[landmark] = mean_rotation([axes[row] for row in rows], _MIN_ANISOTROPY)
        centroids = [model.to_patch(structures[row], structures[row].mask.indices().mean(0)) for row in rows]
        model.offsets[landmark] = np.median(centroids, axis=0)
    return model
