"""Hands each stage its part of the plan."""

import math

from ..appearance.augmentation import Augmentation
from ..appearance.precision import PrecisionPlan
from ..appearance.tree_detector import DetectorPlan
from .plan import Plan


def augmentation_of(plan: Plan) -> Augmentation:
    return Augmentation(math.radians(plan.rotation), math.log(plan.scaling), plan.contrast, plan.cropped_share)


def detector_plan(plan: Plan) -> DetectorPlan:
    return DetectorPlan(
        plan.spacing,
        plan.reach,
        plan.hypotheses,
        plan.folds,
        plan.trees,
        plan.depth,
        plan.views,
        plan.samples,
        plan.lessons,
        plan.judge_steps,
    )


def precision_plan(plan: Plan) -> PrecisionPlan:
    return PrecisionPlan(
        plan.precision_spacings,
        plan.precision_reach,
        plan.precision_window,
        plan.folds,
        plan.precision_trees,
        plan.precision_depth,
        plan.precision_patches,
        plan.precision_samples,
    )
