"""Collecting cases and training, with nodes."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ..data.files import PathLike
from ..errors import InputError
from .base_logic import BaseLogic, ModelInfo, absolute
from .jobs import Job, Request, Steps
from .points import createPoints
from .training_set import addCase
from .volumes import Node, Volumes, channelsOf


class LandmarkCRFTrainingLogic(BaseLogic):
    def createPoints(self, volumes: Volumes, names: Sequence[str]) -> Node:
        """A point list with one unplaced point for each name."""
        return createPoints(channelsOf(volumes), names)

    def addCase(
        self,
        volumes: Volumes,
        points: Node,
        folder: PathLike,
        name: str | None = None,
        *,
        replace: bool = False,
        spacingMm: float | None = None,
    ) -> Path:
        """Save the volume and its points into a data set folder, and return the markups file. Needs no install.

        The name defaults to the volume's. An existing case raises `CaseExists` unless `replace` is set. `spacingMm` is
        the pixel size of a picture, for a data set in millimetres.
        """
        channels = channelsOf(volumes)
        name = channels[0].GetName() if name is None else name
        return addCase(channels, points, Path(absolute(folder)), name, replace, spacingMm)

    def check(self, folder: PathLike, *, split: str | None = None) -> list[str]:
        """What looks wrong in the data set, one line each."""
        return self.worker.run(self._checkSteps(folder, split))

    def startCheck(self, folder: PathLike, *, split: str | None = None) -> Job[list[str]]:
        return self.worker.start(self._checkSteps(folder, split))

    def train(self, folder: PathLike, model: PathLike | None = None, **options: Any) -> ModelInfo:
        """Train on a data set folder. Without `model`, the file gets the folder's name and the next free number.

        The options are `split`, `settings` and `seed`, as on the command line.
        """
        return self.worker.run(self._trainSteps(folder, model, **options))

    def startTrain(self, folder: PathLike, model: PathLike | None = None, **options: Any) -> Job[ModelInfo]:
        return self.worker.start(self._trainSteps(folder, model, **options))

    def _checkSteps(self, folder: PathLike, split: str | None) -> Steps[list[str]]:
        return (yield Request("check", {"folder": absolute(folder), "split": split}))

    def _trainSteps(
        self,
        folder: PathLike,
        model: PathLike | None,
        split: str | None = None,
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> Steps[ModelInfo]:
        folder = Path(absolute(folder))
        path = Path(absolute(model)) if model else _nextModelPath(folder)
        _requireWritable(path)
        options = {"split": split, "settings": dict(settings or {}), "seed": seed}
        return ModelInfo(**(yield Request("train", {"folder": str(folder), "model": str(path), **options})))


def _nextModelPath(folder: Path) -> Path:
    """Earlier models stay, so that results made with them can still be corrected."""
    return next(path for number in count(1) if not (path := folder / f"{folder.name}-{number}.lcrf").exists())


def _requireWritable(path: Path) -> None:
    """Found out now, and not after minutes of training."""
    if path.suffix != ".lcrf" or path.is_dir():
        raise InputError(f"{path}: a model is a file whose name ends in .lcrf")
    try:
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{path.parent}: the model cannot be saved here: {error.strerror}") from error
