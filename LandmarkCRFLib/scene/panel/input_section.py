"""Choosing the volume, or one for each channel."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ..points import listsOf
from ..volumes import Node, isPicture
from . import views
from .section import Section


class InputSection(Section):
    FORM = "Input"

    def setup(self) -> None:
        self.selectors: list[Any] = []
        self._labels: list[Any] = []
        self._adopt(self.ui.volumeLabel, self.ui.volumeSelector)
        self.bind(self.ui.pixelSizeBox, "value", "valueChanged(double)", "PixelSize", lambda text: float(text or 0))

    @property
    def channelCount(self) -> int:
        return int(self.settings.text("Channels") or 1)

    @property
    def volumes(self) -> list[Node]:
        """Empty until every channel has one."""
        volumes = [self.settings.node(f"Volume{channel}") for channel in range(self.channelCount)]
        return volumes if all(volumes) else []

    @property
    def spacingMm(self) -> float | None:
        return self.ui.pixelSizeBox.value or None

    def select(self, volumes: list[Node]) -> None:
        """Make these the current volumes, with the segments that were last made for them."""
        if volumes[0] != self.settings.node("Volume0"):
            self.settings.setText("CaseName", volumes[0].GetName())
            views.hideOverlay(self.settings.node("Heatmap"))
            self.panel.segment.selectFor(volumes[0])
        for channel, volume in enumerate(volumes):
            self.settings.setNode(f"Volume{channel}", volume)
        views.showVolume(volumes[0])

    @property
    def channelNames(self) -> tuple[str, ...]:
        """What the selectors are labelled with; empty if only with numbers."""
        model = self.panel.localize.model.info or self.panel.segment.segmenter.info
        return model.channels if model and len(model.channels) == self.channelCount else ()

    def refresh(self) -> None:
        super().refresh()
        if not self.settings.node("Volume0") and (first := views.shownVolume() or self._anyVolume()):
            self.selectWithPoints(first)
        while len(self.selectors) < self.channelCount:
            self._addSelector()
        names = self.channelNames
        for channel, (label, selector) in enumerate(zip(self._labels, self.selectors, strict=True)):
            label.visible = selector.visible = channel < self.channelCount
            selector.setCurrentNode(self.settings.node(f"Volume{channel}"))
            if channel < self.channelCount:
                title = f"{names[channel]}:" if names else _("Channel {number}:").format(number=channel + 1)
                label.text = title if self.channelCount > 1 else _("Volume:")
        volume = self.settings.node("Volume0")
        self.ui.pixelSizeLabel.visible = self.ui.pixelSizeBox.visible = bool(volume and isPicture(volume))

    def _anyVolume(self) -> Node | None:
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        heatmap = self.settings.node("Heatmap")
        usable = (v for v in volumes if v.GetImageData() and not v.IsA("vtkMRMLLabelMapVolumeNode") and v != heatmap)
        return next((volume for volume in usable if not volume.GetHideFromEditors()), None)

    def _addSelector(self) -> None:
        label, selector = qt.QLabel(), slicer.qMRMLNodeComboBox()
        label.textFormat = qt.Qt.PlainText
        self.ui.form.layout().insertRow(len(self.selectors), label, selector)
        self._adopt(label, selector)

    def _adopt(self, label: Any, selector: Any) -> None:
        channel = len(self.selectors)
        self._labels.append(label)
        self.selectors.append(selector)
        selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        selector.hideChildNodeTypes = ["vtkMRMLLabelMapVolumeNode"]
        selector.noneEnabled = True  # or it would choose by itself while a scene loads
        selector.addEnabled = selector.removeEnabled = False
        selector.setMRMLScene(slicer.mrmlScene)
        self.onUser(selector, "currentNodeChanged(vtkMRMLNode*)", lambda: self._onChosen(channel))

    def _onChosen(self, channel: int) -> None:
        volume = self.selectors[channel].currentNode()
        if channel == 0 and volume:
            self.selectWithPoints(volume)
        else:
            self.settings.setNode(f"Volume{channel}", volume)

    def selectWithPoints(self, volume: Node) -> None:
        for channel in range(1, len(self.selectors)):  # another patient's channels must not stay
            self.settings.setNode(f"Volume{channel}", None)
        self.select([volume])
        self.panel.landmarks.select([None, *listsOf(volume)][-1])
