"""Choosing a model, localizing with it, and the example."""

from collections.abc import Callable

import ctk
from slicer.i18n import tr as _

from ..base_logic import ModelInfo
from ..landmark_rows import landmarksOf
from ..volumes import Node
from . import views
from .context import Context
from .input_section import InputSection
from .section import Section


def accuracyText(model: ModelInfo) -> str:
    """The model's expected accuracy in a sentence or two, in millimetres where its pixel size is known."""
    scale, unit = (model.mmPerUnit, "mm") if model.mmPerUnit else (1.0, model.unit)
    text = _("Expected from {cases} cases: {success:.0f} % of landmarks within {radius:.3g} {unit} or rightly absent.")
    if model.meanError is not None:
        text += " " + _("Mean error: {meanError:.3g} {unit}.")
    radius, meanError = model.radius * scale, (model.meanError or 0) * scale
    return text.format(cases=model.cases, success=model.success, radius=radius, meanError=meanError, unit=unit)


class LocalizeSection(Section):
    """The Localize section. It calls `afterExample` once the example's points are shown."""

    FORM = "Localize"

    def __init__(self, context: Context, inputs: InputSection, afterExample: Callable[[], None]) -> None:
        super().__init__(context)
        self._inputs, self._afterExample = inputs, afterExample
        ui = self.ui
        ui.modelPath.filters = ctk.ctkPathLineEdit.Files
        ui.modelPath.nameFilters = [_("LandmarkCRF models (*.lcrf)")]
        self.bindPath(ui.modelPath, "Model")
        self.onButton(ui.localizeButton, self._localize)
        self.onButton(ui.exampleButton, self._tryExample)

    def refresh(self) -> None:
        """Update the model's description and the buttons."""
        super().refresh()
        self.context.model.follow(self.settings["Model"], self.context.logic.worker.packages.current(), self.activity)
        ui, model, busy = self.ui, self.context.model.info, self.activity.busy
        ui.localizeButton.enabled = bool(self.selection.volumes and ui.modelPath.currentPath) and not busy
        ui.exampleButton.enabled = not busy
        ui.modelLabel.visible = bool(model)
        if model:
            summary = _("{count} landmarks in {dimension}D.").format(count=len(model.names), dimension=model.dimension)
            ui.modelLabel.text = f"{summary} {accuracyText(model)}"

    def _localize(self, then: Callable[[Node], None] | None = None) -> None:
        logic, model = self.context.logic, self.settings["Model"]
        volumes, spacingMm = self.selection.volumes, self._inputs.spacingMm
        views.stopPlacing()
        self.activity.run(
            _("Localizing"),
            lambda: logic.startLocalize(volumes, model, previous=self.selection.points, spacingMm=spacingMm),
            then or self.show,
        )

    def show(self, points: Node) -> None:
        """Select a new result, move the slices to it, and report how many landmarks were found."""
        self.selection.selectPoints(points)
        landmarks = landmarksOf(points)
        found = [landmark for landmark in landmarks if landmark.position]
        if found:
            views.showSliceOf(points, found[len(found) // 2].row)
        self.activity.say(
            _("Found {found} of {count} landmarks. Drag a wrong one to its place, and the others follow.").format(
                found=len(found), count=len(landmarks)
            )
        )

    def _tryExample(self) -> None:
        self.activity.run(_("Preparing the example"), self.context.logic.startExample, self._localizeExample)

    def _localizeExample(self, example: tuple[Node, str]) -> None:
        volume, model = example
        self.settings["Model"] = model
        self.settings["Channels"] = 1
        self.selection.selectVolumes([volume])
        self._localize(self._segmentExample)

    def _segmentExample(self, points: Node) -> None:
        """Show the points first, so that the user has a result before being asked about PyTorch."""
        self.show(points)
        self._afterExample()
