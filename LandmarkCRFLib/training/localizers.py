"""The appearance models that a plan can name: how each is trained, and read from a model file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..appearance.judged_trees import JudgedTrees
from ..appearance.protocol import Appearance, Example, HeldOut
from ..appearance.tree_training import train_judged_trees
from ..crf.field import Terms
from ..io.archive import Archive
from ..networks.availability import require_torch
from ..planning.plan import Plan
from ..planning.stages import augmentation_of, detector_plan
from ..progress import Progress


class TrainedAppearance(NamedTuple):
    appearance: Appearance
    held_out: list[HeldOut]
    stand_ins: list[HeldOut]  # further lessons for the graph, from a part of the model
    terms: tuple[Terms, ...]  # spatial potentials that were learned along with it


def train_appearance(
    examples: Sequence[Example], plan: Plan, seed: int, progress: Progress, checkpoint: Path | None
) -> TrainedAppearance:
    if plan.network is None:
        detector, held_out = train_judged_trees(examples, detector_plan(plan), augmentation_of(plan), seed, progress)
        return TrainedAppearance(detector, held_out, [], ())
    from .network_training import train_with_network

    return TrainedAppearance(*train_with_network(examples, plan, plan.network, seed, progress, checkpoint))


def read_appearance(archive: Archive, plan: Plan, count: int, channels: int) -> Appearance:
    if (plan.network is None) != (plan.localizer == "trees"):
        raise ValueError("its plan's localizer and network do not agree")
    if plan.network is None:
        return JudgedTrees.read(archive, "appearance", detector_plan(plan), count, channels)
    require_torch(f"a model with the localizer {plan.localizer!r}")
    from .network_training import read_with_network

    return read_with_network(archive, plan, plan.network, count, channels)
