"""Loads a segmenter's file. Importing this module does not import torch."""

from typing import TYPE_CHECKING

from ..io.archive import open_component
from ..io.files import PathLike
from ..networks.availability import require_torch
from .migrations import MIGRATIONS
from .schemas import SegmenterConfig

if TYPE_CHECKING:
    from .segmenter import Segmenter

FORMAT = SegmenterConfig.FORMAT


def load_segmenter(path: PathLike) -> "Segmenter":
    """Read a segmenter that this or an earlier release has saved. Reading runs no code from the file.

    Args:
        path: The file.

    Returns:
        The segmenter.

    Raises:
        TorchMissingError: If PyTorch is not installed.
        InputError: If the file is unreadable, damaged, no segmenter, or of a later release.
    """
    require_torch("A segmenter")
    with open_component(path, FORMAT, MIGRATIONS) as stored:
        from .segmenter import Segmenter  # imports torch, which a wrong file need not wait for

        return Segmenter.from_component(stored)
