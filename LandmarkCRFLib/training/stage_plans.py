"""Hands each stage of training its own part of the plan."""

import math
from typing import NamedTuple

from ..appearance.augmentation import Augmentation
from ..appearance.plan import LocalizerPlan, TreePlan
from ..appearance.precision.stage import PrecisionConfig
from ..appearance.precision.training import PrecisionPlan
from ..appearance.working_image import Preprocessing
from ..crf.field import FieldConfig
from ..crf.inference.decoder import DecoderConfig
from ..crf.inference.refinement import Refinement
from ..planning.plan import Plan
from ..pose.training import PosePlan
from .crf import CrfPlan
from .examples import ExamplePlan


class StagePlans(NamedTuple):
    """The parts, in the order of the stages."""

    examples: ExamplePlan
    pose: PosePlan | None
    localizer: LocalizerPlan
    precision: PrecisionPlan
    crf: CrfPlan


def split_plan(plan: Plan) -> StagePlans:
    """The settings of `plan`, sorted by stage and in the form that each takes."""
    augmentation = Augmentation(math.radians(plan.rotation), math.log(plan.scaling), plan.contrast, plan.cropped_share)
    trees = TreePlan(
        plan.spacing, plan.reach, plan.hypotheses, plan.folds, plan.trees, plan.depth, plan.views, plan.samples
    )
    return StagePlans(
        ExamplePlan(
            preprocessing=Preprocessing((plan.spacing, *plan.precision_spacings)),
            folds=plan.folds,
            undo_rotation=plan.search_rotation > 0,
            undo_scale=plan.search_scaling > 1,
            align_axially=plan.search_rotation == 180,  # any rotation around an axis is then within the search
            mirroring=plan.mirroring,
        ),
        PosePlan(plan.search_rotation, plan.search_scaling, trees, augmentation) if plan.searches_pose else None,
        LocalizerPlan(
            spacing=plan.spacing,
            radius=plan.radius,
            hypotheses=plan.hypotheses,
            held_out_views=plan.lessons,
            augmentation=augmentation,
            trees=trees,
            classifier_steps=plan.judge_steps,
            network=plan.network,
            has_latent_scale=len(plan.scales) > 1,
            searches_pose=plan.searches_pose,
            effort=plan.effort,
        ),
        PrecisionPlan(
            config=PrecisionConfig(plan.precision_spacings, plan.precision_reach, plan.precision_window),
            augmentation=augmentation,
            folds=plan.folds,
            trees=plan.precision_trees,
            depth=plan.precision_depth,
            patches=plan.precision_patches,
            samples=plan.precision_samples,
        ),
        CrfPlan(
            field=FieldConfig(plan.tail),
            decoder=DecoderConfig(plan.scales, plan.node_limit, distinct_distance=1.5 * plan.radius),
            refinement=Refinement(plan.refinement, margin=plan.radius / 2),
            radius=plan.radius,
            min_spread=0.7 * plan.spacing,
            folds=plan.folds,
            topology=plan.topology,
            neighbours=plan.neighbours,
            edges=plan.edges,
            potentials=plan.potentials,
            steps=plan.learning_steps,
            rivals=plan.rivals,
            search=plan.search,
            margin=plan.margin,
            learning_rate=plan.learning_rate,
            regularization=plan.regularization,
            regularization_weight=plan.regularization_weight,
        ),
    )
