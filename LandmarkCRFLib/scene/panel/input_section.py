"""Choosing the volume, or one for each channel."""

from contextlib import suppress
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ..state.records import CREDIT_ATTRIBUTE
from ..state.schema import RecordError
from ..volumes import Node, isPicture, stretchOf
from . import views
from .context import Context
from .node_selector import NodeSelector
from .section import Section


class InputSection(Section):
    """The volume selectors, the pixel size of a picture, and the credit of the example."""

    FORM = "Input"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.selectors: list[NodeSelector] = []
        self._labels: list[Any] = []
        self._registerSelector(self.ui.volumeLabel, self.ui.volumeSelector)
        self.bind(self.ui.pixelSizeBox, "value", "valueChanged(double)", "PixelSize")

    @property
    def spacingMm(self) -> float | None:
        """The pixel size that the user has entered, or None."""
        return self.ui.pixelSizeBox.value or None

    def refresh(self) -> None:
        """Show a selector for each channel, and choose a first volume if none is chosen."""
        super().refresh()
        volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
        free = filter(self._isFree, [views.shownVolume(), *volumes])
        if not self.selection.volume(0) and (first := next(free, None)):
            self.selection.selectVolumeWithResults(first)
        count = self.settings["Channels"]
        while len(self.selectors) < count:
            self._addSelector()
        names = self.context.files.channelNames
        for channel, (label, selector) in enumerate(zip(self._labels, self.selectors, strict=True)):
            label.visible = selector.widget.visible = channel < count
            selector.exclude(list(filter(self.selection.isHeatmap, volumes)))
            selector.show(self.selection.volume(channel))
            if channel < count:
                title = f"{names[channel]}:" if names else _("Channel {number}:").format(number=channel + 1)
                label.text = title if count > 1 else _("Volume:")
        pictures = []
        for volume in volumes:
            with suppress(RecordError):
                stretchOf(volume)  # both are asked of every volume, to record them while its file still tells
                if isPicture(volume):
                    pictures.append(volume)
        self.ui.pixelSizeLabel.visible = self.ui.pixelSizeBox.visible = self.selection.volume(0) in pictures
        credit = (chosen := self.selection.volume(0)) and chosen.GetAttribute(CREDIT_ATTRIBUTE)
        self.ui.creditLabel.text, self.ui.creditLabel.visible = credit or "", bool(credit)

    def _isFree(self, volume: Node | None) -> bool:
        """Whether the volume is an image that the selectors list, and is not chosen for any channel."""
        if not (volume and volume.GetImageData()) or volume.IsA("vtkMRMLLabelMapVolumeNode"):
            return False
        chosen = map(self.selection.volume, range(self.settings["Channels"]))
        return not (volume.GetHideFromEditors() or self.selection.isHeatmap(volume) or volume in chosen)

    def _addSelector(self) -> None:
        label, selector = qt.QLabel(), slicer.qMRMLNodeComboBox()
        label.textFormat = qt.Qt.PlainText
        self.ui.form.layout().insertRow(len(self.selectors), label, selector)
        self._registerSelector(label, selector)

    def _registerSelector(self, label: Any, selector: Any) -> None:
        channel = len(self.selectors)
        self._labels.append(label)
        selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        selector.hideChildNodeTypes = ["vtkMRMLLabelMapVolumeNode"]
        selector.noneEnabled = True  # or it would choose by itself while a scene loads
        selector.addEnabled = selector.removeEnabled = False
        self.selectors.append(NodeSelector(selector, self.context, lambda volume: self._onChosen(channel, volume)))

    def _onChosen(self, channel: int, volume: Node | None) -> None:
        if channel == 0 and volume:
            self.selection.selectVolumeWithResults(volume)
        else:
            self.selection.setVolume(channel, volume)
