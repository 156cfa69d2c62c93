"""Converting between the segments of a segmentation node and masks on a volume's grid."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from ..errors import InputError
from ..geometry.masks import Mask
from ..io.annotations.mask_files import segment_colour, split_labels
from .points import volumesOf
from .state.records import VOLUME_ROLE, segmentDigest
from .volumes import Node, indexToRas, latest, mapPoint

_LABELMAP = "Binary labelmap"


def createSegmentation(volumes: Sequence[Node]) -> Node:
    """Add an empty segmentation node that refers to these volumes and has the first one's geometry."""
    scene, volume = slicer.mrmlScene, volumes[0]
    name = scene.GenerateUniqueName(f"{volume.GetName()} segments")
    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    segmentation.CreateDefaultDisplayNodes()
    segmentation.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for channel in volumes:
        segmentation.AddNodeReferenceID(VOLUME_ROLE, channel.GetID())
    return segmentation


def addSegments(segmentation: Node, names: Mapping[str, int]) -> dict[str, str]:
    """Add an empty segment for each name, with the colour of its number. Returns their IDs by name."""
    segments = segmentation.GetSegmentation()
    areFirst = not segments.GetNumberOfSegments()
    added = {name: segments.AddEmptySegment("", name, segment_colour(number)) for name, number in names.items()}
    if areFirst and added:
        segmentation.CreateClosedSurfaceRepresentation()  # what the 3D view shows; it follows every change
    return added


def volumeOf(segmentation: Node) -> Node | None:
    """The segmentation's reference volume, which Segment Editor also sets; None if it has none."""
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())


def segmentationsOf(volume: Node) -> list[Node]:
    """The segmentations whose reference volume is `volume`, including those of other modules."""
    return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if volumeOf(node) == volume]


def latestOwnSegmentation(volume: Node) -> Node | None:
    """The last segmentation that this module has made with `volume` as its first channel, or None.

    Another module's segments are never chosen unasked, since they would go into the training set.
    """
    return latest(node for node in segmentationsOf(volume) if volumesOf(node)[:1] == [volume])


def namesOf(segmentation: Node) -> dict[str, str]:
    """The segments' names by segment ID."""
    segments = segmentation.GetSegmentation()
    return {segmentId: segments.GetSegment(segmentId).GetName() for segmentId in segments.GetSegmentIDs()}


def isLabelmap(segmentation: Node) -> bool:
    """Whether the segmentation's source representation is a binary label map."""
    return segmentation.GetSegmentation().GetSourceRepresentationName() == _LABELMAP


def masksOf(segmentation: Node, volume: Node) -> dict[str, Mask]:
    """The non-empty segments as masks on the volume's grid, by segment ID. A single slice's masks have two axes."""
    grid, flat, masks = _gridOf(volume), _flatAxes(volume), {}
    for layer, segmentIds in _layers(segmentation):
        low, high = np.reshape(layer.GetExtent(), (3, 2)).T
        isInside = low.min() >= 0 and all(high < grid.GetDimensions())
        toVolume = _transform(segmentation, volume)
        if toVolume or not (isInside and slicer.vtkOrientedImageDataResample.DoGeometriesMatch(layer, grid)):
            own, layer = layer, slicer.vtkOrientedImageData()
            resample = slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage
            resample(own, grid, layer, False, False, toVolume)
        for segmentId, mask in _split(layer, segmentIds):
            masks[segmentId] = Mask(tuple(np.delete(mask.corner, flat).tolist()), mask.voxels.squeeze(flat))
    return masks


def digestsOf(segmentation: Node, volume: Node) -> dict[str, str]:
    """Each segment's `segmentDigest` by ID. It is taken on the segment's own grid, which may be the finer one."""
    names = namesOf(segmentation)
    digests = {segmentId: segmentDigest(name) for segmentId, name in names.items()}
    toVolume, toIndex = _transform(segmentation, volume), np.linalg.inv(indexToRas(volume))
    for layer, segmentIds in _layers(segmentation):
        matrix = vtk.vtkMatrix4x4()
        layer.GetImageToWorldMatrix(matrix)
        for segmentId, mask in _split(layer, segmentIds):
            corner = matrix.MultiplyDoublePoint([*mask.corner, 1])[:3]
            corner = mapPoint(toIndex, toVolume.TransformDoublePoint(corner) if toVolume else corner)
            digests[segmentId] = segmentDigest(names[segmentId], corner, mask.voxels)
    return digests


