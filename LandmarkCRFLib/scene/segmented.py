"""A segmentation node that a segmenter has filled, and what tells its segments from the user's edits.

The record is an attribute of the node, so it is saved with the scene.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field

import numpy as np
import slicer

from ..errors import InputError
from ..geometry.masks import Mask
from ..names import name_key
from .points import Index, indexPosition, isSamePlace, labelsOf, volumesOf
from .segments import addSegments, clearSegment, createSegmentation, digestsOf, isLabelmap, namesOf, setMask
from .volumes import Node, indexToRas

_ATTRIBUTE = "LandmarkCRF.Segmentation"
_POINTS_ROLE = "LandmarkCRF.Points"
_TRANSFORM_ROLE = "LandmarkCRF.VolumeTransform"


@dataclass
class Entry:
    position: Index | None = None  # of the landmark, when it was segmented
    segmentId: str | None = None  # None if that gave no voxel
    digest: str = ""  # of the segment as we left it


@dataclass
class Record:
    segmenter: str
    digest: str  # of its file
    spacingMm: float | None
    entries: dict[str, Entry] = field(default_factory=dict)  # by the name of the structure
    kept: list[str] = field(default_factory=list)  # were due, but the user has edited them
    placement: list[list[float]] = field(default_factory=list)  # of the volume


def isSegmented(node: Node | None) -> bool:
    """Whether we can go on with this node."""
    if not (node and node.GetScene() and node.GetAttribute(_ATTRIBUTE)):
        return False
    return bool(isLabelmap(node) and volumesOf(node) and node.GetNodeReference(_POINTS_ROLE))


def positionsOf(points: Node, volume: Node) -> dict[str, Index | None]:
    """By `name_key`, as a segmenter matches names."""
    positions: dict[str, Index | None] = {}
    for row, label in enumerate(labelsOf(points)):
        position = indexPosition(points, row, volume)
        if position and positions.get(name_key(label)):
            raise InputError(f"{points.GetName()}: two points are called {label!r}")
        positions[name_key(label)] = position or positions.get(name_key(label))
    return positions


class Segmented:
    """A short-lived view of the node: make a new one after anything else may have run."""

    def __init__(self, node: Node) -> None:
        if not isSegmented(node):
            raise InputError(
                f"{node.GetName() if node else None}: this is not a segmenter's label map, "
                "or its volume or points have left the scene"
            )
        self.node, self.volumes, self.points = node, volumesOf(node), node.GetNodeReference(_POINTS_ROLE)
        self.record = Record(**json.loads(node.GetAttribute(_ATTRIBUTE)))
        self.record.entries = {name: Entry(**entry) for name, entry in vars(self.record)["entries"].items()}

    @classmethod
    def create(cls, volumes: list[Node], points: Node, record: Record) -> "Segmented":
        node = createSegmentation(volumes)
        node.SetNodeReferenceID(_POINTS_ROLE, points.GetID())
        node.SetAttribute(_ATTRIBUTE, json.dumps(asdict(record)))
        return cls(node)

    def followVolume(self) -> None:
        """Go under the transform that the volume was put under, as the points do."""
        node, volume = self.node, self.volumes[0]
        parent, placement = node.GetNodeReferenceID(_TRANSFORM_ROLE), indexToRas(volume)
        isHardened = not np.allclose(placement, self.record.placement or placement, atol=1e-5)
        if isHardened or parent != volume.GetTransformNodeID():
            if not isHardened and node.GetTransformNodeID() == parent:
                node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
            self.save()

    def moved(self) -> list[str]:
        """The landmarks that are not where they were segmented."""
        positions, entries = positionsOf(self.points, self.volumes[0]), self.record.entries
        return [name for name in entries if not isSamePlace(positions.get(name_key(name)), entries[name].position)]

    def segmentIds(self) -> dict[str, str]:
        """Of the structures that have a segment. One that the user has drawn under a structure's name counts too."""
        names, entries = namesOf(self.node), self.record.entries
        ours = {name: entry.segmentId for name, entry in entries.items() if entry.segmentId in names}
        drawn = {name_key(name): segmentId for segmentId, name in names.items() if segmentId not in ours.values()}
        return {name: segmentId for name in entries if (segmentId := ours.get(name) or drawn.get(name_key(name)))}

    def digests(self) -> dict[str, str]:
        digests = digestsOf(self.node, self.volumes[0])
        return {name: digests[segmentId] for name, segmentId in self.segmentIds().items()}

    def edited(self, digests: Mapping[str, str]) -> list[str]:
        return [name for name, digest in digests.items() if digest != self.record.entries[name].digest]

    def put(self, names: Iterable[str], masks: Mapping[str, Mask], positions: Mapping[str, Index | None]) -> None:
        """A segment that is replaced keeps its ID and its colour."""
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
                entries[name] = Entry(positions.get(name_key(name)), segmentIds[name] if name in masks else None)
                if name in masks:
                    segments.GetSegment(segmentIds[name]).SetName(name)
                    setMask(self.node, segmentIds[name], self.volumes[0], masks[name])
            for name, digest in self.digests().items():
                if name in names:
                    entries[name].digest = digest
            self.save()

    def save(self) -> None:
        self.record.placement = indexToRas(self.volumes[0]).tolist()
        self.node.SetNodeReferenceID(_TRANSFORM_ROLE, self.volumes[0].GetTransformNodeID())
        self.node.SetAttribute(_ATTRIBUTE, json.dumps(asdict(self.record)))

    def crowdedBy(self, names: Iterable[str], masks: Mapping[str, Mask]) -> set[str]:
        """The structures that may have lost voxels to these: those that touch them, and those that came out empty."""
        from scipy.ndimage import binary_dilation

        crowded = set()
        for mask in (masks[name] for name in names if name in masks):
            rim = Mask(tuple(start - 1 for start in mask.corner), binary_dilation(np.pad(mask.voxels, 1)))
            crowded |= {name for name, other in masks.items() if other.within(rim.box)[rim.voxels].any()}
            crowded |= {name for name, entry in self.record.entries.items() if entry.position and not entry.segmentId}
        return crowded
