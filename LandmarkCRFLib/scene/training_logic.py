"""Collecting cases and training, with nodes."""

import logging
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

from ..errors import InputError
from ..io.files import PathLike
from .base_logic import BaseLogic, ModelInfo, absolute
from .jobs import Job, Request, Steps
from .points import createPoints
from .training_set import addCase
from .volumes import Node, Volumes, channelsOf

LOCALIZERS = ("trees", "trees+unet", "unet", "cpm", "joint")  # the plan's own list needs the worker's packages


class LandmarkCRFTrainingLogic(BaseLogic):
    def createPoints(self, volumes: Volumes, names: Sequence[str]) -> Node:
        """A point list with one unplaced point for each name."""
        return createPoints(channelsOf(volumes), names)

    def addCase(
        self,
        volumes: Volumes,
        points: Node | None,
        folder: PathLike,
        name: str | None = None,
        *,
        segmentation: Node | None = None,
        replace: bool = False,
        spacingMm: float | None = None,
    ) -> Path:
        """Save the volume, its points and its segments into a data set folder. Needs no install.

        Returns the markups file, or the segments' if there are no points. The name defaults to the volume's.
        An existing case raises `CaseExists` unless `replace` is set. `spacingMm` is the pixel size of a picture, for a
        data set in millimetres.
        """
        channels = channelsOf(volumes)
        name = channels[0].GetName() if name is None else name
        return addCase(channels, points, segmentation, Path(absolute(folder)), name, replace, spacingMm)

    def check(self, folder: PathLike, *, split: str | None = None, masks: bool = False) -> list[str]:
        """What looks wrong in the data set, one line each. With `masks`, also for training a segmenter."""
        return self.worker.run(checkSteps(folder, split, masks))

    def startCheck(self, folder: PathLike, *, split: str | None = None, masks: bool = False) -> Job[list[str]]:
        return self.worker.start(checkSteps(folder, split, masks))

    def train(self, folder: PathLike, model: PathLike | None = None, **options: Any) -> ModelInfo:
        """Train on a data set folder. Without `model`, the file gets the folder's name and the next free number.

        The options are `localizer`, `split`, `settings` and `seed`, as on the command line. The data check comes first,
        and logs its warnings unless `warn` is False. A network's interrupted training goes on where it was.
        """
        return self.worker.run(self._trainSteps(folder, model, **options))

    def startTrain(self, folder: PathLike, model: PathLike | None = None, **options: Any) -> Job[ModelInfo]:
        return self.worker.start(self._trainSteps(folder, model, **options))

    def _trainSteps(
        self,
        folder: PathLike,
        model: PathLike | None,
        localizer: str | None = None,
        settings: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Steps[ModelInfo]:
        settings = withLocalizer(settings, localizer)
        return ModelInfo(**(yield from trainingSteps("model", folder, model, settings=settings, **options)))


def checkSteps(folder: PathLike, split: str | None, masks: bool) -> Steps[list[str]]:
    return (yield Request("training.check", {"folder": absolute(folder), "split": split, "masks": masks}))


def logWarnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        logging.warning("%s", warning)


def trainingSteps(
    kind: Literal["model", "segmenter"],
    folder: PathLike,
    file: PathLike | None,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    warn: bool = True,
) -> Steps[dict[str, Any]]:
    folder, settings, isSegmenter = Path(absolute(folder)), dict(settings or {}), kind == "segmenter"
    prefix = f"{folder.name}-segmenter-" if isSegmenter else f"{folder.name}-"
    path = Path(absolute(file)) if file else firstFree(folder, prefix, ".lcrf")
    _requireWritable(path)
    if warn:
        logWarnings((yield from checkSteps(folder, split, isSegmenter)))
    options = {"folder": str(folder), "path": str(path), "split": split, "settings": settings, "seed": seed}
    return (yield Request(f"training.{kind}", options, needsTorch=isSegmenter or needsTorch(settings)))


def withLocalizer(settings: Mapping[str, Any] | None, localizer: str | None) -> dict[str, Any]:
    return dict(settings or {}) | ({"localizer": localizer} if localizer else {})


def needsTorch(settings: Mapping[str, Any]) -> bool:
    return settings.get("localizer") in LOCALIZERS[1:]


def firstFree(folder: Path, prefix: str, suffix: str) -> Path:
    """Earlier files stay, so that results made with them can still be corrected."""
    return next(path for number in count(1) if not (path := folder / f"{prefix}{number}{suffix}").exists())


def _requireWritable(path: Path) -> None:
    """Found out now, and not after minutes of training."""
    if path.suffix != ".lcrf" or path.is_dir():
        raise InputError(f"{path}: a model is a file whose name ends in .lcrf")
    try:
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{path.parent}: the model cannot be saved here: {error.strerror}") from error
