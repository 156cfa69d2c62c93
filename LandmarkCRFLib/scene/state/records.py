"""The schema of every stored record, with the definitions that its meaning depends on.

Field names are the stored keys. Adding, removing, renaming or reinterpreting a field, a node reference or a digest
needs a higher version and an entry in `migrations`.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from .schema import Constraint, Record

# Node reference roles. They belong to the version of the referring node's record.
VOLUME_ROLE = "LandmarkCRF.Volume"  # from a point list or a segmentation to its volume, one for each channel
TRANSFORM_ROLE = "LandmarkCRF.VolumeTransform"  # from either to the volume's parent transform when it was last saved
POINTS_ROLE = "LandmarkCRF.Points"  # from a segmentation to its point list
CHANNEL_ROLE = "LandmarkCRF.Channel"  # from a reviewed case's first volume to all of its volumes

HEATMAP_ATTRIBUTE = "LandmarkCRF.Heatmap"  # of a volume that is a heatmap: its landmark's name
CREDIT_ATTRIBUTE = "LandmarkCRF.Credit"  # of the example's volume: its source and licence, as plain text

Index = Annotated[
    list[float], Constraint("three finite numbers", lambda ijk: len(ijk) == 3 and all(map(math.isfinite, ijk)))
]
"""A position in a volume node's continuous IJK coordinates, which stay valid when the volume is moved."""

IndexPins = dict[str, Index | None]
"""By landmark name, where the user has pinned it, or None for absent."""

Placement = Annotated[
    list[list[float]], Constraint("a 4 x 4 matrix", lambda rows: [len(row) for row in rows] in ([4] * 4, []))
]
"""A volume's IJK-to-RAS matrix, without its parent transform. Empty until there is a result."""

Share = Annotated[float, Constraint("a number from 0 to 1", lambda value: 0 <= value <= 1)]
Build = Literal["cpu", "cuda"]


class NodeRecord(Record):
    """A record that is stored in an attribute of a node, and so saved with the scene."""

    ATTRIBUTE: ClassVar[str]


@dataclass
class Choices:
    """The user's input to a solve."""

    pins: IndexPins
    conservative: Share
    alternative: int


@dataclass
class LocalizationRecord(NodeRecord):
    """The state of a point list that a model has filled: all that is needed to solve it again."""

    FORMAT = "landmarkcrf-localization"
    VERSION = 2
    ATTRIBUTE = "LandmarkCRF.Localization"
    REMEDY = "Localize again to get a new point list"

    model: str  # a ready model's name, or the path of the file
    digest: str  # SHA-256 of the file's bytes, in hexadecimal
    spacingMm: float | None  # a picture's pixel size
    shown: dict[str, Index | None]  # where each point was last put; one that is elsewhere was moved by the user
    placement: Placement = field(default_factory=list)  # at that time
    pins: IndexPins = field(default_factory=dict)
    conservative: Share = 0.0
    alternative: int = 0  # 0 is the best solution
    alternatives: int | None = None  # the number of solutions, once the worker has counted them
    confidence: dict[str, float] = field(default_factory=dict)
    solvedFor: Choices | None = None  # what `shown` and `confidence` answer
    history: list[tuple[IndexPins, int]] = field(default_factory=list)  # earlier pins and alternative, oldest first
    sliceAxis: Literal[0, 1, 2] | None = None  # the IJK axis across which a slice model has searched a volume

    @property
    def choices(self) -> Choices:
        """A copy of the current pins, conservative factor and alternative."""
        return Choices(dict(self.pins), self.conservative, self.alternative)


@dataclass
class StructureEntry:
    """What the segmenter last made for one structure."""

    position: Index | None = None  # of its landmark at that time
    segmentId: str | None = None  # None if the mask was empty
    digest: str = ""  # `segmentDigest` at that time; a segment with another digest has been edited


