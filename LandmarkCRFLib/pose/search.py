"""Estimates a specimen's rotation and scale, where the training cases vary more than augmentation covers.

The pose detector is a coarse `TreeDetector` of a few landmarks. It scores many candidate poses cheaply.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ..appearance.protocol import ModelShape
from ..appearance.trees.detector import TreeDetector
from ..appearance.working_image import WorkingImage
from ..components import Component, Schema
from ..geometry.procrustes import Pose, pose_of
from ..parallel import parallel_map
from .rotations import climbed, planar_rotations, spatial_rotations

MaxRotation = Annotated[float, Meta(ge=0, le=180)]
MaxScaling = Annotated[float, Meta(ge=1, le=8)]


class PoseConfig(Schema, frozen=True):
    """The range and the steps of the search. Angles are in degrees."""

    FORMAT = "pose-search"

    max_rotation: MaxRotation
    max_scaling: MaxScaling  # either way
    landmarks: Annotated[int, Meta(ge=1)]  # that the pose detector knows
    coarsening: Annotated[float, Meta(ge=1)] = 2.0  # of its grid, against the working grid
    scale_step: Annotated[float, Meta(ge=1.01)] = 1.25
    rotation_step_2d: Annotated[float, Meta(ge=0.1)] = 20.0
    rotations_3d: Annotated[int, Meta(ge=1, le=100_000)] = 400  # any rotation lies about 20 degrees from the nearest
    rotation_slack_3d: float = 15.0  # candidates may exceed `max_rotation` by this
    climbing_steps: tuple[float, ...] = (20.0, 15.0)  # beyond the detector's tolerance, where its score falls off
    climbed_poses: Annotated[int, Meta(ge=1)] = 6
    min_logit: float = -6.0  # so that one hidden landmark cannot rule a pose out
    tried_poses: Annotated[int, Meta(ge=1)] = 3  # that go through the localizer and the CRF
    corrections: Annotated[int, Meta(ge=0, le=100)] = 2  # of the best one, by the landmarks found in it
    collinear: float = 0.03  # see `pose_of`


@dataclass(frozen=True)
class PoseSearch:
    """A trained pose detector, and the search that uses it."""

    detector: TreeDetector
    config: PoseConfig

    def scales(self, magnification: float = 1.0) -> list[float]:
        """The rising candidate scales: those around 1, and beyond them those around a picture's `magnification`."""
        half = math.ceil(math.log(self.config.max_scaling) / math.log(self.config.scale_step))
        usual = (self.config.max_scaling ** np.linspace(-1, 1, 2 * half + 1)).tolist()
        magnified = (scale * magnification for scale in usual)
        return sorted([*usual, *(scale for scale in magnified if not usual[0] <= scale <= usual[-1])])

    def rotations(self) -> list[np.ndarray]:
        """The candidate rotations, beginning with the identity."""
        config, dimension = self.config, len(self.detector.config.reach)
        if config.max_rotation == 0:
            return [np.eye(dimension)]
        if dimension == 2:
            return planar_rotations(config.max_rotation, config.rotation_step_2d)
        return spatial_rotations(config.max_rotation + config.rotation_slack_3d, config.rotations_3d)

    def likeliest(self, images: Mapping[float, WorkingImage]) -> list[Pose]:
        """The poses that the detector scores best. `images` holds the scan as preprocessed for each of `scales`."""
        config, rotations = self.config, self.rotations()
        coarse = {scale: image.coarser(config.coarsening) for scale, image in images.items()}

        def score(pose: Pose) -> float:
            logits = self.detector.propose(coarse[pose.scale].transformed(pose.inverse)).logits
            return float(np.nan_to_num(logits, nan=config.min_logit).clip(config.min_logit).sum())

        def best(poses: list[Pose], count: int) -> list[Pose]:
            return [poses[k] for k in np.argsort(-np.array(parallel_map(score, poses)), kind="stable")[:count]]

        def improved(pose: Pose) -> Pose:
            rotation = climbed(pose.rotation, lambda other: score(Pose(other, pose.scale)), config.climbing_steps)
            return Pose(rotation, pose.scale)

        poses = [Pose(rotation, scale) for scale in images for rotation in rotations]
        if len(rotations[0]) == 3 and config.max_rotation > 0:  # the nearest can be further off than a localizer bears
            poses = parallel_map(improved, best(poses, config.climbed_poses))
        return best(poses, config.tried_poses)

    def corrected(self, pose: Pose, found: np.ndarray, mean_shape: np.ndarray, scales: Sequence[float]) -> Pose:
        """`pose`, joined with the pose that the points `found` in it still have against the mean shape.

        Its scale stays within the range of `scales`.
        """
        rest = pose_of(found, mean_shape, self.config.collinear)
        rotation = pose.rotation @ rest.rotation if self.config.max_rotation else pose.rotation
        return Pose(rotation, float(np.clip(pose.scale * rest.scale, scales[0], scales[-1])))

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, parts={"detector": self.detector.save()})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> "PoseSearch":
        """The inverse of `save`. Raises ValueError for content that does not fit `shape`."""
        config = stored.config(PoseConfig)
        return cls(TreeDetector.load(stored.parts["detector"], shape._replace(landmarks=config.landmarks)), config)
