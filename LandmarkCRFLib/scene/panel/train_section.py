"""Naming and placing landmarks, collecting cases, and training."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from ...appearance.registry import DEFAULT_LOCALIZER, LOCALIZERS
from ...errors import InputError
from ...names import name_key
from ..base_logic import ModelInfo, needsTorch
from ..jobs import Job
from ..points import labelsOf
from ..segmented import isSegmented
from ..segments import masksOf, namesOf
from ..study_logic import StudyInfo
from ..training_set import CaseExists, countAnnotated, requireChannelOrder
from ..volumes import Node
from . import views
from .activity import confirm, firstLines
from .context import Context
from .input_section import InputSection
from .models_section import accuracyText
from .section import Section, fullPath
from .segment_section import SegmentSection


def _hasAny(segmentation: Node, names: list[str]) -> bool:
    return not set(map(name_key, names)).isdisjoint(map(name_key, namesOf(segmentation).values()))


class TrainSection(Section):
    """The Train section. It hands a new segmenter to `segment`."""

    FORM = "Train"

    def __init__(self, context: Context, inputs: InputSection, segment: SegmentSection) -> None:
        super().__init__(context)
        self._inputs, self._segment = inputs, segment
        ui, kinds = self.ui, ctk.ctkPathLineEdit
        ui.folderPath.filters = kinds.Dirs
        ui.outputPath.filters = kinds.Files | kinds.Writable
        ui.outputPath.nameFilters = [_("LandmarkCRF models (*.lcrf)")]
        self.bind(ui.namesEdit, "text", "textChanged(QString)", "LandmarkNames")
        self.bind(ui.caseEdit, "text", "textChanged(QString)", "CaseName")
        self.bindPath(ui.folderPath, "TrainingSet")
        self.bindPath(ui.outputPath, "ModelOutput")
        self.bind(ui.effortBox, "value", "valueChanged(double)", "Effort")
        self.bind(ui.channelsBox, "value", "valueChanged(int)", "Channels")
        self.bind(ui.foldsBox, "value", "valueChanged(int)", "Folds")
        self.bind(ui.crossSegmenterBox, "checked", "toggled(bool)", "CrossSegmenter")
        self.onUser(ui.localizerBox, "currentIndexChanged(int)", self._onLocalizerChosen)
        self.onUser(ui.reportButton, "clicked()", self._openReport)
        self.onButton(ui.startButton, self._startPlacing)
        self.onButton(ui.addButton, self._addCase)
        self.onButton(ui.trainButton, self._trainModel)
        self.onButton(ui.trainSegmenterButton, self._trainSegmenter)
        self.onButton(ui.crossButton, self._crossValidate)
        self.onButton(ui.reinstallButton, self._reinstall)

    def refresh(self) -> None:
        """Enable the buttons whose inputs are there, and show the chosen localizer."""
        super().refresh()
        ui = self.ui
        hasFolder = bool(ui.folderPath.currentPath)
        ui.startButton.enabled = bool(self.selection.volumes and self._names())
        annotation = self.selection.points or self.selection.segmentation
        ui.addButton.enabled = bool(self.selection.volumes and annotation and hasFolder)
        for button in (ui.trainButton, ui.trainSegmenterButton, ui.crossButton):
            button.enabled = hasFolder and not self.activity.busy
        ui.localizerBox.currentIndex = list(LOCALIZERS).index(self._localizer())
        ui.reportButton.visible = ui.reportButton.enabled = bool(self.settings["Report"])
        ui.reinstallButton.enabled = not self.activity.busy

    def _names(self) -> list[str]:
        return [name.strip() for name in re.split(r"[,\n\t]", self.ui.namesEdit.text) if name.strip()]

    def _startPlacing(self) -> None:
        try:
            points = self.context.trainingLogic.createPoints(self.selection.volumes, self._names())
        except InputError as error:
            self.activity.fail(error)
            return
        self.context.files.dropReadyUnlessFor(self._names())
        self.selection.selectPoints(points)
        if isSegmented(segmentation := self.selection.segmentation) and not _hasAny(segmentation, self._names()):
            self.selection.selectSegmentation(None)  # or another anatomy's segments would be added with these points
        views.startPlacing(points, 0, persistent=True)
        self.activity.say(_("Click in a view to place the selected landmark, or press Absent if it is not there."))

    def _addCase(self, replace: bool = False) -> None:
        volumes, points, segmentation = self.selection.volumes, self.selection.points, self.selection.segmentation
        name = self.ui.caseEdit.text
        try:
            folder = self._folder()
            requireChannelOrder(folder, self.context.files.channelNames)
            options = {"segmentation": segmentation, "spacingMm": self._inputs.spacingMm}
            saved = self.context.trainingLogic.addCase(volumes, points, folder, name, replace=replace, **options)
        except CaseExists as error:
            if confirm(_("{problem}. Replace it? To keep both, cancel and change the name.").format(problem=error)):
                self._addCase(replace=True)
        except (InputError, OSError) as error:
            self.activity.fail(error)
        else:
            if points and not self._names():
                self.settings["LandmarkNames"] = ", ".join(labelsOf(points))
            text = _("Saved {file}. Cases in the training set: {count}.")
            if points and segmentation and masksOf(segmentation, volumes[0]):
                text = _("Saved {file} and the segments. Cases in the training set: {count}.")
            self.activity.say(text.format(file=saved.name, count=countAnnotated(folder)))

    def _folder(self) -> Path:
        return fullPath(self.ui.folderPath.currentPath)

    def _output(self) -> Path | None:
        """The model's file, if one is given. A name without a folder lies in the training set's, and ends in .lcrf."""
        if not (text := self.ui.outputPath.currentPath.strip()):
            return None
        return self._folder() / os.path.expanduser(f"{text.removesuffix('.lcrf')}.lcrf")  # noqa: PTH111 (see fullPath)

    def _options(self) -> dict[str, Any]:
        effort = self.ui.effortBox.value
        return {"settings": {} if effort == 1 else {"effort": effort}, "warn": False}

    def _localizer(self) -> str:
        return name if (name := self.settings["Localizer"]) in LOCALIZERS else DEFAULT_LOCALIZER

    def _onLocalizerChosen(self) -> None:
        self.settings["Localizer"] = list(LOCALIZERS)[self.ui.localizerBox.currentIndex]

    def _torchReason(self, masks: bool) -> str:
        if masks:
            return _("A segmenter needs PyTorch.")
        return _("This localizer needs PyTorch.") if needsTorch(self._localizer()) else ""

    def _trainModel(self) -> None:
        options = self._options() | {"localizer": self._localizer()}
        try:
            output = self._output()
            if output and output.exists() and not confirm(_("{file} exists. Replace it?").format(file=output)):
                return
        except (InputError, OSError) as error:
            self.activity.fail(error)
            return
        logic = self.context.trainingLogic
        self._afterCheck(_("Training"), lambda folder: logic.startTrain(folder, output, **options), self._use)

    def _trainSegmenter(self) -> None:
        logic, options = self.context.segmentationLogic, self._options()
        self._afterCheck(
            _("Training"), lambda folder: logic.startTrain(folder, **options), self._segment.use, masks=True
        )

    def _crossValidate(self) -> None:
        logic, options, masks = self.context.studyLogic, self._options(), self.ui.crossSegmenterBox.checked
        options |= {"localizer": self._localizer(), "folds": folds if (folds := self.ui.foldsBox.value) > 1 else None}
        options |= {"segmenter": masks, "segmenterSettings": options["settings"]}
        self._afterCheck(
            _("Cross-validating"),
            lambda folder: logic.startCrossValidate(folder, **options),
            self._showStudy,
            masks=masks,
            split="all",
        )

    def _afterCheck(
        self,
        title: str,
        start: Callable[[Path], Job],
        then: Callable[[Any], None],
        masks: bool = False,
        split: str | None = None,
    ) -> None:
        """Check the training set, ask the user if there are warnings, and then run `start(folder)`."""
        activity, folder = self.activity, self.ui.folderPath.currentPath

        def onChecked(warnings: list[str]) -> None:
            faults = "\n".join(firstLines(warnings))
            question = _("The training set may have faults:\n\n{faults}\n\nTrain anyway?")
            if warnings and not confirm(question.format(faults=faults)):
                activity.say(faults)
            else:
                activity.run(title, lambda: start(fullPath(folder)), then)

        activity.run(
            _("Checking the training set"),
            lambda: self.context.trainingLogic.startCheck(fullPath(folder), split=split, masks=masks),
            onChecked,
            torch=self._torchReason(masks),
        )

    def _showStudy(self, study: StudyInfo) -> None:
        self.settings["Report"] = study.report
        text = _("Cross-validated: {success:.1f} % of landmarks are right. The report and tables are in {folder}.")
        self.activity.say(text.format(success=study.success, folder=Path(study.report).parent))

    def _openReport(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(self.settings["Report"]))

    def _use(self, model: ModelInfo) -> None:
        self.context.files.choose(self.context.files.model, model.path)
        trained = _("Trained {file}, which Localize now uses.").format(file=Path(model.path).name)
        self.activity.say(f"{trained} {accuracyText(model)}")

    def _reinstall(self) -> None:
        self.activity.install(lambda: self.activity.say(_("Installed.")))
