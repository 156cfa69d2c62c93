"""The logic class for batches of images on disk, the review of their results, and cross-validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..batches.review import ReviewItem, read_review
from ..io.files import PathLike
from ..ready import ready_model
from .base_logic import BaseLogic, needsTorch
from .jobs import Job, Request, Steps
from .review import OpenCase, closeCase, openSteps
from .trained_files import MODEL, absolute
from .training_logic import checkSteps, firstFreePath, logWarnings, withLocalizer

Inputs = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class BatchInfo:
    """The outcome of a batch."""

    table: str | None  # None if no case has a result
    finished: list[str]  # the cases that have one
    resumed: int  # how many of those an earlier run had done
    failures: list[str]  # one line for each input or case that failed
    warnings: list[str]


@dataclass(frozen=True)
class StudyInfo:
    """The outcome of a cross-validation."""

    report: str  # the HTML page, beside the tables
    text: str  # the figures, as the command prints them
    success: float  # percent of landmarks within the radius, or rightly absent


class LandmarkCRFStudyLogic(BaseLogic):
    """Runs batches and cross-validations on folders, and opens a batch's cases in the scene."""

    def predictBatch(self, model: PathLike, inputs: Inputs, output: PathLike, **options: Any) -> BatchInfo:
        """Localize in many images, as `landmarkcrf predict` does. A second call does only what is missing.

        Args:
            model: A ready model's name, or the path of a model's file.
            inputs: One or several images, DICOM folders, folders of images or data sets.
            output: The folder for the results.
            **options: The command's `split`, `spacing_mm`, `heatmaps`, `tps`, `pin` and `conservative`.

        Returns:
            The finished cases, and a line for each that failed.

        Raises:
            InputError: If the model, the output folder or the inputs as a whole cannot be used.
        """
        return self.worker.run(self._predictSteps(model, inputs, output, **options))

    def startPredictBatch(self, model: PathLike, inputs: Inputs, output: PathLike, **options: Any) -> Job[BatchInfo]:
        """Start `predictBatch` in the background."""
        return self.worker.start(self._predictSteps(model, inputs, output, **options))

    def segmentBatch(self, segmenter: PathLike, inputs: Inputs, output: PathLike, **options: Any) -> BatchInfo:
        """Segment many images, as `landmarkcrf segment` does. A second call does only what is missing.

        Args:
            segmenter: A ready model's name, or the path of a segmenter's file.
            inputs: As for `predictBatch`.
            output: The folder for the results.
            **options: `split`, `spacing_mm`, and the `model` that finds the landmarks. Without one, a ready
                model's name stands for its model too, unless `annotated` is set; else the inputs' annotations are used.

        Returns:
            The finished cases, and a line for each that failed.

        Raises:
            InputError: If a file, the output folder or the inputs as a whole cannot be used.
        """
        return self.worker.run(self._segmentSteps(segmenter, inputs, output, **options))

    def startSegmentBatch(
        self, segmenter: PathLike, inputs: Inputs, output: PathLike, **options: Any
    ) -> Job[BatchInfo]:
        """Start `segmentBatch` in the background."""
        return self.worker.start(self._segmentSteps(segmenter, inputs, output, **options))

    def review(self, output: PathLike) -> list[ReviewItem]:
        """List a batch's cases. Needs no install.

        Args:
            output: The batch's results folder.

        Returns:
            The cases that failed, and then the others from the least confident upwards.

        Raises:
            InputError: If the folder has no readable `review.csv`.
        """
        return read_review(absolute(output))

    def openCase(self, item: ReviewItem, model: PathLike | None = None, segmenter: PathLike | None = None) -> OpenCase:
        """Add a case's images and saved result to the scene, unless they are there already.

        Args:
            item: One of the cases that `review` returns.
            model: If this model reproduces the saved points, they can be corrected like a result of `localize`.
            segmenter: Likewise for the saved segments.

        Returns:
            The case's nodes.

        Raises:
            InputError: If its images or its result cannot be read.
        """
        return self.worker.run(openSteps(self.worker, item, model, segmenter))

    def startOpenCase(
        self, item: ReviewItem, model: PathLike | None = None, segmenter: PathLike | None = None
    ) -> Job[OpenCase]:
        """Start `openCase` in the background."""
        return self.worker.start(openSteps(self.worker, item, model, segmenter))

    def closeCase(self, case: OpenCase) -> bool:
        """Remove a case's nodes from the scene, unless the user has changed them.

        Args:
            case: A result of `openCase`.

        Returns:
            Whether the nodes are gone.
        """
        return closeCase(case.volumes[0])

    def crossValidate(self, folder: PathLike, output: PathLike | None = None, **options: Any) -> StudyInfo:
        """Cross-validate on a data set, as `landmarkcrf crossval` does.

        Args:
            folder: The data set.
            output: The folder for the report. Default: `crossval-<next free number>` in the data set's folder.
            **options: `folds`, `radius`, `segmenter` (True trains and scores one in each fold) and `segmenterSettings`;
                and `localizer`, `settings`, `seed` and `warn`, as for training.

        Returns:
            The figures, and the path of the report.

        Raises:
            InputError: If the data, the settings or the output folder cannot be used.
        """
        return self.worker.run(self._crossValidateSteps(folder, output, **options))

    def startCrossValidate(self, folder: PathLike, output: PathLike | None = None, **options: Any) -> Job[StudyInfo]:
        """Start `crossValidate` in the background."""
        return self.worker.start(self._crossValidateSteps(folder, output, **options))

    def _predictSteps(
        self, model: PathLike, inputs: Inputs, output: PathLike, pin: PathLike | None = None, **options: Any
    ) -> Steps[BatchInfo]:
        info = yield from self.describeSteps(model)
        files = {"model_file": info.path, "pin": pin and absolute(pin), **_batchPaths(inputs, output)}
        return BatchInfo(**(yield Request("studies.predict", files | options)))

    def _segmentSteps(
        self,
        segmenter: PathLike,
        inputs: Inputs,
        output: PathLike,
        model: PathLike | None = None,
        **options: Any,
    ) -> Steps[BatchInfo]:
        file = ready.name if (ready := ready_model(segmenter)) else absolute(segmenter)  # a name brings its model
        files = {"segmenter_file": file, "model_file": MODEL.path(model) if model else None}
        arguments = {**files, **_batchPaths(inputs, output), **options}
        return BatchInfo(**(yield Request("studies.segment", arguments, needsTorch=True)))

    def _crossValidateSteps(
        self,
        folder: PathLike,
        output: PathLike | None,
        localizer: str | None = None,
        settings: Mapping[str, Any] | None = None,
        segmenter: bool = False,
        segmenterSettings: Mapping[str, Any] | None = None,
        warn: bool = True,
        **options: Any,
    ) -> Steps[StudyInfo]:
        settings = withLocalizer(settings, localizer)
        if warn:
            logWarnings((yield from checkSteps(folder, "all", segmenter)))
        output = output or firstFreePath(Path(absolute(folder)), "crossval-", "")
        options |= {"folder": absolute(folder), "output": absolute(output), "settings": settings}
        options |= {"segmenter": segmenter, "segmenter_settings": dict(segmenterSettings or {})}
        torch = segmenter or needsTorch(settings.get("localizer"))
        return StudyInfo(**(yield Request("studies.crossval", options, needsTorch=torch)))


def _batchPaths(inputs: Inputs, output: PathLike) -> dict[str, Any]:
    paths = inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    return {"inputs": list(map(absolute, paths)), "output": absolute(output)}
