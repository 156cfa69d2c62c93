"""The panel's current volumes, point list and segmentation, which are kept consistent with each other."""

from collections.abc import Callable

import slicer

from ..points import isBeingPlaced, listsOf, volumesOf
from ..segmented import Segmented, isSegmented
from ..segments import latestOwnSegmentation, volumeOf
from ..state.records import HEATMAP_ATTRIBUTE
from ..volumes import Node, latest
from . import views
from .settings import Settings


class Selection:
    """The chosen nodes. Choosing one also shows it in the views, and chooses the nodes that belong to it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.onPointsSelected: Callable[[], None] = lambda: None

    @property
    def volumes(self) -> list[Node]:
        """One volume for each channel; empty until every channel has one."""
        volumes = list(map(self.volume, range(self._settings["Channels"])))
        return volumes if all(volumes) else []

    @property
    def points(self) -> Node:
        """The current point list, or None."""
        return self._settings.node("Points")

    @property
    def segmentation(self) -> Node:
        """The current segmentation, or None."""
        return self._settings.node("Segmentation")

    def volume(self, channel: int) -> Node | None:
        """The volume of one channel, counted from 0."""
        volume = self._settings.node(f"Volume{channel}")
        return None if volume and self.isHeatmap(volume) else volume

    def isHeatmap(self, volume: Node) -> bool:
        """Whether the volume is a heatmap of this module. In older scenes, only the panel's reference tells."""
        return bool(volume.GetAttribute(HEATMAP_ATTRIBUTE)) or volume == self._settings.node("Heatmap")

    def setVolume(self, channel: int, volume: Node | None) -> None:
        """Set the volume of one channel, and change nothing else."""
        self._settings.setNode(f"Volume{channel}", volume)

    def selectVolumes(self, volumes: list[Node]) -> None:
        """Make these the current volumes, with the segmentation that this module last made for them."""
        if volumes[0] != self.volume(0):
            self._settings["CaseName"] = volumes[0].GetName()
            views.hideOverlay(self._settings.node("Heatmap"))
            self.selectSegmentation(latestOwnSegmentation(volumes[0]))
        for channel, volume in enumerate(volumes):
            self.setVolume(channel, volume)
        views.showVolume(volumes[0])

    def selectVolumeWithResults(self, volume: Node) -> None:
        """Make this the first channel, with its latest point list and segmentation, and their other channels."""
        for role in self._settings.roles():
            if role.startswith("Volume") and role != "Volume0":  # another patient's channels must not stay
                self._settings.setNode(role, None)
        segmentation = latestOwnSegmentation(volume)
        volumes = volumesOf(segmentation) if segmentation else [volume]
        self._settings["Channels"] = max(len(volumes), self._settings["Channels"])
        self.selectVolumes(volumes)
        self.selectPoints(latest(listsOf(volume)))

    def selectPoints(self, points: Node | None) -> None:
        """Show these points on their volumes, and hide this module's other point lists."""
        if self.points and self.points != points and isBeingPlaced(self.points):
            views.stopPlacing()
        self._settings.setNode("Points", points)
        if points and (volumes := volumesOf(points)):
            self._settings["Channels"] = len(volumes)
            self.selectVolumes(volumes)
        for other in slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"):
            if volumesOf(other):
                other.SetDisplayVisibility(other == points)
        self.onPointsSelected()

    def selectSegmentation(self, segmentation: Node | None) -> None:
        """Show this segmentation, and hide this module's others."""
        self._settings.setNode("Segmentation", segmentation)
        for other in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if other == segmentation or volumesOf(other):
                other.SetDisplayVisibility(other == segmentation)

    def selectSegmentationWithInputs(self, segmentation: Node | None) -> None:
        """Select a segmentation together with the points and the volume that it was made from."""
        if isSegmented(segmentation):
            self.selectPoints(Segmented(segmentation).points)
        volume = volumeOf(segmentation) if segmentation else None
        if volume and volume != self.volume(0) and not self.isHeatmap(volume):
            self.selectVolumeWithResults(volume)
        self.selectSegmentation(segmentation)
