"""A segmentation node that a segmenter has filled, and the detection of the user's edits to it."""

from collections.abc import Iterable, Mapping

import numpy as np
import slicer

from ..errors import InputError
from ..geometry.masks import Mask
from ..names import name_key
from .points import indexPosition, isSamePlace, labelsOf, volumesOf
from .segments import addSegments, clearSegment, createSegmentation, digestsOf, isLabelmap, namesOf, setMask
from .state.records import POINTS_ROLE, TRANSFORM_ROLE, Index, SegmentationRecord, StructureEntry
from .state.storage import readableRecord, readRecord, writeRecord
from .volumes import Node, hasPlacement, indexToRas, isInScene


def isSegmented(node: Node | None) -> bool:
    """Whether `Segmented(node)` would succeed."""
    return bool(readableRecord(node, SegmentationRecord)) and _isComplete(node)


def _isComplete(node: Node) -> bool:
    """Whether the node is a label map in the scene, with its volume and its points."""
    return bool(isInScene(node) and isLabelmap(node) and volumesOf(node) and node.GetNodeReference(POINTS_ROLE))


def positionsOf(points: Node, volume: Node) -> dict[str, Index | None]:
    """The points' IJK positions by `name_key`. Raises `InputError` if two placed points have one name."""
    positions: dict[str, Index | None] = {}
    for row, label in enumerate(labelsOf(points)):
        position = indexPosition(points, row, volume)
        if position and positions.get(name_key(label)):
            raise InputError(f"{points.GetName()}: two points are called {label!r}")
        positions[name_key(label)] = position or positions.get(name_key(label))
    return positions


class Segmented:
    """A segmentation node with its record, its volumes and its points.

    The record is a copy, so make a new instance after any other code may have changed the node.

    Raises:
        InputError: If the node has no readable record, is no label map, or its volume or points have left the scene.
    """

    def __init__(self, node: Node) -> None:
        record = readRecord(node, SegmentationRecord)
        if not (record and _isComplete(node)):
            raise InputError(
                f"{node.GetName() if node else None}: this is not a segmenter's label map, "
                "or its volume or points have left the scene"
            )
        self.node, self.volumes, self.points = node, volumesOf(node), node.GetNodeReference(POINTS_ROLE)
        self.record = record

    @classmethod
    def create(cls, volumes: list[Node], points: Node, record: SegmentationRecord) -> "Segmented":
        """Add an empty segmentation node for these volumes and points, with that record."""
        node = createSegmentation(volumes)
        node.SetNodeReferenceID(POINTS_ROLE, points.GetID())
        writeRecord(node, record)
        return cls(node)

    def followVolumeTransform(self) -> None:
        """If the volume's parent transform has changed, put the segmentation under the new one too."""
        node, volume = self.node, self.volumes[0]
        parent, isHardened = node.GetNodeReferenceID(TRANSFORM_ROLE), not hasPlacement(volume, self.record.placement)
        if isHardened or parent != volume.GetTransformNodeID():
            if not isHardened and node.GetTransformNodeID() == parent:
                node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
            self.save()

    def moved(self) -> list[str]:
        """The structures whose landmarks have moved since they were segmented."""
        positions, entries = positionsOf(self.points, self.volumes[0]), self.record.entries
        return [name for name in entries if not isSamePlace(positions.get(name_key(name)), entries[name].position)]

    def segmentIds(self) -> dict[str, str]:
        """The segment IDs by structure. A segment that the user has added under a structure's name counts too."""
        names, entries = namesOf(self.node), self.record.entries
        ours = {name: entry.segmentId for name, entry in entries.items() if entry.segmentId in names}
        drawn = {name_key(name): segmentId for segmentId, name in names.items() if segmentId not in ours.values()}
        return {name: segmentId for name in entries if (segmentId := ours.get(name) or drawn.get(name_key(name)))}

    def digests(self) -> dict[str, str]:
        """The current digest of each structure's segment."""
        digests = digestsOf(self.node, self.volumes[0])
        return {name: digests[segmentId] for name, segmentId in self.segmentIds().items()}

    def edited(self, digests: Mapping[str, str]) -> list[str]:
        """The structures whose digest in `digests` differs from the recorded one."""
        return [name for name, digest in digests.items() if digest != self.record.entries[name].digest]

    def setSegments(
        self, names: Iterable[str], masks: Mapping[str, Mask], positions: Mapping[str, Index | None]
    ) -> None:
        """Replace the segments of `names` by `masks`, and record `positions` as where they were segmented.

        A replaced segment keeps its ID and its colour. That of a name without a mask is removed.
        """
        segments, entries, segmentIds = self.node.GetSegmentation(), self.record.entries, self.segmentIds()
        names = list(names)
        with slicer.util.NodeModify(self.node):
            for name in filter(segmentIds.__contains__, names):  # first, or overlaps with them would add layers
                if name in masks:
                    clearSegment(self.node, segmentIds[name])
                else:
                    segments.RemoveSegment(segmentIds[name])
            new = (name for name in names if name in masks and name not in segmentIds)
            segmentIds |= addSegments(self.node, {name: list(entries).index(name) for name in new})
            for name in names:
                segmentId = segmentIds[name] if name in masks else None
                entries[name] = StructureEntry(positions.get(name_key(name)), segmentId)
                if name in masks:
                    segments.GetSegment(segmentIds[name]).SetName(name)
                    setMask(self.node, segmentIds[name], self.volumes[0], masks[name])
            for name, digest in self.digests().items():
                if name in names:
                    entries[name].digest = digest
            self.save()

    def save(self) -> None:
        """Write the record to the node, with the volume's current placement and parent transform."""
        self.record.placement = indexToRas(self.volumes[0]).tolist()
        self.node.SetNodeReferenceID(TRANSFORM_ROLE, self.volumes[0].GetTransformNodeID())
        writeRecord(self.node, self.record)

    def neighboursOf(self, names: Iterable[str], masks: Mapping[str, Mask]) -> set[str]:
        """The structures that may have lost voxels to `names`: those that touch them, and the empty ones."""
        from scipy.ndimage import binary_dilation

        neighbours = set()
        for mask in (masks[name] for name in names if name in masks):
            rim = Mask(tuple(start - 1 for start in mask.corner), binary_dilation(np.pad(mask.voxels, 1)))
            neighbours |= {name for name, other in masks.items() if other.within(rim.box)[rim.voxels].any()}
            neighbours |= {
                name for name, entry in self.record.entries.items() if entry.position and not entry.segmentId
            }
        return neighbours
