"""Trains and reads the localizers that have a network. Importing this imports torch."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..appearance.judged_trees import JudgedTrees
from ..appearance.neural.batches import Sampler
from ..appearance.neural.combined import NETWORK_GROUP, CombinedDetector, stand_ins
from ..appearance.neural.design import Design
from ..appearance.neural.detector import NetworkDetector
from ..appearance.neural.joint_loss import JointObjective
from ..appearance.neural.training import HeatmapObjective, train_network, try_unseen
from ..appearance.protocol import Appearance, Example, HeldOut, Hypotheses
from ..appearance.tree_training import train_judged_trees
from ..appearance.view import View
from ..crf.field import Terms
from ..io.archive import Archive
from ..networks import fitting
from ..networks.checkpoint import checkpointing
from ..networks.fitting import Budget
from ..parallel import thread_count
from ..planning.network_plan import NetworkPlan
from ..planning.plan import Plan
from ..planning.stages import augmentation_of, detector_plan
from ..pose.search import searches_poses
from ..progress import Progress, part

_TRYING_SHARE = 0.04  # of the budget goes to the held-out hypotheses
_LEAST_SHARE = 0.3  # of the budget goes to the network, even if the other stages then overrun it


def design_of(plan: Plan, network: NetworkPlan, count: int, channels: int) -> Design:
    # The pose search prepares only the coarsest level, which is sharp enough for 0.7 of the spacing or less.
    finer = network.spacing / network.downsampling < 0.7 * plan.spacing and not searches_poses(plan)
    return Design(
        "cpm" if plan.localizer == "cpm" else "joint" if plan.localizer == "joint" else "unet",
        count, channels, network.spacing, network.downsampling, int(finer), network.patch, network.widths,
        network.stages, plan.hypotheses,
    )  # fmt: skip


def train_with_network(
    examples: Sequence[Example], plan: Plan, network: NetworkPlan, seed: int, progress: Progress, path: Path | None
) -> tuple[Appearance, list[HeldOut], list[HeldOut], tuple[Terms, ...]]:
    start, augmentation, count = fitting.clock(), augmentation_of(plan), len(examples[0].points)
    design = design_of(plan, network, count, len(examples[0].image.levels[0].pixels))
    with checkpointing(path, (plan, seed), _identifying(examples)) as checkpoint:
        trees, by_trees, first = None, list[HeldOut](), 0.0
        if plan.localizer == "trees+unet":
            first = 0.15
            trees, by_trees = train_judged_trees(
                examples, detector_plan(plan), augmentation, seed, part(progress, 0, first)
            )
        joint = plan.localizer == "joint"
        objective = JointObjective(examples, design.spacing, plan.radius, len(plan.scales) > 1) if joint else None
        left = (1 - _TRYING_SHARE) * network.seconds - (fitting.clock() - start) - _other_stages_seconds(plan, count)
        final, early, unseen = train_network(
            examples,
            Sampler(design, augmentation, network.elastic, network.batch),
            objective or HeatmapObjective(),
            Budget(max(left, _LEAST_SHARE * network.seconds), network.steps),
            network.learning_rate,
            seed,
            part(progress, first, 1 - _TRYING_SHARE),
            checkpoint,
        )

        def search(example: Example, view: View) -> Hypotheses:
            if trees is None:
                return early.search(example.image, view, plan.spacing)
            return CombinedDetector(trees, early).search(example.image, view, example.fold)

        seconds = math.inf if network.steps else _TRYING_SHARE * network.seconds
        trying = part(progress, 1 - _TRYING_SHARE, 1)
        held_out = try_unseen(search, unseen, augmentation, plan.spacing, plan.lessons, seconds, seed, trying)
    appearance = final if trees is None else CombinedDetector(trees, final)
    return appearance, held_out, stand_ins(by_trees, unseen), objective.terms() if objective else ()


def read_with_network(archive: Archive, plan: Plan, network: NetworkPlan, count: int, channels: int) -> Appearance:
    network.check(len(plan.reach), plan.spacing)
    design = design_of(plan, network, count, channels)
    if plan.localizer != "trees+unet":
        return NetworkDetector.read(archive, "appearance", design)
    return CombinedDetector(
        JudgedTrees.read(archive, "appearance", detector_plan(plan), count, channels),
        NetworkDetector.read(archive, f"appearance/{NETWORK_GROUP}", design),
    )


def _other_stages_seconds(plan: Plan, count: int) -> float:
    """A generous guess at what reading, the precision stage, the CRF and the calibration take."""
    core_seconds = (12 + 0.6 * count + 20 * searches_poses(plan)) * max(plan.effort, plan.effort**0.5)
    return core_seconds / min(thread_count(), 2) ** 0.7


def _identifying(examples: Sequence[Example]) -> Iterator[np.ndarray]:
    for example in examples:
        yield from (example.image.levels[0].pixels, example.points, example.known, np.array(example.patient))
