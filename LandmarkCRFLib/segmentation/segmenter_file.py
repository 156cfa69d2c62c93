"""Loads a segmenter's file. Importing this module does not import torch."""

from typing import TYPE_CHECKING, NamedTuple

from ..geometry.grids import Unit
from ..io.archive import open_component
from ..io.files import PathLike
from ..model.card import Card
from ..networks.availability import require_torch
from ..ready import segmenter_path
from .migrations import MIGRATIONS
from .plan import SegmenterPlan, TrainingRecord
from .schemas import PatchConfig, SegmenterConfig

if TYPE_CHECKING:
    from .segmenter import Segmenter

FORMAT = SegmenterConfig.FORMAT


def load_segmenter(path: PathLike) -> "Segmenter":
    """Read a segmenter that this or an earlier release has saved. Reading runs no code from the file.

    Args:
        path: The file, or a ready model's name.

    Returns:
        The segmenter.

    Raises:
        TorchMissingError: If PyTorch is not installed.
        InputError: If the file is unreadable, damaged, no segmenter, or of a later release.
    """
    path = segmenter_path(path)
    require_torch("A segmenter")
    with open_component(path, FORMAT, MIGRATIONS) as stored:
        from .segmenter import Segmenter  # imports torch, which a wrong file need not wait for

        return Segmenter.from_component(stored)


class SegmenterSummary(NamedTuple):
    """Those attributes of a `Segmenter` that can be read without PyTorch."""

    names: tuple[str, ...]
    channels: tuple[str, ...]
    unit: Unit
    dimension: int
    plan: SegmenterPlan
    card: Card


def read_summary(path: PathLike) -> SegmenterSummary:
    """Like `load_segmenter`, but it neither builds nor checks the network."""
    with open_component(segmenter_path(path), FORMAT, MIGRATIONS) as stored:
        config, parts = stored.config(SegmenterConfig), stored.parts
        dimension, plan = parts["patch"].config(PatchConfig).dimension, parts["training"].config(TrainingRecord).plan
        return SegmenterSummary(config.names, config.channels, config.unit, dimension, plan, Card.load(parts["card"]))
