"""The state and services that all sections of the panel share."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from .. import ROOT
from ..base_logic import ModelInfo
from ..logic import LandmarkCRFLogic
from ..segmentation_logic import LandmarkCRFSegmentationLogic, SegmenterInfo
from ..study_logic import LandmarkCRFStudyLogic
from ..training_logic import LandmarkCRFTrainingLogic
from .activity import Activity
from .chosen_file import ChosenFile
from .selection import Selection
from .settings import Settings


class Context:
    """The logic classes, the settings, the selection, the chosen model and segmenter, and the status area.

    Args:
        layout: The panel's vertical layout.
        logic: The localizing logic. The other logic classes use its worker.
        refreshSoon: Schedules a refresh of the whole panel.
    """

    def __init__(self, layout: Any, logic: LandmarkCRFLogic, refreshSoon: Callable[[], None]) -> None:
        self._layout, self.refreshSoon = layout, refreshSoon
        self.logic, self.trainingLogic = logic, LandmarkCRFTrainingLogic(logic.worker)
        self.segmentationLogic = LandmarkCRFSegmentationLogic(logic.worker)
        self.studyLogic = LandmarkCRFStudyLogic(logic.worker)
        self.settings = Settings()
        self.selection = Selection(self.settings)
        self.model = ChosenFile(_("Loading the model"), logic.startDescribeModel, self._onModel)
        describeSegmenter = self.segmentationLogic.startDescribeSegmenter
        self.segmenter = ChosenFile(_("Loading the segmenter"), describeSegmenter, self._onSegmenter)
        self.listening = False  # to the widgets' signals; not while they are updated from the scene or the settings
        self._status = self.addForm("Status")
        self.activity = Activity(self._status, logic, refreshSoon)

    @property
    def channelNames(self) -> tuple[str, ...]:
        """The channels of the chosen model or segmenter; empty if there is none, or it has another number of them."""
        info = self.model.info or self.segmenter.info
        return info.channels if info and len(info.channels) == self.settings["Channels"] else ()

    def addForm(self, name: str) -> Any:
        """Add `Resources/UI/<name>.ui` to the layout, and return its widgets by name."""
        form = slicer.util.loadUI(str(ROOT / "Resources" / "UI" / f"{name}.ui"))
        self._layout.addWidget(form)
        ui = slicer.util.childWidgetVariables(form)
        ui.form = form  # PythonQt deletes the children of a widget that Python lets go of
        return ui

    def moveStatusBelow(self, form: Any) -> None:
        """Move the status line and the progress bar directly below a section's form."""
        self._layout.removeWidget(self._status.form)
        self._layout.insertWidget(self._layout.indexOf(form) + 1, self._status.form)

    def _onModel(self, model: ModelInfo) -> None:
        self.settings["Channels"] = len(model.channels)

    def _onSegmenter(self, segmenter: SegmenterInfo) -> None:
        if not self.settings["Model"]:
            self.settings["Channels"] = len(segmenter.channels)
