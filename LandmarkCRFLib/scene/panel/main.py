"""The panel as a whole, and how it follows the scene."""

from typing import Any

import qt
import slicer

from ..logic import LandmarkCRFLogic
from ..segmentation_logic import LandmarkCRFSegmentationLogic
from ..study_logic import LandmarkCRFStudyLogic
from ..training_logic import LandmarkCRFTrainingLogic
from ..volumes import isPicture
from .activity import Activity
from .batch_section import BatchSection
from .input_section import InputSection
from .landmarks_section import LandmarksSection
from .localize_section import LocalizeSection
from .section import loadForm
from .segment_section import SegmentSection
from .settings import Settings
from .train_section import TrainSection


class Panel:
    def __init__(self, layout: Any, logic: LandmarkCRFLogic) -> None:
        self.logic, self.trainingLogic = logic, LandmarkCRFTrainingLogic(logic.worker)
        self.segmentationLogic = LandmarkCRFSegmentationLogic(logic.worker)
        self.studyLogic = LandmarkCRFStudyLogic(logic.worker)
        self.settings, self._layout = Settings(), layout
        self.listening = False  # to the widgets; not while they follow the scene or the settings
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)

        self.inputs = InputSection(self, layout)
        self.localize = LocalizeSection(self, layout)
        self.status = loadForm("Status", layout)
        self.activity = Activity(self.status, logic, self.refreshSoon)
        self.landmarks = LandmarksSection(self, layout)
        self.segment = SegmentSection(self, layout)
        self.train = TrainSection(self, layout)
        self.batch = BatchSection(self, layout)
        layout.addStretch(1)

        scene, self._observers = slicer.mrmlScene, slicer.util.VTKObservationMixin()
        self._observers.addObserver(scene, scene.StartBatchProcessEvent, self._stopListening)
        self._observers.addObserver(scene, scene.EndCloseEvent, self._onClosed)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self._observers.addObserver(scene, event, self.refreshSoon)
        self.refresh()

    def moveStatusBelow(self, form: Any) -> None:
        self._layout.removeWidget(self.status.form)
        self._layout.insertWidget(self._layout.indexOf(form) + 1, self.status.form)

    def refreshSoon(self, *_event: Any) -> None:
        if self._timer:
            self._timer.start(0)

    def refresh(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        self.listening = False
        try:
            for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
                isPicture(volume)  # while its file's name still tells
            self.settings.keepWithScene()
            for section in (self.inputs, self.localize, self.landmarks, self.segment, self.train, self.batch):
                section.refresh()
        finally:
            self.listening = True

    def cleanup(self) -> None:
        self.listening = False
        self._timer.stop()
        self._timer = None
        self._observers.removeObservers()
        self.landmarks.watcher.cleanup()
        self.logic.worker.stop()
        self.activity.cleanup()
        for selector in (*self.inputs.selectors, self.landmarks.ui.pointsSelector, self.segment.ui.segmentsSelector):
            selector.setMRMLScene(None)

    def _stopListening(self, *_event: Any) -> None:
        self.listening = False

    def _onClosed(self, *_event: Any) -> None:
        self.landmarks.watcher.cleanup()
        if not self.activity.busy:
            self.activity.say("")
