"""Batches of images on disk, reviewing their results, and cross-validation."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..batches.review import ReviewItem, read_review
from ..io.files import PathLike
from .base_logic import BaseLogic, absolute
from .jobs import Job, Request, Steps
from .review import OpenCase, closeCase, openSteps
from .training_logic import checkSteps, firstFree, logWarnings, needsTorch, withLocalizer

Inputs = PathLike | Iterable[PathLike]


@dataclass(frozen=True)
class BatchInfo:
    table: str | None  # None if no case has a result
    finished: list[str]  # the cases that have one
    resumed: int  # how many of those an earlier run had done
    failures: list[str]  # one line for each input or case that failed
    warnings: list[str]


@dataclass(frozen=True)
class StudyInfo:
    report: str  # the HTML page, beside the tables
    text: str  # the figures, as the command prints them
    success: float  # percent of landmarks within the radius, or rightly absent


class LandmarkCRFStudyLogic(BaseLogic):
    def predictBatch(self, model: PathLike, inputs: Inputs, output: PathLike, **options: Any) -> BatchInfo:
        """As `landmarkcrf predict`, with its options as keywords. Called again, it does only what is missing."""
        return self.worker.run(self._predictSteps(model, inputs, output, **options))

    def startPredictBatch(self, model: PathLike, inputs: Inputs, output: PathLike, **options: Any) -> Job[BatchInfo]:
        return self.worker.start(self._predictSteps(model, inputs, output, **options))

    def segmentBatch(self, segmenter: PathLike, inputs: Inputs, output: PathLike, **options: Any) -> BatchInfo:
        """As `landmarkcrf segment`. The options are `model` and `split`."""
        return self.worker.run(self._segmentSteps(segmenter, inputs, output, **options))

    def startSegmentBatch(
        self, segmenter: PathLike, inputs: Inputs, output: PathLike, **options: Any
    ) -> Job[BatchInfo]:
        return self.worker.start(self._segmentSteps(segmenter, inputs, output, **options))

    def review(self, output: PathLike) -> list[ReviewItem]:
        """A batch's cases: those that failed, then the others from the least confident upwards. Needs no install."""
        return read_review(absolute(output))

    def openCase(self, item: ReviewItem, model: PathLike | None = None, segmenter: PathLike | None = None) -> OpenCase:
        """Put a case's images and result into the scene, unless they are there already.

        If `model` and `segmenter` give that very result, the nodes are theirs, and can be corrected like any other.
        """
        return self.worker.run(openSteps(self.worker, item, model, segmenter))

    def startOpenCase(
        self, item: ReviewItem, model: PathLike | None = None, segmenter: PathLike | None = None
    ) -> Job[OpenCase]:
        return self.worker.start(openSteps(self.worker, item, model, segmenter))

    def closeCase(self, case: OpenCase) -> bool:
        """Take its nodes out of the scene, unless the user has changed them. Returns whether they are gone."""
        return closeCase(case.volumes[0])

    def crossValidate(self, folder: PathLike, output: PathLike | None = None, **options: Any) -> StudyInfo:
        """As `landmarkcrf crossval`. Without `output`, the results go to a new folder within the data set's.

        The options are `folds`, `localizer`, `settings`, `seed`, `radius`, `segmenter` (True trains and scores one in
        each fold), `segmenterSettings`, and `warn`, as for training.
        """
        return self.worker.run(self._crossSteps(folder, output, **options))

    def startCrossValidate(self, folder: PathLike, output: PathLike | None = None, **options: Any) -> Job[StudyInfo]:
        return self.worker.start(self._crossSteps(folder, output, **options))

    def _predictSteps(
        self, model: PathLike, inputs: Inputs, output: PathLike, pin: PathLike | None = None, **options: Any
    ) -> Steps[BatchInfo]:
        info = yield from self._describeSteps(model)
        files = {"model_file": info.path, "pin": pin and absolute(pin), **_places(inputs, output)}
        return BatchInfo(**(yield Request("studies.predict", files | options)))

    def _segmentSteps(
        self,
        segmenter: PathLike,
        inputs: Inputs,
        output: PathLike,
        model: PathLike | None = None,
        split: str | None = None,
    ) -> Steps[BatchInfo]:
        files = {"segmenter_file": absolute(segmenter), "model_file": absolute(model) if model else None}
        arguments = {**files, **_places(inputs, output), "split": split}
        return BatchInfo(**(yield Request("studies.segment", arguments, needsTorch=True)))

    def _crossSteps(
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
        output = output or firstFree(Path(absolute(folder)), "crossval-", "")
        options |= {"folder": absolute(folder), "output": absolute(output), "settings": settings}
        options |= {"segmenter": segmenter, "segmenter_settings": dict(segmenterSettings or {})}
        return StudyInfo(**(yield Request("studies.crossval", options, needsTorch=segmenter or needsTorch(settings))))


def _places(inputs: Inputs, output: PathLike) -> dict[str, Any]:
    paths = inputs if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    return {"inputs": list(map(absolute, paths)), "output": absolute(output)}
