"""Segmenting around the points, and following their corrections."""

from pathlib import Path

from slicer.i18n import tr as _

from ...errors import InputError
from ..points import labelsOf
from ..segmentation_logic import SegmenterInfo, Size
from ..segmented import Segmented, isSegmented, positionsOf
from ..segments import addSegments, createSegmentation
from ..volumes import Node, isSingleSlice
from . import views
from .activity import confirm
from .context import Context
from .input_section import InputSection
from .node_selector import NodeSelector
from .section import Section
from .watcher import PointWatcher


def whySegmentingNeedsTorch() -> str:
    """The sentence that begins the offer to install PyTorch."""
    return _("Segmenting needs PyTorch.")


class SegmentSection(Section):
    """The Segment section. It updates the segments whenever `watcher` is idle after a point has moved."""

    FORM = "Segment"

    def __init__(self, context: Context, inputs: InputSection, watcher: PointWatcher) -> None:
        super().__init__(context)
        ui, self.logic = self.ui, self.context.segmentationLogic
        self._inputs, self._watcher = inputs, watcher
        self._lastPoints: tuple[Node, object] | None = None
        self._selector = NodeSelector(ui.segmentsSelector, context, self.selection.selectSegmentationWithInputs)
        self.onButton(ui.segmentButton, lambda: self.segment(whySegmentingNeedsTorch()))
        self.onButton(ui.measureButton, self._measure)
        self.onButton(ui.replaceButton, self._replaceEdited)
        self.onUser(ui.editorButton, "clicked()", self._edit)

    def refresh(self) -> None:
        """Update the controls, and start an update of the segments if their points have moved."""
        super().refresh()
        ui, segmentation = self.ui, self.selection.segmentation
        self._selector.show(segmentation)
        segmented = Segmented(segmentation) if isSegmented(segmentation) else None
        ready = bool(self.selection.volumes and self.settings["Segmenter"]) and not self.activity.busy
        ui.segmentButton.enabled = ready and bool(self.selection.points)
        ui.editorButton.enabled = bool(self.selection.volumes and (segmentation or self.selection.points))
        ui.measureButton.enabled = ui.replaceButton.enabled = bool(segmented) and not self.activity.busy
        kept = segmented.record.kept if segmented else []
        ui.keptLabel.visible = ui.replaceButton.visible = bool(kept)
        ui.keptLabel.text = _("Kept as you edited them: {names}").format(names=", ".join(kept))
        if segmented:
            segmented.followVolumeTransform()
            self._followPoints(segmented)

    def _followPoints(self, segmented: Segmented) -> None:
        """Start one update for each new state of the points, once the solve after a correction is done."""
        if self.logic.worker.jobs or not self._watcher.isIdle:
            return
        try:
            state = segmented.node, positionsOf(segmented.points, segmented.volumes[0])
        except InputError as error:
            self.activity.fail(error, quiet=True)
            return
        isKnown = self._lastPoints and self._lastPoints[0] == segmented.node
        isNew, self._lastPoints = state != self._lastPoints, state
        if isNew and (segmented.moved() or (isKnown and segmented.record.kept)):
            self.activity.run(_("Segmenting"), lambda: self.logic.startUpdate(segmented.node), quiet=True)

    def segment(self, whyTorch: str) -> None:
        """Segment at the selected points. If PyTorch is missing, `whyTorch` begins the offer to install it."""
        segmenter = self.settings["Segmenter"]
        volumes, points = self.selection.volumes, self.selection.points
        options = {"spacingMm": self._inputs.spacingMm, "previous": self.selection.segmentation}
        views.stopPlacing()
        self.activity.run(
            _("Segmenting"),
            lambda: self.logic.startSegment(volumes, points, segmenter, **options),
            self.show,
            torch=whyTorch,
        )

    def show(self, segmentation: Node) -> None:
        """Select a new result, open this section, and report what was segmented."""
        self.ui.segmentSection.collapsed = False
        isNew = segmentation != self.selection.segmentation
        self.selection.selectSegmentationWithInputs(segmentation)
        segmented = Segmented(segmentation)
        self._lastPoints = segmentation, positionsOf(segmented.points, segmented.volumes[0])
        if isNew:
            views.centre3D(segmentation)
        found, entries = segmented.segmentIds(), segmented.record.entries
        text = _("Structures segmented: {count}. They follow when you correct a point.").format(count=len(found))
        if empty := [name for name, entry in entries.items() if entry.position and name not in found]:
            text += " " + _("Nothing was found at {names}.").format(names=", ".join(empty))
        self.activity.say(text)

    def _replaceEdited(self) -> None:
        segmentation = self.selection.segmentation
        kept = Segmented(segmentation).record.kept
        if confirm(_("Segment {names} again? Your edits to them are lost.").format(names=", ".join(kept))):
            self.activity.run(
                _("Segmenting"), lambda: self.logic.startUpdate(segmentation, kept), torch=whySegmentingNeedsTorch()
            )

    def _measure(self) -> None:
        segmentation = self.selection.segmentation
        isFlat = isSingleSlice(Segmented(segmentation).volumes[0])
        line = _("{name}: {volume:.5g} {unit}{power}, mean height {meanHeight:.3g} {unit}")
        power = "\N{SUPERSCRIPT TWO}" if isFlat else "\N{SUPERSCRIPT THREE}"

        def show(sizes: dict[str, Size]) -> None:
            lines = (line.format(name=name, power=power, **size._asdict()) for name, size in sizes.items())
            self.activity.say("\n".join(lines))

        self.activity.run(
            _("Measuring"), lambda: self.logic.startMeasure(segmentation), show, torch=whySegmentingNeedsTorch()
        )

    def _edit(self) -> None:
        volume, points = self.selection.volumes[0], self.selection.points
        if not self.selection.segmentation:
            self.selection.selectSegmentation(createSegmentation(self.selection.volumes))
            addSegments(self.selection.segmentation, {name: number for number, name in enumerate(labelsOf(points))})
        views.stopPlacing()
        views.openSegmentEditor(self.selection.segmentation, volume)

    def use(self, segmenter: SegmenterInfo) -> None:
        """Choose a segmenter that has just been trained, and say so."""
        self.context.files.choose(self.context.files.segmenter, segmenter.path)
        self.ui.segmentSection.collapsed = False
        text = _("Trained {file}, which Segment now uses. Structures: {count}.")
        self.activity.say(text.format(file=Path(segmenter.path).name, count=len(segmenter.names)))
