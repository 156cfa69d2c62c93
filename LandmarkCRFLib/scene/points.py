"""Markups point lists that hold one named control point for each landmark."""

from collections.abc import Sequence

import numpy as np
import slicer

from ..errors import InputError
from ..names import name_key
from .state.records import VOLUME_ROLE, Index
from .volumes import Node, indexToRas, mapPoint, worldToIndex

UNDEFINED = slicer.vtkMRMLMarkupsNode.PositionUndefined
DEFINED = slicer.vtkMRMLMarkupsNode.PositionDefined
MISSING = slicer.vtkMRMLMarkupsNode.PositionMissing
CONFIDENT_COLOUR, DOUBTFUL_COLOUR = (0.2, 0.9, 1.0), (1.0, 0.55, 0.0)
_SAME_VOXELS = 0.01  # more than saving a scene rounds away


def createPoints(volumes: Sequence[Node], names: Sequence[str]) -> Node:
    """Add a list of unplaced points for these volumes. Raises `InputError` for an empty or repeated name."""
    keys = [name_key(name) for name in names]
    if not keys or not all(keys):
        raise InputError("Give every landmark a name")
    if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"The landmark {twice[0]!r} is named twice")
    scene, title = slicer.mrmlScene, f"{volumes[0].GetName()} landmarks"
    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName(title))
    points.CreateDefaultDisplayNodes()
    display = points.GetDisplayNode()
    display.SetSelectedColor(CONFIDENT_COLOUR)  # a list has two colours, and "selected" chooses between them
    display.SetColor(DOUBTFUL_COLOUR)
    display.SetSliceProjection(True)  # a spine is never all in one slice
    display.SetGlyphScale(2.0)
    display.SetTextScale(2.4)
    with slicer.util.NodeModify(points):
        for name in names:
            points.UnsetNthControlPointPosition(points.AddControlPoint([0, 0, 0], name))
        points.SetFixedNumberOfControlPoints(True)
        points.SetAndObserveTransformNodeID(volumes[0].GetTransformNodeID())
        for volume in volumes:
            points.AddNodeReferenceID(VOLUME_ROLE, volume.GetID())
    return points


def volumesOf(node: Node, role: str = VOLUME_ROLE) -> list[Node]:
    """The volumes that a point list or a segmentation refers to, as far as they are in the scene."""
    volumes = (node.GetNthNodeReference(role, n) for n in range(node.GetNumberOfNodeReferences(role)))
    return [volume for volume in volumes if volume]


def listsOf(volume: Node) -> list[Node]:
    """The point lists whose first channel is `volume`, the latest last."""
    lists = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")
    return [points for points in lists if volumesOf(points)[:1] == [volume]]


def requireOwnPoints(points: Node, volumes: Sequence[Node]) -> None:
    """Raise `InputError` if `points` is no point list, or was made for another volume than these."""
    if not isinstance(points, slicer.vtkMRMLMarkupsNode):
        raise InputError("Choose a point list")
    if volumesOf(points) and volumesOf(points)[0] not in volumes:
        raise InputError(f"{points.GetName()}: these points belong to {volumesOf(points)[0].GetName()}")


def isSamePlace(one: Index | None, other: Index | None) -> bool:
    """Whether two positions are both None, or agree within a hundredth of a voxel."""
    if one is None or other is None:
        return one is other
    return np.allclose(one, other, rtol=0, atol=_SAME_VOXELS)


def labelsOf(points: Node) -> list[str]:
    """The labels of the control points, in the list's order."""
    return [points.GetNthControlPointLabel(row) for row in range(points.GetNumberOfControlPoints())]


def worldPosition(points: Node, row: int) -> tuple[float, ...] | None:
    """A control point's world RAS position, or None if it is not placed."""
    if points.GetNthControlPointPositionStatus(row) != DEFINED:
        return None  # whatever old coordinates the point has kept
    world = [0.0] * 3
    points.GetNthControlPointPositionWorld(row, world)
    return tuple(world)


def indexPosition(points: Node, row: int, volume: Node) -> Index | None:
    """A control point's position in the volume's IJK coordinates, or None if it is not placed."""
    if (world := worldPosition(points, row)) is None:
        return None
    if points.GetTransformNodeID() == volume.GetTransformNodeID():  # spares a warp's inexact inverse
        return mapPoint(np.linalg.inv(indexToRas(volume)), points.GetNthControlPointPosition(row))
    return worldToIndex(volume, world)


def setIndexPosition(points: Node, row: int, volume: Node, index: Index | None) -> None:
    """Place a control point at IJK coordinates of the volume, or mark it as missing if `index` is None."""
    if index is None:
        points.SetNthControlPointPositionMissing(row)
        return
    local = mapPoint(indexToRas(volume), index)
    if points.GetTransformNodeID() != volume.GetTransformNodeID():
        world = [0.0] * 3
        volume.TransformPointToWorld(local, world)
        points.TransformPointFromWorld(world, local)
    points.SetNthControlPointPosition(row, *local, DEFINED)


def isBeingPlaced(points: Node) -> bool:
    """Whether a click in a view would place one of these points."""
    selection = slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    interaction = slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
    placing = interaction and interaction.GetCurrentInteractionMode() == interaction.Place
    return bool(placing and selection.GetActivePlaceNodeID() == points.GetID())
