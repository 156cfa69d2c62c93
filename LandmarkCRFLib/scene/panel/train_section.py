"""Naming and placing landmarks, collecting cases, and training."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from ...errors import InputError
from ..base_logic import ModelInfo
from ..jobs import Job
from ..points import labelsOf
from ..segments import masksOf
from ..study_logic import StudyInfo
from ..training_logic import LOCALIZERS
from ..training_set import CaseExists, countAnnotated, requireChannelOrder
from . import views
from .activity import confirm, someLines
from .localize_section import accuracyText
from .section import Section, fullPath


class TrainSection(Section):
    FORM = "Train"

    def setup(self) -> None:
        ui, kinds = self.ui, ctk.ctkPathLineEdit
        ui.folderPath.filters = kinds.Dirs
        ui.outputPath.filters = kinds.Files | kinds.Writable
        ui.outputPath.nameFilters = [_("LandmarkCRF models (*.lcrf)")]
        self.bind(ui.namesEdit, "text", "textChanged(QString)", "LandmarkNames")
        self.bind(ui.caseEdit, "text", "textChanged(QString)", "CaseName")
        self.bind(ui.folderPath, "currentPath", "currentPathChanged(QString)", "TrainingSet")
        self.bind(ui.outputPath, "currentPath", "currentPathChanged(QString)", "ModelOutput")
        self.bind(ui.effortBox, "value", "valueChanged(double)", "Effort", lambda text: float(text or 1))
        self.bind(ui.channelsBox, "value", "valueChanged(int)", "Channels", lambda text: int(text or 1))
        self.bind(ui.foldsBox, "value", "valueChanged(int)", "Folds", lambda text: int(text or 1))
        self.bind(ui.crossSegmenterBox, "checked", "toggled(bool)", "CrossSegmenter", lambda text: text == "True")
        box = ui.localizerBox
        self.onUser(
            box, "currentIndexChanged(int)", lambda: self.settings.setText("Localizer", LOCALIZERS[box.currentIndex])
        )
        self.onUser(ui.reportButton, "clicked()", self._openReport)
        self.onButton(ui.startButton, self._startPlacing)
        self.onButton(ui.addButton, self._addCase)
        self.onButton(ui.trainButton, self._trainModel)
        self.onButton(ui.trainSegmenterButton, self._trainSegmenter)
        self.onButton(ui.crossButton, self._crossValidate)
        self.onButton(ui.reinstallButton, self._reinstall)

    def refresh(self) -> None:
        super().refresh()
        ui, panel = self.ui, self.panel
        hasFolder = bool(ui.folderPath.currentPath)
        ui.startButton.enabled = bool(panel.inputs.volumes and self._names())
        annotation = panel.landmarks.points or panel.segment.segmentation
        ui.addButton.enabled = bool(panel.inputs.volumes and annotation and hasFolder)
        for button in (ui.trainButton, ui.trainSegmenterButton, ui.crossButton):
            button.enabled = hasFolder and not panel.activity.busy
        ui.localizerBox.currentIndex = LOCALIZERS.index(self._localizer())
        ui.reportButton.visible = ui.reportButton.enabled = bool(self.settings.text("Report"))
        ui.reinstallButton.enabled = not panel.activity.busy

    def _names(self) -> list[str]:
        return [name.strip() for name in re.split(r"[,\n\t]", self.ui.namesEdit.text) if name.strip()]

    def _startPlacing(self) -> None:
        try:
            points = self.panel.trainingLogic.createPoints(self.panel.inputs.volumes, self._names())
        except InputError as error:
            self.panel.activity.fail(error)
            return
        self.panel.landmarks.select(points)
        views.startPlacing(points, 0, goOn=True)
        self.panel.activity.say(
            _("Click in a view to place the selected landmark, or press Absent if it is not there.")
        )

    def _addCase(self, replace: bool = False) -> None:
        panel, points, name = self.panel, self.panel.landmarks.points, self.ui.caseEdit.text
        try:
            folder = self._folder()
            requireChannelOrder(folder, panel.inputs.channelNames)
            options = {"segmentation": panel.segment.segmentation, "spacingMm": panel.inputs.spacingMm}
            saved = panel.trainingLogic.addCase(panel.inputs.volumes, points, folder, name, replace=replace, **options)
        except CaseExists as error:
            if confirm(_("{problem}. Replace it? To keep both, cancel and change the name.").format(problem=error)):
                self._addCase(replace=True)
        except (InputError, OSError) as error:
            panel.activity.fail(error)
        else:
            if points and not self._names():
                self.settings.setText("LandmarkNames", ", ".join(labelsOf(points)))
            text = _("Saved {file}. Cases in the training set: {count}.")
            if (
                points
                and (segmentation := panel.segment.segmentation)
                and masksOf(segmentation, panel.inputs.volumes[0])
            ):
                text = _("Saved {file} and the segments. Cases in the training set: {count}.")
            panel.activity.say(text.format(file=saved.name, count=countAnnotated(folder)))

    def _folder(self) -> Path:
        return fullPath(self.ui.folderPath.currentPath)

    def _options(self) -> dict[str, Any]:
        effort = self.ui.effortBox.value
        return {"settings": {} if effort == 1 else {"effort": effort}, "warn": False}

    def _localizer(self) -> str:
        return name if (name := self.settings.text("Localizer")) in LOCALIZERS else LOCALIZERS[0]

    def _whyTorch(self, masks: bool) -> str:
        if masks:
            return _("A segmenter needs PyTorch.")
        return "" if self._localizer() == "trees" else _("This localizer needs PyTorch.")

    def _trainModel(self) -> None:
        output, options = self.ui.outputPath.currentPath, self._options() | {"localizer": self._localizer()}
        if output and not output.endswith(".lcrf"):
            output += ".lcrf"
        if output and Path(output).exists() and not confirm(_("{file} exists. Replace it?").format(file=output)):
            return
        logic = self.panel.trainingLogic
        self._afterCheck(_("Training"), lambda folder: logic.startTrain(folder, output, **options), self._use)

    def _trainSegmenter(self) -> None:
        logic, options = self.panel.segmentationLogic, self._options()
        self._afterCheck(
            _("Training"), lambda folder: logic.startTrain(folder, **options), self.panel.segment.use, masks=True
        )

    def _crossValidate(self) -> None:
        logic, options, masks = self.panel.studyLogic, self._options(), self.ui.crossSegmenterBox.checked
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
        activity, folder = self.panel.activity, self.ui.folderPath.currentPath

        def goOn(warnings: list[str]) -> None:
            faults = "\n".join(someLines(warnings))
            question = _("The training set may have faults:\n\n{faults}\n\nTrain anyway?")
            if warnings and not confirm(question.format(faults=faults)):
                activity.say(faults)
            else:
                activity.run(title, lambda: start(fullPath(folder)), then)

        activity.run(
            _("Checking the training set"),
            lambda: self.panel.trainingLogic.startCheck(fullPath(folder), split=split, masks=masks),
            goOn,
            torch=self._whyTorch(masks),
        )

    def _showStudy(self, study: StudyInfo) -> None:
        self.settings.setText("Report", study.report)
        text = _("Cross-validated: {success:.1f} % of landmarks are right. The report and tables are in {folder}.")
        self.panel.activity.say(text.format(success=study.success, folder=Path(study.report).parent))

    def _openReport(self) -> None:
        qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(self.settings.text("Report")))

    def _use(self, model: ModelInfo) -> None:
        self.settings.setText("Model", model.path)
        trained = _("Trained {file}, which Localize now uses.").format(file=Path(model.path).name)
        self.panel.activity.say(f"{trained} {accuracyText(model)}")

    def _reinstall(self) -> None:
        self.panel.activity.install(lambda: self.panel.activity.say(_("Installed.")))
