"""Segmenting around the points, and following their corrections."""

from pathlib import Path

import ctk
import slicer
from slicer.i18n import tr as _

from ...errors import InputError
from ..points import labelsOf, volumesOf
from ..segmentation_logic import SegmenterInfo, Size
from ..segmented import Segmented, isSegmented, positionsOf
from ..segments import addSegments, createSegmentation, segmentationsOf, volumeOf
from ..volumes import Node, isSingleSlice
from . import views
from .activity import confirm
from .described import Described
from .section import Section


class SegmentSection(Section):
    FORM = "Segment"

    def setup(self) -> None:
        ui, self.logic = self.ui, self.panel.segmentationLogic
        self.segmenter = Described(_("Loading the segmenter"), self.logic.startDescribeSegmenter, self._onDescribed)
        self._followed: tuple[Node, object] | None = None
        ui.segmenterPath.filters = ctk.ctkPathLineEdit.Files
        ui.segmenterPath.nameFilters = [_("LandmarkCRF segmenters (*.lcrf)")]
        self.bind(ui.segmenterPath, "currentPath", "currentPathChanged(QString)", "Segmenter")
        ui.segmentsSelector.setMRMLScene(slicer.mrmlScene)
        chosen = ui.segmentsSelector.currentNode
        self.onUser(ui.segmentsSelector, "currentNodeChanged(vtkMRMLNode*)", lambda: self._onChosen(chosen()))
        self.onButton(ui.bothButton, self._localizeAndSegment)
        self.onButton(ui.segmentButton, self._segment)
        self.onButton(ui.measureButton, self._measure)
        self.onButton(ui.replaceButton, self._replaceEdited)
        self.onUser(ui.editorButton, "clicked()", self._edit)

    @property
    def segmentation(self) -> Node:
        return self.settings.node("Segmentation")

    def select(self, segmentation: Node | None) -> None:
        """Show it, and hide our others."""
        self.settings.setNode("Segmentation", segmentation)
        for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if other == segmentation or volumesOf(other):
                other.SetDisplayVisibility(other == segmentation)

    def selectFor(self, volume: Node) -> None:
        """Another module's segments are never chosen unasked, since they would go into the training set."""
        self.select([None, *filter(volumesOf, segmentationsOf(volume))][-1])

    def refresh(self) -> None:
        super().refresh()
        ui, panel, segmentation = self.ui, self.panel, self.segmentation
        installed = self.logic.isInstalled(torch=True) and self.logic.worker.packages.current()
        self.segmenter.follow(self.settings.text("Segmenter"), installed, panel.activity)
        ui.segmentsSelector.setCurrentNode(segmentation)
        segmented = Segmented(segmentation) if isSegmented(segmentation) else None
        ready = bool(panel.inputs.volumes and ui.segmenterPath.currentPath) and not panel.activity.busy
        ui.bothButton.enabled = ready and bool(self.settings.text("Model"))
        ui.segmentButton.enabled = ready and bool(panel.landmarks.points)
        ui.editorButton.enabled = bool(panel.inputs.volumes and (segmentation or panel.landmarks.points))
        ui.measureButton.enabled = ui.replaceButton.enabled = bool(segmented) and not panel.activity.busy
        kept = segmented.record.kept if segmented else []
        ui.keptLabel.visible = ui.replaceButton.visible = bool(kept)
        ui.keptLabel.text = _("Kept as you edited them: {names}").format(names=", ".join(kept))
        if segmented:
            segmented.followVolume()
            self._followPoints(segmented)

    def tryExample(self) -> None:
        def segment(path: str) -> None:
            self.settings.setText("Segmenter", path)
            self.ui.segmentSection.collapsed = False
            if (self.panel.inputs.volumes, self.panel.landmarks.points) == example:
                self._segment()

        example = self.panel.inputs.volumes, self.panel.landmarks.points
        why = _("The example has found its discs. Segmenting them needs PyTorch.")
        self.panel.activity.run(_("Preparing the example"), self.logic.startExample, segment, torch=why)

    def _followPoints(self, segmented: Segmented) -> None:
        """Once for each new state of the points, after the others have been solved around a correction."""
        if self.logic.worker.jobs or not self.panel.landmarks.watcher.isAtRest:
            return
        try:
            state = segmented.node, positionsOf(segmented.points, segmented.volumes[0])
        except InputError as error:
            self.panel.activity.fail(error, quiet=True)
            return
        isKnown = self._followed and self._followed[0] == segmented.node
        isNew, self._followed = state != self._followed, state
        if isNew and (segmented.moved() or (isKnown and segmented.record.kept)):
            self.panel.activity.run(_("Segmenting"), lambda: self.logic.startUpdate(segmented.node), quiet=True)

    def _onDescribed(self, segmenter: SegmenterInfo) -> None:
        if not self.settings.text("Model"):
            self.settings.setText("Channels", str(len(segmenter.channels)))

    def _onChosen(self, segmentation: Node | None) -> None:
        if isSegmented(segmentation):
            self.panel.landmarks.select(Segmented(segmentation).points)
        if segmentation and (volume := volumeOf(segmentation)) and volume != self.settings.node("Volume0"):
            self.panel.inputs.selectWithPoints(volume)
        self.select(segmentation)

    def _segment(self) -> None:
        panel, segmenter = self.panel, self.settings.text("Segmenter")
        volumes, points = panel.inputs.volumes, panel.landmarks.points
        options = {"spacingMm": panel.inputs.spacingMm, "previous": self.segmentation}
        views.stopPlacing()
        panel.activity.run(
            _("Segmenting"),
            lambda: self.logic.startSegment(volumes, points, segmenter, **options),
            self._show,
            torch=self._why(),
        )

    def _localizeAndSegment(self) -> None:
        panel, files = self.panel, (self.settings.text("Model"), self.settings.text("Segmenter"))
        volumes, spacingMm = panel.inputs.volumes, panel.inputs.spacingMm
        options = {"spacingMm": spacingMm, "previous": self.segmentation, "previousPoints": panel.landmarks.points}

        def show(nodes: tuple[Node, Node]) -> None:
            panel.localize.show(nodes[0])
            self._show(nodes[1])

        views.stopPlacing()
        panel.activity.run(
            _("Localizing and segmenting"),
            lambda: self.logic.startLocalizeAndSegment(volumes, *files, **options),
            show,
            torch=self._why(),
        )

    def _why(self) -> str:
        return _("Segmenting needs PyTorch.")

    def _show(self, segmentation: Node) -> None:
        isNew = segmentation != self.segmentation
        self._onChosen(segmentation)
        segmented = Segmented(segmentation)
        self._followed = segmentation, positionsOf(segmented.points, segmented.volumes[0])
        if isNew:
            views.centre3D(segmentation)
        found, entries = segmented.segmentIds(), segmented.record.entries
        text = _("Structures segmented: {count}. They follow when you correct a point.").format(count=len(found))
        if empty := [name for name, entry in entries.items() if entry.position and name not in found]:
            text += " " + _("Nothing was found at {names}.").format(names=", ".join(empty))
        self.panel.activity.say(text)

    def _replaceEdited(self) -> None:
        segmentation = self.segmentation
        kept = Segmented(segmentation).record.kept
        if confirm(_("Segment {names} again? Your edits to them are lost.").format(names=", ".join(kept))):
            self.panel.activity.run(
                _("Segmenting"), lambda: self.logic.startUpdate(segmentation, kept), torch=self._why()
            )

    def _measure(self) -> None:
        segmentation, isFlat = self.segmentation, isSingleSlice(Segmented(self.segmentation).volumes[0])
        line = _("{name}: {volume:.5g} {unit}{power}, mean height {meanHeight:.3g} {unit}")
        power = "\N{SUPERSCRIPT TWO}" if isFlat else "\N{SUPERSCRIPT THREE}"

        def show(sizes: dict[str, Size]) -> None:
            lines = (line.format(name=name, power=power, **size._asdict()) for name, size in sizes.items())
            self.panel.activity.say("\n".join(lines))

        self.panel.activity.run(_("Measuring"), lambda: self.logic.startMeasure(segmentation), show, torch=self._why())

    def _edit(self) -> None:
        volume, points = self.panel.inputs.volumes[0], self.panel.landmarks.points
        if not self.segmentation:
            self.select(createSegmentation(self.panel.inputs.volumes))
            addSegments(self.segmentation, {name: number for number, name in enumerate(labelsOf(points))})
        views.stopPlacing()
        views.openSegmentEditor(self.segmentation, volume)

    def use(self, segmenter: SegmenterInfo) -> None:
        self.settings.setText("Segmenter", segmenter.path)
        self.ui.segmentSection.collapsed = False
        text = _("Trained {file}, which Segment now uses. Structures: {count}.")
        self.panel.activity.say(text.format(file=Path(segmenter.path).name, count=len(segmenter.names)))
