"""The state and services that all sections of the panel share."""

from collections.abc import Callable
from typing import Any

from ..logic import LandmarkCRFLogic
from ..segmentation_logic import LandmarkCRFSegmentationLogic
from ..study_logic import LandmarkCRFStudyLogic
from ..training_logic import LandmarkCRFTrainingLogic
from .activity import Activity
from .chosen_files import ChosenFiles
from .forms import loadForm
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
        self.files = ChosenFiles(self.settings, self.segmentationLogic)
        self.listening = False  # to the widgets' signals; not while they are updated from the scene or the settings
        self._status = self.addForm("Status")
        self.activity = Activity(self._status, logic, refreshSoon)

    def addForm(self, name: str) -> Any:
        """Add `Resources/UI/<name>.ui` to the layout, and return its widgets by name."""
        ui = loadForm(name)
        self._layout.addWidget(ui.form)
        return ui

    def moveStatusBelow(self, form: Any) -> None:
        """Move the status line and the progress bar directly below a section's form."""
        self._layout.removeWidget(self._status.form)
        self._layout.insertWidget(self._layout.indexOf(form) + 1, self._status.form)
