"""The logic class for collecting cases and training, and the steps that it shares with the segmenter's training."""

import logging
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError
from ..io.files import PathLike, probe_folder
from .base_logic import BaseLogic, ModelInfo, needsTorch
from .jobs import Job, Request, Steps
from .points import createPoints
from .trained_files import absolute
from .training_set import addCase
from .volumes import Node, Volumes, channelsOf


class LandmarkCRFTrainingLogic(BaseLogic):
    """Saves annotated nodes into a data set folder, checks it, and trains models on it."""

    def createPoints(self, volumes: Volumes, names: Sequence[str]) -> Node:
        """Add a point list to annotate. Needs no install.

        Args:
            volumes: A volume node, or one for each channel.
            names: The landmarks.

        Returns:
            A point list with one unplaced point for each name.

        Raises:
            InputError: If a name is empty or repeated.
        """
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
        """Save a volume, its points and its segments as one case of a data set. Needs no install.

        Args:
            volumes: A volume node, or one for each channel.
            points: Its point list. May be None if there are segments, and no case of the data set has points.
            folder: The data set, which is created if need be.
            name: The case's name. Default: the volume's.
            segmentation: Its segments, which are saved as masks.
            replace: Whether an existing case of that name may be replaced.
            spacingMm: The pixel size of a picture, for a data set in millimetres or with the column `spacing_mm`.

        Returns:
            The markups file, or the segmentation file if there are no points.

        Raises:
            CaseExists: If the case exists and `replace` is not set.
            InputError: If the case does not fit the data set. No file is changed then.
        """
        channels = channelsOf(volumes)
        name = channels[0].GetName() if name is None else name
        return addCase(channels, points, segmentation, Path(absolute(folder)), name, replace, spacingMm)

    def check(self, folder: PathLike, *, split: str | None = None, masks: bool = False) -> list[str]:
        """Run the data check that precedes training.

        Args:
            folder: The data set.
            split: A value of its split column, or "all". Default: "train", if there are splits.
            masks: Whether to check for training a segmenter too.

        Returns:
            The warnings, one line each.

        Raises:
            InputError: If training would refuse the data.
        """
        return self.worker.run(checkSteps(folder, split, masks))

    def startCheck(self, folder: PathLike, *, split: str | None = None, masks: bool = False) -> Job[list[str]]:
        """Start `check` in the background."""
        return self.worker.start(checkSteps(folder, split, masks))

    def train(self, folder: PathLike, model: PathLike | None = None, **options: Any) -> ModelInfo:
        """Check a data set and train a model on it. A network's interrupted training resumes from its checkpoint.

        Args:
            folder: The data set.
            model: The file to write. Default: `<folder's name>-<next free number>.lcrf` in the folder.
            **options: `localizer`, `split`, `settings` and `seed`, as on the command line. `warn=False` leaves the data
                check's warnings out of the log.

        Returns:
            The description of the new model.

        Raises:
            InputError: If the data or the settings cannot be used, or the file cannot be written.
        """
        return self.worker.run(self._trainSteps(folder, model, **options))

    def startTrain(self, folder: PathLike, model: PathLike | None = None, **options: Any) -> Job[ModelInfo]:
        """Start `train` in the background."""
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
    """The steps of `LandmarkCRFTrainingLogic.check`."""
    return (yield Request("training.check", {"folder": absolute(folder), "split": split, "masks": masks}))


def logWarnings(warnings: Sequence[str]) -> None:
    """Write each line to Slicer's log as a warning."""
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
    """The steps of training a model or a segmenter. Their result is the fields of its `FileInfo`."""
    folder, settings, isSegmenter = Path(absolute(folder)), dict(settings or {}), kind == "segmenter"
    prefix = f"{folder.name}-segmenter-" if isSegmenter else f"{folder.name}-"
    path = Path(absolute(file)) if file else firstFreePath(folder, prefix, ".lcrf")
    _requireWritable(path)
    if warn:
        logWarnings((yield from checkSteps(folder, split, isSegmenter)))
    options = {"folder": str(folder), "path": str(path), "split": split, "settings": settings, "seed": seed}
    return (yield Request(f"training.{kind}", options, needsTorch=isSegmenter or needsTorch(settings.get("localizer"))))


def withLocalizer(settings: Mapping[str, Any] | None, localizer: str | None) -> dict[str, Any]:
    """A copy of `settings`, with the setting `localizer` if one is given."""
    return dict(settings or {}) | ({"localizer": localizer} if localizer else {})


def firstFreePath(folder: Path, prefix: str, suffix: str) -> Path:
    """The first unused numbered path. Earlier files stay, so that their results can still be corrected."""
    return next(path for number in count(1) if not (path := folder / f"{prefix}{number}{suffix}").exists())


def _requireWritable(path: Path) -> None:
    """Refuse a destination before the data check and the training have taken their time."""
    if path.suffix != ".lcrf" or path.is_dir():
        raise InputError(f"{path}: a model is a file whose name ends in .lcrf")
    try:
        probe_folder(path.parent)
    except OSError as error:
        raise InputError(f"{path.parent}: the model cannot be saved here: {error.strerror}") from error
