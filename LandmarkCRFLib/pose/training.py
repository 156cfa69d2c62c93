"""Trains the pose detector, on examples whose own pose has been undone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..appearance.augmentation import Augmentation
from ..appearance.examples import Example
from ..appearance.plan import TreePlan
from ..appearance.trees.training import train_detector
from ..appearance.trees.training_views import TrainingViews
from ..progress import Progress, part
from .search import PoseConfig, PoseSearch

JITTERED_COPIES = 3
_LANDMARKS = 6
_MAX_TREES = 60


@dataclass(frozen=True)
class PosePlan:
    """The pose search's part of the plan."""

    max_rotation: float  # degrees
    max_scaling: float
    trees: TreePlan  # the localizer's, of which the detector's is a coarse version
    augmentation: Augmentation  # likewise


def train_pose_search(examples: Sequence[Example], plan: PosePlan, seed: int, progress: Progress) -> PoseSearch:
    """Train one coarse ensemble, on all `examples`, for each of a few landmarks that most of them show."""
    often = np.argsort(-np.sum([np.isfinite(example.points[:, 0]) for example in examples], 0), kind="stable")
    often = np.sort(often[: max(_LANDMARKS, len(often) // 2)])
    chosen = often[np.unique(np.linspace(0, len(often) - 1, _LANDMARKS).round().astype(int))]
    config, fine = PoseConfig(plan.max_rotation, plan.max_scaling, len(chosen)), plan.trees
    coarse = [
        replace(e, image=e.image.coarser(config.coarsening), points=e.points[chosen], known=e.known[chosen], fold=-1)
        for e in examples
    ]
    trees = replace(
        fine,
        spacing=config.coarsening * fine.spacing,
        reach=tuple(max(1, steps // 3) for steps in fine.reach),
        hypotheses=1,
        folds=1,
        trees=min(fine.trees, _MAX_TREES),
        views=2 * fine.views,
    )
    contrast, cropped_share = plan.augmentation.contrast, plan.augmentation.cropped_share / 2
    tolerant = Augmentation(math.radians(16), math.log(1.15), contrast, cropped_share)
    views = TrainingViews(coarse, trees, tolerant, seed + 1, part(progress, 0, 0.2))
    return PoseSearch(train_detector(views, trees, seed + 1, part(progress, 0.2, 1)), config)


def jittered_shapes(shapes: np.ndarray, config: PoseConfig, seed: int) -> np.ndarray:
    """`JITTERED_COPIES` of all aligned `shapes` (case, landmark, axis), each as far off as a candidate pose may be.

    Potentials fitted to the exact shapes would bend the landmarks to a candidate, which could then not be corrected.
    """
    rotation = math.radians(config.rotation_step_2d / 2) * (config.max_rotation > 0)
    scale = math.log(config.scale_step) / 2 * (config.max_scaling > 1)
    jitter, random = Augmentation(rotation, scale, 0, 0), np.random.default_rng([seed, 9])
    return np.array([shape @ jitter.linear_map(shapes.shape[2], random) for shape in [*shapes] * JITTERED_COPIES])
