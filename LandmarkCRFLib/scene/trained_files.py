"""Naming models and segmenters: by the name of a ready model, or by the path of a file."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..io.files import PathLike
from ..ready import READY_MODELS, model_path, segmenter_path


def absolute(path: PathLike) -> str:
    """The absolute path, with `~` expanded. The worker has another working directory than Slicer."""
    return str(Path(path).expanduser().absolute())


class FileKind(NamedTuple):
    """Models or segmenters. A ready model's name stands for one file of each kind."""

    noun: str
    locate: Callable[[PathLike], Path]

    def path(self, file: PathLike) -> str:
        """The absolute path of a ready model's name, or of a path."""
        return absolute(self.locate(file))

    def reference(self, file: PathLike) -> str:
        """What a scene or a setting stores: a ready model's name, which outlasts a move of the extension, or a path."""
        path = self.path(file)
        names = {os.path.realpath(self.locate(name)): name for name in READY_MODELS}
        return names.get(os.path.realpath(path), path)


MODEL, SEGMENTER = FileKind("model", model_path), FileKind("segmenter", segmenter_path)
