"""The panel: its sections, and the scene events that refresh them."""

from typing import Any

import qt
import slicer

from ..logic import LandmarkCRFLogic
from ..state.records import LocalizationRecord, SegmentationRecord, VolumeRecord
from ..state.schema import RecordError
from ..state.storage import readRecord
from .batch_section import BatchSection
from .context import Context
from .input_section import InputSection
from .landmarks_section import LandmarksSection
from .localize_section import LocalizeSection
from .models_section import ModelsSection
from .segment_section import SegmentSection
from .train_section import TrainSection


class Panel:
    """Adds all sections to `layout`, and keeps them up to date with the scene. Jobs run on `logic`'s worker."""

    def __init__(self, layout: Any, logic: LandmarkCRFLogic) -> None:
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)

        self.context = context = Context(layout, logic, self.refreshSoon)
        self.inputs = InputSection(context)
        self.models = ModelsSection(context)
        self.localize = LocalizeSection(
            context, self.inputs, lambda why: self.segment.segment(why), lambda node: self.segment.show(node)
        )
        self.landmarks = LandmarksSection(context)
        self.segment: SegmentSection = SegmentSection(context, self.inputs, self.landmarks.watcher)
        self.train = TrainSection(context, self.inputs, self.segment)
        self.batch = BatchSection(context, self.landmarks.table, self.refresh)
        self._sections = self.inputs, self.models, self.localize, self.landmarks, self.segment, self.train, self.batch
        context.moveStatusBelow(self.localize.ui.form)
        layout.addStretch(1)

        scene, self._observers = slicer.mrmlScene, slicer.util.VTKObservationMixin()
        self._observers.addObserver(scene, scene.StartBatchProcessEvent, self._stopListening)
        self._observers.addObserver(scene, scene.EndCloseEvent, self._onClosed)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self._observers.addObserver(scene, event, self.refreshSoon)
        self.refresh()

    def refreshSoon(self, *_event: Any) -> None:
        """Refresh once the event loop is idle, so that several events cause one refresh."""
        if self._timer:
            self._timer.start(0)

    def refresh(self) -> None:
        """Update every widget from the scene and the settings, unless the scene is being loaded or closed."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        self.context.listening = False
        try:
            self.context.settings.keepWithScene()
            for section in self._sections:
                section.refresh()
            self.context.activity.showProblem(self._unreadableState())
        finally:
            self.context.listening = True

    def cleanup(self) -> None:
        """Stop the timers and the worker, and remove all observers."""
        self.context.listening = False
        self._timer.stop()
        self._timer = None
        self._observers.removeObservers()
        self.landmarks.watcher.cleanup()
        self.context.logic.worker.stop()
        self.context.activity.cleanup()
        self.models.cardWindow.close()
        volumeSelectors = (selector.widget for selector in self.inputs.selectors)
        for selector in (*volumeSelectors, self.landmarks.ui.pointsSelector, self.segment.ui.segmentsSelector):
            selector.setMRMLScene(None)

    def _unreadableState(self) -> str:
        """Why the saved state of the settings or of a selected node cannot be read; empty if all can."""
        selection = self.context.selection
        try:
            readRecord(selection.points, LocalizationRecord)
            readRecord(selection.segmentation, SegmentationRecord)
            for volume in selection.volumes:
                readRecord(volume, VolumeRecord)
            self.context.settings.requireReadable()
        except RecordError as error:
            return str(error)
        return ""

    def _stopListening(self, *_event: Any) -> None:
        self.context.listening = False

    def _onClosed(self, *_event: Any) -> None:
        self.landmarks.watcher.cleanup()
        if not self.context.activity.busy:
            self.context.activity.say("")