@dataclass
class SegmentationRecord(NodeRecord):
    """The state of a segmentation node that a segmenter has filled."""

    FORMAT = "landmarkcrf-segmentation"
    VERSION = 2
    ATTRIBUTE = "LandmarkCRF.Segmentation"
    REMEDY = "Segment again to get a new segmentation"

    segmenter: str  # a ready model's name, or the path of the file
    digest: str  # SHA-256 of the file's bytes, in hexadecimal
    spacingMm: float | None  # a picture's pixel size
    entries: dict[str, StructureEntry] = field(default_factory=dict)  # by the name of the structure
    kept: list[str] = field(default_factory=list)  # outdated structures that were not replaced, being edited
    placement: Placement = field(default_factory=list)


def segmentDigest(name: str, corner: Sequence[float] = (), voxels: np.ndarray | None = None) -> str:
    """The digest in a `StructureEntry`. Computed in any other way, every saved segment would count as edited.

    Args:
        name: The segment's name.
        corner: The first voxel of its bounding box, in the volume's IJK coordinates.
        voxels: Its boolean mask within that box, as [i, j, k] on the segment's own grid. None for an empty segment.
    """
    digest = hashlib.sha256(name.encode())
    if voxels is not None:
        rounded = [round(value + 0.1) for value in corner]  # the offset avoids ties on a grid of half the spacing
        digest.update(repr((rounded, voxels.shape)).encode())
        digest.update(np.packbits(voxels).tobytes())
    return digest.hexdigest()[:16]


@dataclass
class SourceFile:
    """The file from which the worker has read a volume."""

    path: str
    contentKey: str  # the volume's when it was read. It holds VTK's modification time, so reopening the scene ends it


@dataclass
class ReviewedCase:
    """The case of a batch that a volume was opened for."""

    identity: str  # repr of the tuple (first image's path, result's path, confidence)
    stateWhenOpened: str  # like a content key, it no longer matches once the scene is reopened


@dataclass
class DicomSpacing:
    """How the spacing that a DICOM file states differs from the one that Slicer gave its volume."""

    shown: list[float]  # the node's spacing when it was read; once the user changes that, theirs holds
    stretch: list[float]  # as in `Grid`; empty if Slicer's spacing is right


@dataclass
class VolumeRecord(NodeRecord):
    """What is known of a volume's origin."""

    FORMAT = "landmarkcrf-volume"
    VERSION = 2
    ATTRIBUTE = "LandmarkCRF.Origin"
    REMEDY = "load the image again"

    picture: bool | None = None  # whether its file states no pixel size; None if that is not known yet
    source: SourceFile | None = None
    review: ReviewedCase | None = None
    dicom: DicomSpacing | None = None  # None unless it is known to come from DICOM


@dataclass
class InstallRecord(Record):
    """The content of `installed.json`: which package folder is in use, and what was installed there."""

    FORMAT = "landmarkcrf-install"
    VERSION = 1
    REMEDY = "install the packages again"

    folder: str  # its name, beside the file
    requirements: list[str]
    torch: Build | None


class PanelRecord(Record):
    """The panel's settings: one text parameter each on the module's parameter node, beside `format` and `version`.

    A setting that is not stored has its default. The node's references are `Volume0`, `Volume1`, ..., `Points`,
    `Segmentation` and `Heatmap`.
    """

    FORMAT = "landmarkcrf-panel"
    VERSION = 2
    REMEDY = "the panel neither reads them from this scene nor saves them with it"

    DEFAULTS: ClassVar[dict[str, Any]] = {  # each also gives its setting's type
        "Channels": 1,
        "PixelSize": 0.0,  # in mm; 0 is unknown
        "Model": "",  # a ready model's name, a path, or none; likewise "Segmenter"
        "ShowHeatmap": False,
        "Segmenter": "",
        "LandmarkNames": "",
        "CaseName": "",
        "TrainingSet": "",
        "ModelOutput": "",
        "Localizer": "",
        "Effort": 1.0,
        "Folds": 1,  # 1 is automatic
        "CrossSegmenter": False,
        "Report": "",
        "BatchImages": "",
        "BatchResults": "",
        "BatchPixelSize": 0.0,
        "ReviewNumber": 0,  # from 1; 0 is before the first case
    }
