"""Localizing, alone or with segmenting, and the example."""

from collections.abc import Callable

from slicer.i18n import tr as _

from ..example import EXAMPLE, addExample
from ..landmark_rows import landmarksOf
from ..volumes import Node, thinAxisOf
from . import views
from .context import Context
from .input_section import InputSection
from .section import Section


class LocalizeSection(Section):
    """The buttons that run the chosen model.

    Args:
        context: The panel's.
        inputs: Has the pixel size.
        segment: Segments at the selected points. Gets the sentence that begins an offer of PyTorch.
        showSegments: Selects a new segmentation.
    """

    FORM = "Localize"

    def __init__(
        self,
        context: Context,
        inputs: InputSection,
        segment: Callable[[str], None],
        showSegments: Callable[[Node], None],
    ) -> None:
        super().__init__(context)
        self._inputs, self._segment, self._showSegments = inputs, segment, showSegments
        self.onButton(self.ui.bothButton, self._localizeAndSegment)
        self.onButton(self.ui.localizeButton, lambda: self._localize(self._show))
        self.onButton(self.ui.exampleButton, self._tryExample)

    def refresh(self) -> None:
        """Enable the buttons whose inputs are there."""
        super().refresh()
        ui, idle = self.ui, not self.activity.busy
        ui.localizeButton.enabled = ready = idle and bool(self.selection.volumes and self.settings["Model"])
        ui.bothButton.enabled = ready and bool(self.settings["Segmenter"])
        ui.exampleButton.enabled = idle

    def _localize(self, then: Callable[[Node], None]) -> None:
        logic, model = self.context.logic, self.settings["Model"]
        volumes, spacingMm = self.selection.volumes, self._inputs.spacingMm
        views.stopPlacing()
        self.activity.run(
            _("Localizing"),
            lambda: logic.startLocalize(volumes, model, previous=self.selection.points, spacingMm=spacingMm),
            then,
        )

    def _localizeAndSegment(self) -> None:
        logic, files = self.context.segmentationLogic, (self.settings["Model"], self.settings["Segmenter"])
        if not logic.isInstalled(torch=True):
            self._localize(self._showAndOfferSegments)
            return
        volumes = self.selection.volumes
        options = {
            "spacingMm": self._inputs.spacingMm,
            "previous": self.selection.segmentation,
            "previousPoints": self.selection.points,
        }

        def show(nodes: tuple[Node, Node]) -> None:
            self._show(nodes[0])
            self._showSegments(nodes[1])

        views.stopPlacing()
        self.activity.run(
            _("Localizing and segmenting"), lambda: logic.startLocalizeAndSegment(volumes, *files, **options), show
        )

    def _showAndOfferSegments(self, points: Node) -> None:
        """The points come first, so that they stay if PyTorch is declined or cannot be installed."""
        self._show(points)
        if self.settings["Segmenter"]:
            self._segment(_("The landmarks are found. Segmenting around them needs PyTorch."))

    def _show(self, points: Node) -> None:
        """Select a new result, move the slices to it, and report how many landmarks were found."""
        self.selection.selectPoints(points)
        views.showModelPlane(points)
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
        volume, files = addExample(), self.context.files
        for chosen in (files.model, files.segmenter):
            files.choose(chosen, EXAMPLE.name)
        self.selection.selectVolumeWithResults(volume)
        views.showPlane(volume, thinAxisOf(volume))
        self.context.refreshSoon()  # the scan and its credit show behind the question about the install
        self._localizeAndSegment()
