"""Finds how a specimen is turned and scaled, where the training cases vary more than augmentation covers.

A coarse, tolerant detector of a few landmarks, the scout, rates many poses cheaply.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..appearance.augmentation import Augmentation
from ..appearance.protocol import Example
from ..appearance.training_views import TrainingViews
from ..appearance.tree_detector import DetectorPlan, TreeDetector
from ..appearance.tree_training import grow_trees
from ..appearance.working_image import WorkingImage
from ..geometry.procrustes import Pose
from ..parallel import parallel_map
from ..planning.plan import Plan
from ..progress import Progress, part

_COARSER = 2.0
SCOUTED_LANDMARKS = 6
POSED_COPIES = 3
_SCALE_STEP = 1.25
_FLAT_STEP = 20.0  # degrees between the turns tried in 2D
_SOLID_TURNS = 400  # leaves any rotation in 3D about 20 degrees from the nearest, and at most 30
_CENTRING_STEPS = (20.0, 15.0)  # degrees; beyond the scout's tolerance, where its rating falls off


def searches_poses(plan: Plan) -> bool:
    return plan.search_rotation > 0 or plan.search_scaling > 1


def scout_plan(plan: Plan) -> DetectorPlan:
    reach = tuple(max(1, steps // 3) for steps in plan.reach)
    return DetectorPlan(
        _COARSER * plan.spacing, reach, 1, 1, min(plan.trees, 60), plan.depth, 2 * plan.views, plan.samples, 0
    )


def train_scout(examples: Sequence[Example], plan: Plan, seed: int, progress: Progress) -> TreeDetector:
    often = np.argsort(-np.sum([np.isfinite(example.points[:, 0]) for example in examples], 0), kind="stable")
    often = np.sort(often[: max(SCOUTED_LANDMARKS, len(often) // 2)])
    chosen = often[np.unique(np.linspace(0, len(often) - 1, SCOUTED_LANDMARKS).round().astype(int))]
    coarse = [
        replace(
            example,
            image=example.image.coarser(_COARSER),
            points=example.points[chosen],
            known=example.known[chosen],
            fold=-1,
        )
        for example in examples
    ]
    tolerant = Augmentation(math.radians(16), math.log(1.15), plan.contrast, plan.cropped_share / 2)
    views = TrainingViews(coarse, scout_plan(plan), tolerant, seed + 1, part(progress, 0, 0.2))
    return grow_trees(views, scout_plan(plan), seed + 1, part(progress, 0.2, 1))


def roughly_posed(shapes: np.ndarray, plan: Plan, seed: int) -> np.ndarray:
    """Copies of aligned shapes, each as far off as a candidate pose is. A graph fitted to the exact ones would bend
    the landmarks to the candidate, and so hide the way to the true pose."""
    turn, scale = math.radians(_FLAT_STEP / 2) * (plan.search_rotation > 0), math.log(_SCALE_STEP) / 2
    slack, random = Augmentation(turn, scale * (plan.search_scaling > 1), 0, 0), np.random.default_rng([seed, 9])
    return np.array([shape @ slack.linear_map(shapes.shape[2], random) for shape in [*shapes] * POSED_COPIES])


def candidate_scales(plan: Plan) -> np.ndarray:
    half = math.ceil(math.log(plan.search_scaling) / math.log(_SCALE_STEP))
    return plan.search_scaling ** np.linspace(-1, 1, 2 * half + 1)


def candidate_turns(limit: float, dimension: int) -> list[np.ndarray]:
    """Evenly spread rotations of up to about `limit` degrees, beginning with none."""
    if limit == 0:
        return [np.eye(dimension)]
    if dimension == 2:
        half = math.ceil(limit / _FLAT_STEP)
        angles = sorted(np.radians(np.linspace(-limit, limit, 2 * half + 1)), key=abs)[: 2 * half + (limit < 180)]
        return [np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) for angle in angles]
    from scipy.spatial.transform import Rotation

    # A super-Fibonacci spiral of unit quaternions (Alexa, CVPR 2022).
    steps = np.arange(_SOLID_TURNS) + 0.5
    inner, outer = np.sqrt(steps / _SOLID_TURNS), np.sqrt(1 - steps / _SOLID_TURNS)
    alpha, beta = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    turns = Rotation.from_quat(
        np.column_stack([inner * np.sin(alpha), inner * np.cos(alpha), outer * np.sin(beta), outer * np.cos(beta)])
    )
    return [np.eye(3), *turns.as_matrix()[np.degrees(turns.magnitude()) < limit + 15]]


def likeliest_poses(scout: TreeDetector, images: dict[float, WorkingImage], plan: Plan, count: int) -> list[Pose]:
    """`images` holds the scan prepared for each candidate scale."""
    coarse = {scale: image.coarser(_COARSER) for scale, image in images.items()}
    poses = [Pose(turn, scale) for scale in images for turn in candidate_turns(plan.search_rotation, len(plan.reach))]

    def rating(pose: Pose) -> float:
        logits = scout.propose(coarse[pose.scale].mapped(pose.inverse)).logits
        return float(np.nan_to_num(logits, nan=-6).clip(-6).sum())

    def best(some: list[Pose], most: int) -> list[Pose]:
        return [some[k] for k in np.argsort(-np.array(parallel_map(rating, some)), kind="stable")[:most]]

    if len(plan.reach) == 2 or plan.search_rotation == 0:
        return best(poses, count)
    # The nearest candidate can be further off than the full detector tolerates.
    return best(parallel_map(lambda pose: centred(pose, rating), best(poses, 2 * count)), count)


def centred(pose: Pose, rating: Callable[[Pose], float]) -> Pose:
    """Turns a pose in 3D towards the top of a parabola through its ratings, around one axis after the other."""
    from scipy.spatial.transform import Rotation

    def turned(degrees: np.ndarray) -> Pose:
        return Pose(pose.rotation @ Rotation.from_rotvec(degrees, degrees=True).as_matrix(), pose.scale)

    for step in np.concatenate([degrees * np.eye(3) for degrees in _CENTRING_STEPS]):
        before, here, after = rating(turned(-step)), rating(pose), rating(turned(step))
        # With this floor on the curvature, a slope leads one whole step uphill.
        curvature = max(2 * here - before - after, abs(after - before) / 2, 1e-9)
        pose = turned(step * (after - before) / (2 * curvature))
    return pose