def clearSegment(segmentation: Node, segmentId: str) -> None:
    """Erase a segment's voxels without notifying the node's observers, so `setMask` must follow.

    Slicer's own methods drop the surfaces of all segments, or make one of the empty map, which fails on a single slice.
    """
    segment = segmentation.GetSegmentation().GetSegment(segmentId)
    if (labels := _labelsOf(layer := segment.GetRepresentation(_LABELMAP))) is not None:
        labels[labels == segment.GetLabelValue()] = 0
        layer.GetPointData().GetScalars().Modified()


def setMask(segmentation: Node, segmentId: str, volume: Node, mask: Mask) -> None:
    """Replace a segment's voxels by a mask on the volume's grid. Only the mask's bounding box is processed.

    Raises:
        InputError: If Slicer refuses the change.
    """
    labelmap, corner, voxels = _gridOf(volume), list(mask.corner), mask.voxels
    for axis in _flatAxes(volume):
        corner.insert(axis, 0)
        voxels = np.expand_dims(voxels, axis)
    labelmap.SetExtent(
        [end for start, size in zip(corner, voxels.shape, strict=True) for end in (start, start + size - 1)]
    )
    labelmap.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.T.astype(np.uint8).ravel(), deep=True))
    if toSegmentation := _transform(volume, segmentation):
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(labelmap, toSegmentation)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    if not logic.SetBinaryLabelmapToSegment(labelmap, segmentation, segmentId, logic.MODE_REPLACE):
        raise InputError(f"{segmentation.GetName()}: Slicer could not change a segment; its error log says why")


def _flatAxes(volume: Node) -> tuple[int, ...]:
    return tuple(axis for axis, length in enumerate(volume.GetImageData().GetDimensions()) if length == 1)


def _gridOf(volume: Node) -> Node:
    grid = slicer.vtkOrientedImageData()
    grid.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(indexToRas(volume)))
    grid.SetDimensions(volume.GetImageData().GetDimensions())
    return grid


def _transform(source: Node, target: Node) -> Node | None:
    if source.GetTransformNodeID() == target.GetTransformNodeID():
        return None
    transform = vtk.vtkGeneralTransform()
    parents = source.GetParentTransformNode(), target.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
    return transform


def _layers(segmentation: Node) -> list[tuple[Node, dict[int, str]]]:
    """Each label map that segments share, with their IDs by label value."""
    segments = segmentation.GetSegmentation()
    if not isLabelmap(segmentation):
        segmentation.CreateBinaryLabelmapRepresentation()
    layers: dict[int, tuple[Node, dict[int, str]]] = {}
    for segmentId in segments.GetSegmentIDs():
        segment = segments.GetSegment(segmentId)
        if (layer := segment.GetRepresentation(_LABELMAP)) is not None and not layer.IsEmpty():
            layers.setdefault(id(layer), (layer, {}))[1][segment.GetLabelValue()] = segmentId
    return list(layers.values())


def _labelsOf(layer: Node | None) -> np.ndarray | None:
    """A view of the voxels, as [x, y, z]."""
    if layer is None or layer.IsEmpty() or (scalars := layer.GetPointData().GetScalars()) is None:
        return None
    return numpy_support.vtk_to_numpy(scalars).reshape(layer.GetDimensions()[::-1]).T


def _split(layer: Node, segmentIds: dict[int, str]) -> Iterator[tuple[str, Mask]]:
    if (labels := _labelsOf(layer)) is None:
        return
    for value, mask in split_labels(labels, Path("the segmentation")):
        if value in segmentIds:
            yield segmentIds[value], Mask(tuple(np.add(mask.corner, layer.GetExtent()[::2]).tolist()), mask.voxels)
