"""The appearance models that a plan can name: how each is trained, and read from a model file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..appearance.protocol import Appearance, Example, HeldOut
from ..appearance.tree_detector import TreeDetector
from ..appearance.tree_training import train_detector
from ..crf.field import Terms
from ..data.archive import Archive
from ..progress import Progress
from .plan import Plan
from .stages import augmentation_of, detector_plan


class TrainedAppearance(NamedTuple):
    appearance: Appearance
    held_out: list[HeldOut]
    terms: tuple[Terms, ...] = ()  # spatial potentials that were learned along with it


def train_appearance(
    examples: Sequence[Example], plan: Plan, seed: int, progress: Progress, checkpoint: Path | None
) -> TrainedAppearance:
    return TrainedAppearance(*train_detector(examples, detector_plan(plan), augmentation_of(plan), seed, progress))


def read_appearance(archive: Archive, plan: Plan, count: int, channels: int) -> Appearance:
    return TreeDetector.read(archive, "appearance", detector_plan(plan), count, channels)
