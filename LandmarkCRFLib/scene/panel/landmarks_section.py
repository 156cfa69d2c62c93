"""Listing the landmarks, and placing or correcting them."""

import math
from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from ..landmark_rows import Landmark, landmarksOf
from ..localization import recordOf
from ..points import isBeingPlaced, volumesOf, worldPosition
from ..state.schema import RecordError
from ..volumes import Node
from . import views
from .context import Context
from .landmark_table import LandmarkTable
from .node_selector import NodeSelector
from .section import Section
from .watcher import PointWatcher


def _distance(one: Landmark, other: Landmark) -> float:
    if one.position and other.position:
        return math.dist(one.position, other.position)
    return math.inf if one.position or other.position else 0.0


class LandmarksSection(Section):
    """The point list's selector, its table, and the controls for correcting it."""

    FORM = "Landmarks"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        ui = self.ui
        self.table = LandmarkTable(ui.table)
        self.watcher = PointWatcher(self._resolve, self.context.refreshSoon)
        self.selection.onPointsSelected = self._updateHeatmap
        self._selector = NodeSelector(ui.pointsSelector, context, self.selection.selectPoints)
        self.onUser(ui.table, "cellClicked(int,int)", self._centre)  # also when the row was selected already
        self.onUser(ui.table, "currentCellChanged(int,int,int,int)", self._onRowChanged)
        self.onUser(ui.placeButton, "clicked()", self._place)
        self.onUser(ui.absentButton, "clicked()", self._markAbsent)
        self.onUser(ui.unpinButton, "clicked()", lambda: self._resolve(self.points, unpin=[self._selectedName()]))
        self.onUser(ui.undoButton, "clicked()", lambda: self._resolve(self.points, undo=True))
        self.onUser(ui.alternativeButton, "clicked()", self._nextAlternative)
        self.onUser(ui.shiftUpButton, "clicked()", lambda: self._shift(1))
        self.onUser(ui.shiftDownButton, "clicked()", lambda: self._shift(-1))
        slider = ui.conservativeSlider
        self.onUser(slider, "valueChanged(double)", lambda: self._resolve(self.points, conservative=slider.value))
        self.bind(ui.heatmapBox, "checked", "toggled(bool)", "ShowHeatmap")
        self.onUser(ui.heatmapBox, "toggled(bool)", self._updateHeatmap)

    @property
    def points(self) -> Node:
        """The current point list, or None."""
        return self.selection.points

    def refresh(self) -> None:
        """Update the table and the controls from the current point list, and the lists that are watched."""
        super().refresh()
        ui, points, record = self.ui, self.points, recordOf(self.points)
        lists = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
        self.watcher.watch([other for other in lists if other == points or volumesOf(other)])
        self._selector.show(points)
        try:
            landmarks = landmarksOf(points) if points else []
        except RecordError:  # the panel's status line reports it
            landmarks = []
        self.table.show(landmarks)
        if points and isBeingPlaced(points):  # select what the next click will place
            start = max(0, points.GetControlPointPlacementStartIndex())
            waiting = [one.name for one in landmarks[start:] + landmarks[:start] if one.status == "not placed"]
            if waiting:
                self.table.select(waiting[0])
        selected = self.table.selected
        ui.placeButton.enabled = bool(selected)
        ui.absentButton.enabled = bool(selected and selected.status != "marked absent")
        ui.unpinButton.enabled = bool(selected and record and selected.name in record.pins)
        ui.undoButton.enabled = bool(record and record.history)
        ui.modelFrame.visible = bool(record)
        if record:
            ui.conservativeSlider.value = record.conservative
            numbers = {"number": record.alternative + 1, "count": record.alternatives}
            ui.alternativeLabel.text = _("Solution {number} of {count}").format(**numbers) * bool(record.alternatives)

    def _selectedName(self) -> str:
        return self.table.selected.name if self.table.selected else ""

    def _resolve(self, points: Node, then: Callable[[None], None] | None = None, **choices: Any) -> None:
        logic = self.context.logic
        self.activity.run(_("Solving"), lambda: logic.startResolve(points, **choices), then, quiet=True)

    def _centre(self) -> None:
        if (selected := self.table.selected) and worldPosition(self.points, selected.row):
            views.centreOn(self.points, selected.row)

    def _onRowChanged(self) -> None:
        selected = self.table.selected
        if selected and selected.status == "not placed" and isBeingPlaced(self.points):
            self.points.SetControlPointPlacementStartIndex(selected.row)
        self._centre()
        self._updateHeatmap()

    def _place(self) -> None:
        if selected := self.table.selected:
            self.watcher.placeAgain(self.points, selected.row)

    def _markAbsent(self) -> None:
        if selected := self.table.selected:
            self.points.SetNthControlPointPositionMissing(selected.row)
            if isBeingPlaced(self.points) and not self.points.GetNumberOfUndefinedControlPoints():
                views.stopPlacing()
            if recordOf(self.points):
                self._resolve(self.points, pins={selected.name: None})

    def _shift(self, members: int) -> None:
        logic, points, name = self.context.logic, self.points, self._selectedName() or None
        self.activity.run(_("Solving"), lambda: logic.startShift(points, members, name), quiet=True)

    def _nextAlternative(self) -> None:
        points, record = self.points, recordOf(self.points)
        if record is None:
            return
        before = landmarksOf(points)

        def selectLargestChange(_none: None) -> None:
            changes = {new.name: _distance(old, new) for old, new in zip(before, landmarksOf(points), strict=False)}
            if points == self.points and any(changes.values()):
                self.table.select(max(changes, key=changes.__getitem__))

        following = record.alternative + 1
        self._resolve(points, selectLargestChange, alternative=following if following != record.alternatives else 0)

    def _updateHeatmap(self) -> None:
        views.hideOverlay(self.settings.node("Heatmap"))
        points, name, record = self.points, self._selectedName(), recordOf(self.points)
        if not (self.ui.heatmapBox.checked and record and name in record.shown):
            return

        def show(heatmap: Node) -> None:
            self.settings.setNode("Heatmap", heatmap)
            if self.ui.heatmapBox.checked and (points, name) == (self.points, self._selectedName()):
                views.showOverlay(heatmap)

        into = self.settings.node("Heatmap") or slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Heatmap")
        self.settings.setNode("Heatmap", into)
        self.activity.run(
            _("Making the heatmap"), lambda: self.context.logic.startHeatmap(points, name, into), show, quiet=True
        )
