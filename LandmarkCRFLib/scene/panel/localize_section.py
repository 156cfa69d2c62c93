"""Choosing a model and pressing one button."""

from collections.abc import Callable

import ctk
from slicer.i18n import tr as _

from ..base_logic import ModelInfo
from ..landmark_rows import landmarksOf
from ..volumes import Node
from . import views
from .described import Described
from .section import Section


def accuracyText(model: ModelInfo) -> str:
    text = _("Expected from {cases} cases: {success:.0f} % of landmarks within {radius:.3g} {unit} or rightly absent.")
    if model.meanError is not None:
        text += " " + _("Mean error: {meanError:.3g} {unit}.")
    return text.format(**vars(model))


class LocalizeSection(Section):
    FORM = "Localize"

    def setup(self) -> None:
        self.model = Described(_("Loading the model"), self.panel.logic.startDescribeModel, self._onDescribed)
        ui = self.ui
        ui.modelPath.filters = ctk.ctkPathLineEdit.Files
        ui.modelPath.nameFilters = [_("LandmarkCRF models (*.lcrf)")]
        self.bind(ui.modelPath, "currentPath", "currentPathChanged(QString)", "Model")
        self.onButton(ui.localizeButton, self._localize)
        self.onButton(ui.exampleButton, self._tryExample)

    def refresh(self) -> None:
        super().refresh()
        self.model.follow(self.settings.text("Model"), self.panel.logic.worker.packages.current(), self.panel.activity)
        ui, model, busy = self.ui, self.model.info, self.panel.activity.busy
        ui.localizeButton.enabled = bool(self.panel.inputs.volumes and ui.modelPath.currentPath) and not busy
        ui.exampleButton.enabled = not busy
        ui.modelLabel.visible = bool(model)
        if model:
            summary = _("{count} landmarks in {dimension}D.").format(count=len(model.names), dimension=model.dimension)
            ui.modelLabel.text = f"{summary} {accuracyText(model)}"

    def _onDescribed(self, model: ModelInfo) -> None:
        self.settings.setText("Channels", str(len(model.channels)))

    def _localize(self, then: Callable[[Node], None] | None = None) -> None:
        panel, model = self.panel, self.settings.text("Model")
        volumes, spacingMm = panel.inputs.volumes, panel.inputs.spacingMm
        views.stopPlacing()
        panel.activity.run(
            _("Localizing"),
            lambda: panel.logic.startLocalize(volumes, model, previous=panel.landmarks.points, spacingMm=spacingMm),
            then or self.show,
        )

    def show(self, points: Node) -> None:
        self.panel.landmarks.select(points)
        landmarks = landmarksOf(points)
        found = [landmark for landmark in landmarks if landmark.position]
        if found:
            views.showSliceOf(points, found[len(found) // 2].row)
        self.panel.activity.say(
            _("Found {found} of {count} landmarks. Drag a wrong one to its place, and the others follow.").format(
                found=len(found), count=len(landmarks)
            )
        )

    def _tryExample(self) -> None:
        self.panel.activity.run(_("Preparing the example"), self.panel.logic.startExample, self._localizeExample)

    def _localizeExample(self, example: tuple[Node, str]) -> None:
        volume, model = example
        self.settings.setText("Model", model)
        self.settings.setText("Channels", "1")
        self.panel.inputs.select([volume])
        self._localize(self._segmentExample)

    def _segmentExample(self, points: Node) -> None:
        """The first result is there before anyone is asked about PyTorch."""
        self.show(points)
        self.panel.segment.tryExample()
