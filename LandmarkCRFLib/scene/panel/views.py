"""What the panel does to the views and the mouse mode."""

import numpy as np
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


def centre3D(segmentation: Node) -> None:
    """Turn no camera, but move each so that it looks at the segments."""
    bounds = [0.0] * 6
    segmentation.GetRASBounds(bounds)
    if bounds[0] <= bounds[1]:
        centre = np.reshape(bounds, (3, 2)).mean(1)
        for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
            position = centre + np.subtract(camera.GetPosition(), camera.GetFocalPoint())
            camera.SetFocalPoint(centre.tolist())
            camera.SetPosition(position.tolist())
            camera.ResetClippingRange()


def openSegmentEditor(segmentation: Node, volume: Node) -> None:
    """That module takes its inputs from a node of its own, which it makes only if there is none."""
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    if editor is None:
        editor = slicer.vtkMRMLSegmentEditorNode()
        editor.SetSingletonTag("SegmentEditor")
        editor = slicer.mrmlScene.AddNode(editor)
    editor.SetAndObserveSegmentationNode(segmentation)
    editor.SetAndObserveSourceVolumeNode(volume)
    slicer.util.selectModule("SegmentEditor")
