"""Observing point lists for the user's corrections."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from ..localization import Localization, recordOf
from ..points import DEFINED, UNDEFINED, isBeingPlaced, volumesOf
from ..volumes import Node
from . import views


class PointWatcher:
    """Calls `onEdit(points)` when the user has corrected a model's points, and `onChange()` after any change.

    Events only start a timer: one action sends many, some of them while the node is half changed.
    """

    def __init__(self, onEdit: Callable[[Node], None], onChange: Callable[[], None]) -> None:
        self._onEdit, self._onChange = onEdit, onChange
        self._observers = slicer.util.VTKObservationMixin()
        self._lists: list[Node] = []
        self._dragged: Node | None = None
        self._beingReplaced: tuple[Node, int, int, tuple[float, ...]] | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._check)

    @property
    def isIdle(self) -> bool:
        """Whether every edit has ended and has been passed on."""
        return not (self._dragged or self._timer.active or any(map(isBeingPlaced, self._lists)))

    def watch(self, lists: list[Node]) -> None:
        """Observe these point lists and their volumes, in place of the earlier ones."""
        if lists == self._lists:
            return
        self.cleanup()
        self._lists = lists
        observe = self._observers.addObserver
        interaction = views.interactionNode()
        observe(interaction, interaction.InteractionModeChangedEvent, self._schedule)
        for points in lists:
            observe(points, points.PointStartInteractionEvent, self._onDragStart)
            observe(points, points.PointEndInteractionEvent, self._onDragEnd)
            for event in (points.PointModifiedEvent, points.PointAddedEvent, points.PointRemovedEvent):
                observe(points, event, self._schedule)
            observe(points, vtk.vtkCommand.ModifiedEvent, self._schedule)
        for volume in {volume for points in lists for volume in volumesOf(points)[:1]}:
            observe(volume, volume.TransformModifiedEvent, self._schedule)
            observe(volume, vtk.vtkCommand.ModifiedEvent, self._schedule)
        self._schedule()  # for what happened while nobody watched

    def placeAgain(self, points: Node, row: int) -> None:
        """Let the next click place this point. It is restored if the user leaves place mode without a click."""
        self._restorePoint()
        status = points.GetNthControlPointPositionStatus(row)
        self._beingReplaced = (points, row, status, tuple(points.GetNthControlPointPosition(row)))
        points.UnsetNthControlPointPosition(row)
        views.startPlacing(points, row, persistent=status == UNDEFINED)

    def cleanup(self) -> None:
        """Remove all observers."""
        self._timer.stop()
        self._observers.removeObservers()
        self._lists, self._dragged = [], None

    def _onDragStart(self, points: Node, *_event: Any) -> None:
        self._dragged = points

    def _onDragEnd(self, *_event: Any) -> None:
        self._dragged = None
        self._schedule()

    def _schedule(self, *_event: Any) -> None:
        if self._dragged is None:
            self._timer.start(0)

    def _restorePoint(self) -> None:
        if self._beingReplaced:
            (points, row, status, position), self._beingReplaced = self._beingReplaced, None
            if row < points.GetNumberOfControlPoints() and points.GetNthControlPointPositionStatus(row) < DEFINED:
                points.SetNthControlPointPosition(row, *position, status)

    def _check(self) -> None:
        if self._dragged or slicer.mrmlScene.IsBatchProcessing():
            return
        if self._beingReplaced and not isBeingPlaced(self._beingReplaced[0]):
            self._restorePoint()
        for points in self._lists:
            if points.GetScene() and volumesOf(points) and recordOf(points) and Localization(points).pinEdits():
                self._onEdit(points)
        self._onChange()
