"""Naming and placing landmarks, collecting cases, and training."""

import re
from pathlib import Path

import ctk
from slicer.i18n import tr as _

from ...errors import InputError
from ..base_logic import ModelInfo
from ..points import labelsOf
from ..training_set import CaseExists, countAnnotated
from . import views
from .activity import confirm
from .localize_section import accuracyText
from .section import Section

_WARNINGS_SHOWN = 12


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
        self.onButton(ui.startButton, self._startPlacing)
        self.onButton(ui.addButton, self._addCase)
        self.onButton(ui.trainButton, self._check)
        self.onButton(ui.reinstallButton, self._reinstall)

    def refresh(self) -> None:
        super().refresh()
        ui, panel = self.ui, self.panel
        hasFolder = bool(ui.folderPath.currentPath)
        ui.startButton.enabled = bool(panel.inputs.volumes and self._names())
        ui.addButton.enabled = bool(panel.inputs.volumes and panel.landmarks.points and hasFolder)
        ui.trainButton.enabled = hasFolder and not panel.activity.busy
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
            folder, spacingMm = self._folder(), panel.inputs.spacingMm
            saved = panel.trainingLogic.addCase(
                panel.inputs.volumes, points, folder, name, replace=replace, spacingMm=spacingMm
            )
        except CaseExists as error:
            if confirm(_("{problem}. Replace it? To keep both, cancel and change the name.").format(problem=error)):
                self._addCase(replace=True)
        except (InputError, OSError) as error:
            panel.activity.fail(error)
        else:
            if not self._names():
                self.settings.setText("LandmarkNames", ", ".join(labelsOf(points)))
            text = _("Saved {file}. Cases in the training set: {count}.")
            panel.activity.say(text.format(file=saved.name, count=countAnnotated(folder)))

    def _folder(self) -> Path:
        folder = Path(self.ui.folderPath.currentPath).expanduser()
        if not folder.is_absolute():  # Slicer's working directory is nowhere that a user would look
            raise InputError(_("{folder}: give the training set's full path").format(folder=folder))
        return folder

    def _check(self) -> None:
        output = self.ui.outputPath.currentPath
        if output and not output.endswith(".lcrf"):
            output += ".lcrf"
        if output and Path(output).exists() and not confirm(_("{file} exists. Replace it?").format(file=output)):
            return
        folder, effort = self.ui.folderPath.currentPath, self.ui.effortBox.value
        self.panel.activity.run(
            _("Checking the training set"),
            lambda: self.panel.trainingLogic.startCheck(self._folder()),
            lambda warnings: self._train(warnings, folder, output, effort),
        )

    def _train(self, warnings: list[str], folder: str, output: str, effort: float) -> None:
        lines = warnings[:_WARNINGS_SHOWN]
        if more := len(warnings) - len(lines):
            lines.append(_("... and {count} more.").format(count=more))
        question = _("The training set may have faults:\n\n{faults}\n\nTrain anyway?")
        if warnings and not confirm(question.format(faults="\n".join(lines))):
            self.panel.activity.say("\n".join(lines))
            return
        settings = {} if effort == 1 else {"effort": effort}
        self.panel.activity.run(
            _("Training"), lambda: self.panel.trainingLogic.startTrain(folder, output, settings=settings), self._use
        )

    def _use(self, model: ModelInfo) -> None:
        self.settings.setText("Model", model.path)
        trained = _("Trained {file}, which Localize now uses.").format(file=Path(model.path).name)
        self.panel.activity.say(f"{trained} {accuracyText(model)}")

    def _reinstall(self) -> None:
        self.panel.activity.install(lambda: self.panel.activity.say(_("Installed.")))
