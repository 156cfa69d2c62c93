"""Running a model or a segmenter over a folder, and stepping through the results."""

from collections.abc import Callable
from functools import partial

import ctk
from slicer.i18n import tr as _

from ...batches.review import REVIEW_FILE, ReviewItem
from ...errors import InputError
from ..jobs import Job
from ..review import OpenCase, closeCase, reviewedVolumes
from ..study_logic import BatchInfo
from . import views
from .activity import firstLines
from .context import Context
from .landmark_table import LandmarkTable
from .section import Section, fullPath
from .segment_section import whySegmentingNeedsTorch


class BatchSection(Section):
    """The Batch section. It selects each opened case's least confident landmark in `table`."""

    FORM = "Batch"

    def __init__(self, context: Context, table: LandmarkTable, refreshPanel: Callable[[], None]) -> None:
        super().__init__(context)
        self._table, self._refreshPanel = table, refreshPanel
        ui, self.logic = self.ui, self.context.studyLogic
        self._items: list[ReviewItem] = []
        self._version: object = None
        ui.imagesPath.filters = ui.resultsPath.filters = ctk.ctkPathLineEdit.Dirs
        self.bindPath(ui.imagesPath, "BatchImages")
        self.bindPath(ui.resultsPath, "BatchResults", self._restartReview)
        self.bind(ui.batchPixelSizeBox, "value", "valueChanged(double)", "BatchPixelSize")
        self.onButton(ui.localizeAllButton, self._localizeAll)
        self.onButton(ui.segmentAllButton, self._segmentAll)
        self.onButton(ui.previousButton, lambda: self._open(self._number - 1))
        self.onButton(ui.nextButton, lambda: self._open(self._number + 1))

    @property
    def _number(self) -> int:
        """The number of the case under review, from 1; 0 before the first."""
        return min(self.settings["ReviewNumber"], len(self._items))

    def refresh(self) -> None:
        """Read `review.csv` again if it has changed, and update the buttons and the current case's text."""
        super().refresh()
        self._readReview()
        ui, idle, number = self.ui, not self.activity.busy, self._number
        ready = idle and bool(ui.imagesPath.currentPath and ui.resultsPath.currentPath)
        ui.localizeAllButton.enabled = ready and bool(self.settings["Model"])
        ui.segmentAllButton.enabled = ready and bool(self.settings["Segmenter"])
        ui.previousButton.enabled = idle and number > 1
        ui.nextButton.enabled = idle and number < len(self._items)
        ui.reviewLabel.visible = bool(self._items)
        ui.reviewLabel.text = self._reviewText(number)

    def _reviewText(self, number: int) -> str:
        if not number:
            return _("Cases to review, the least confident first: {count}").format(count=len(self._items))
        item = self._items[number - 1]
        text = _("Case {number} of {count}: {case}.").format(number=number, count=len(self._items), case=item.case)
        if item.problem:
            return f"{text} " + _("It failed: {problem}").format(problem=item.problem)
        if item.confidence is None:
            return text
        least = _("Least confident: {landmark}, {percent} %.")
        return f"{text} {least.format(landmark=item.landmark, percent=int(100 * item.confidence))}"

    def _readReview(self) -> None:
        try:
            table = fullPath(self.settings["BatchResults"]) / REVIEW_FILE
            version = table, table.stat().st_mtime_ns
        except (InputError, OSError):
            self._items, self._version = [], None
            return
        if version != self._version:
            self._items, self._version = [], version
            try:
                self._items = self.logic.review(table.parent)
            except InputError as error:
                self.activity.fail(error, quiet=True)

    def _restartReview(self) -> None:
        self.settings["ReviewNumber"] = 0

    def _localizeAll(self) -> None:
        model = self.settings["Model"]
        self._run(_("Localizing all"), partial(self.logic.startPredictBatch, model))

    def _segmentAll(self) -> None:
        model, segmenter = self.settings["Model"], self.settings["Segmenter"]
        self._run(
            _("Segmenting all"),
            partial(self.logic.startSegmentBatch, segmenter, model=model, annotated=not model),
            whySegmentingNeedsTorch(),
        )

    def _run(self, title: str, start: Callable[..., Job[BatchInfo]], torch: str = "") -> None:
        images, results = self.settings["BatchImages"], self.settings["BatchResults"]
        start = partial(start, spacing_mm=self.settings["BatchPixelSize"] or None)
        self.activity.run(title, lambda: start(fullPath(images), fullPath(results)), self._report, torch=torch)

    def _report(self, batch: BatchInfo) -> None:
        self._restartReview()
        text = _("Cases done: {done}, of which {resumed} in an earlier run. Failed: {failed}.")
        text = text.format(done=len(batch.finished), resumed=batch.resumed, failed=len(batch.failures))
        self.activity.say("\n".join([text, *firstLines(batch.failures + batch.warnings)]))

    def _open(self, number: int) -> None:
        self.settings["ReviewNumber"] = number
        item, files = self._items[number - 1], (self.settings["Model"], self.settings["Segmenter"])
        if item.problem:
            self._closeOthers(None)
            self.activity.say("")
        else:
            self.activity.run(
                _("Opening the case"),
                lambda: self.logic.startOpenCase(item, *files),
                lambda case: self._show(case, item),
            )

    def _show(self, case: OpenCase, item: ReviewItem) -> None:
        self.settings["Channels"] = len(case.volumes)
        self.settings["PixelSize"] = item.spacing_mm or 0
        self.selection.selectVolumes(case.volumes)
        self.selection.selectPoints(case.points)
        self.selection.selectSegmentation(case.segmentation)
        views.showModelPlane(case.points)
        if kept := self._closeOthers(case):
            text = _("These cases stay in the scene, since you have changed them: {names}")
            self.activity.say(text.format(names=", ".join(kept)))
        self._refreshPanel()
        self._table.select(item.landmark)

    def _closeOthers(self, case: OpenCase | None) -> list[str]:
        others = (volume for volume in reviewedVolumes() if not case or volume != case.volumes[0])
        return [volume.GetName() for volume in others if not closeCase(volume)]
