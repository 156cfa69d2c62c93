"""Controlling Slicer's views and its mouse mode."""

import numpy as np
import slicer
import vtk

from ..localization import recordOf
from ..points import volumesOf
from ..volumes import Node, indexToRas, isSingleSlice

_ORIENTATIONS = ("Sagittal", "Coronal", "Axial")  # across R, A and S


def _layers() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")


def shownVolume() -> Node | None:
    """The background volume of the first slice view that has one, or None."""
    identifiers = (layers.GetBackgroundVolumeID() for layers in _layers())
    return next((slicer.mrmlScene.GetNodeByID(identifier) for identifier in identifiers if identifier), None)


def showVolume(volume: Node) -> None:
    """Make the volume the background of all slice views, so that points are never judged on another image."""
    if all(layers.GetBackgroundVolumeID() == volume.GetID() for layers in _layers()):
        return
    slicer.util.setSliceViewerLayers(background=volume)
    if isSingleSlice(volume):
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.RotateToVolumePlane(volume)
    slicer.app.applicationLogic().FitSliceToAll()


def showPlane(volume: Node, axis: int) -> None:
    """Have a visible slice view show the volume's own slices across one of its IJK axes.

    The view that is nearest to that plane is turned, so a layout that has a sagittal view keeps its axial one.
    """
    toWorld = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(volume.GetParentTransformNode(), None, toWorld)
    across = np.array(toWorld.TransformVectorAtPoint(volume.GetOrigin(), indexToRas(volume)[:3, axis].tolist()))
    across /= np.linalg.norm(across)
    every = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    if not every:
        return
    visible = [view for view in every if view.IsViewVisibleInLayout()] or every
    view = max(visible, key=lambda one: abs(_axes(one) @ across)[2])
    before = _axes(view)
    if np.argmax(np.abs(before @ across)) != 2:
        view.SetOrientation(_ORIENTATIONS[np.argmax(np.abs(across))])
    view.RotateToVolumePlane(volume)
    if not np.allclose(_axes(view), before, atol=1e-3):
        slicer.app.applicationLogic().GetSliceLogic(view).FitSliceToAll()


def _axes(view: Node) -> np.ndarray:
    """A slice view's rightward and upward directions and its normal, as rows."""
    return slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :3].T


def showModelPlane(points: Node | None) -> None:
    """If a slice model has found these points in a volume, show that model's plane."""
    if (record := recordOf(points)) and record.sliceAxis is not None and (volumes := volumesOf(points)):
        showPlane(volumes[0], record.sliceAxis)


def showOverlay(heatmap: Node) -> None:
    """Make the heatmap the foreground of all slice views."""
    slicer.util.setSliceViewerLayers(foreground=heatmap, foregroundOpacity=0.6)


def hideOverlay(heatmap: Node | None) -> None:
    """Remove the heatmap from the slice views that show it as their foreground."""
    for layers in _layers():
        if heatmap and layers.GetForegroundVolumeID() == heatmap.GetID():
            layers.SetForegroundVolumeID(None)


def centreOn(points: Node, row: int) -> None:
    """Centre the slice views on a control point."""
    slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(points.GetID(), row, True)


def showSliceOf(points: Node, row: int) -> None:
    """Move the slice views to a control point's slices, without panning."""
    slicer.modules.markups.logic().JumpSlicesToNthPointInMarkup(points.GetID(), row, False)


def interactionNode() -> Node:
    """The node that holds the mouse mode."""
    return slicer.app.applicationLogic().GetInteractionNode()


def startPlacing(points: Node, row: int, persistent: bool) -> None:
    """Let the next click place that control point; with `persistent`, later clicks place the other unplaced ones."""
    markups = slicer.modules.markups.logic()
    markups.SetActiveList(points)
    points.SetControlPointPlacementStartIndex(row)
    markups.StartPlaceMode(persistent)


def stopPlacing() -> None:
    """Leave place mode."""
    interactionNode().SwitchToViewTransformMode()


def centre3D(segmentation: Node) -> None:
    """Translate each 3D camera so that it looks at the centre of the segments."""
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
    """Switch to Segment Editor with these nodes, which it takes from its singleton parameter node."""
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    if editor is None:
        editor = slicer.vtkMRMLSegmentEditorNode()
        editor.SetSingletonTag("SegmentEditor")
        editor = slicer.mrmlScene.AddNode(editor)
    editor.SetAndObserveSegmentationNode(segmentation)
    editor.SetAndObserveSourceVolumeNode(volume)
    slicer.util.selectModule("SegmentEditor")
