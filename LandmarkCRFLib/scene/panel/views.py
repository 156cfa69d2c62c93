"""What the panel does to the slice views and the mouse mode."""

import slicer

from ..volumes import Node, isSingleSlice


def _layers() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def shownVolume() -> Node | None:
    identifiers = (layers.GetBackgroundVolumeID() for layers in _layers())
    return next((slicer.mrmlScene.GetNodeByID(identifier) for identifier in identifiers if identifier), None)


def showVolume(volume: Node) -> None:
    """Points must never be placed or judged on another image than their own."""
    if all(layers.GetBackgroundVolumeID() == volume.GetID() for layers in _layers()):
        return
    slicer.util.setSliceViewerLayers(background=volume)
    if isSingleSlice(volume):
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.RotateToVolumePlane(volume)
    slicer.app.applicationLogic().FitSliceToAll()


def showOverlay(heatmap: Node) -> None:
    slicer.util.setSliceViewerLayers(foreground=heatmap, foregroundOpacity=0.6)


def hideOverlay(heatmap: Node | None) -> None:
    for layers in _layers():
        if heatmap and layers.GetForegroundVolumeID() == heatmap.GetID():
            layers.SetForegroundVolumeID(None)


def centreOn(points: Node, row: int) -> None:
    slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(points.GetID(), row, True)


def showSliceOf(points: Node, row: int) -> None:
    """Change slices, but leave the image where it is in each view."""
    slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(points.GetID(), row, False)


def interactionNode() -> Node:
    return slicer.app.applicationLogic().GetInteractionNode()


def startPlacing(points: Node, row: int, goOn: bool) -> None:
    """The next click places that row; with `goOn`, later clicks place the other unplaced ones."""
    markups = slicer.modules.markups.logic()
    markups.SetActiveList(points)
    points.SetControlPointPlacementStartIndex(row)
    markups.StartPlaceMode(goOn)


def stopPlacing() -> None:
    interactionNode().SwitchToViewTransformMode()
