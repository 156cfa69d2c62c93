"""The logic class for segmenting the structure around each landmark."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..geometry.masks import Mask
from ..io.files import PathLike
from .base_logic import BaseLogic, FileInfo, nameSet
from .example import EXAMPLE
from .jobs import Job, Request, Steps, localSteps
from .logic import LandmarkCRFLogic
from .points import requireOwnPoints
from .segmented import Segmented, isSegmented, positionsOf
from .segments import masksOf
from .state.records import SegmentationRecord, StructureEntry
from .trained_files import MODEL, SEGMENTER
from .training_logic import trainingSteps
from .volumes import Node, Volumes, channelsOf, contentKey, imagePayload, indexToLps, mapAll, requireInScene


@dataclass(frozen=True)
class SegmenterInfo(FileInfo):
    """A segmenter's description. Its `names` are those of its structures."""


class Size(NamedTuple):
    """The measurements of one segment."""

    volume: float  # an area in a single slice
    meanHeight: float
    unit: str  # of the height


class LandmarkCRFSegmentationLogic(BaseLogic):
    """Segments around points, and follows their corrections. Computing needs PyTorch: see `install`."""

    def segment(self, volumes: Volumes, points: Node, segmenter: PathLike, **options: Any) -> Node:
        """Segment the structure at each placed point that has a structure's name.

        Args:
            volumes: A volume node, or one for each channel.
            points: A point list, filled by a model or by hand.
            segmenter: A ready model's name, or the path of a segmenter's file.
            **options: `spacingMm`, as for `localize`, and `previous`. If that is an earlier result for these volumes
                and points, it is filled again, apart from the segments that the user has edited.

        Returns:
            A segmentation node with one segment for each structure that was found.

        Raises:
            InputError: If the segmenter cannot be loaded, or the volumes or points do not fit it.
        """
        return self.worker.run(self.segmentSteps(channelsOf(volumes), points, segmenter, **options))

    def startSegment(self, volumes: Volumes, points: Node, segmenter: PathLike, **options: Any) -> Job[Node]:
        """Start `segment` in the background."""
        return self.worker.start(self.segmentSteps(channelsOf(volumes), points, segmenter, **options))

    def localizeAndSegment(
        self, volumes: Volumes, model: PathLike, segmenter: PathLike, **options: Any
    ) -> tuple[Node, Node]:
        """Localize, and then segment at the points that were found.

        Args:
            volumes: A volume node, or one for each channel.
            model: A ready model's name, or the path of a model's file.
            segmenter: A ready model's name, or the path of a segmenter's file.
            **options: Those of `segment`, and `previousPoints`, which is the `previous` of `localize`.

        Returns:
            The point list and the segmentation node.

        Raises:
            InputError: Before localizing, if the volumes, the model and the segmenter do not fit each other.
        """
        return self.worker.run(self._localizeAndSegmentSteps(channelsOf(volumes), model, segmenter, **options))

    def startLocalizeAndSegment(
        self, volumes: Volumes, model: PathLike, segmenter: PathLike, **options: Any
    ) -> Job[tuple[Node, Node]]:
        """Start `localizeAndSegment` in the background."""
        return self.worker.start(self._localizeAndSegmentSteps(channelsOf(volumes), model, segmenter, **options))

    def update(self, segmentation: Node, replace: Iterable[str] = ()) -> list[str]:
        """Segment again the structures whose points have moved, and their neighbours.

        Args:
            segmentation: A result of `segment`.
            replace: Structures to segment again even if the user has edited them. Other edited segments are kept.

        Returns:
            The names of the structures that were segmented again.

        Raises:
            InputError: If a name is unknown, the node is no segmenter's result, or the segmenter's file has changed.
        """
        return self.worker.run(self._updateSteps(segmentation, replace))

    def startUpdate(self, segmentation: Node, replace: Iterable[str] = ()) -> Job[list[str]]:
        """Start `update` in the background."""
        return self.worker.start(self._updateSteps(segmentation, replace))

    def edited(self, segmentation: Node) -> list[str]:
        """Find the segments that the user has painted, drawn or renamed. Needs no install.

        Args:
            segmentation: A result of `segment`.

        Returns:
            The names of their structures.

        Raises:
            InputError: If the node is no segmenter's result.
        """
        segmented = Segmented(segmentation)
        segmented.followVolumeTransform()
        return segmented.edited(segmented.digests())

    def measure(self, segmentation: Node) -> dict[str, Size]:
        """Measure the segments as they are now, with the user's edits.

        Args:
            segmentation: A result of `segment`.

        Returns:
            By name, each structure's volume and mean height.

        Raises:
            InputError: If the node is no segmenter's result, or the segmenter's file has changed.
        """
        return self.worker.run(self._measureSteps(segmentation))

    def startMeasure(self, segmentation: Node) -> Job[dict[str, Size]]:
        """Start `measure` in the background."""
        return self.worker.start(self._measureSteps(segmentation))

    def train(self, folder: PathLike, segmenter: PathLike | None = None, **options: Any) -> SegmenterInfo:
        """Train a segmenter on the masks of a data set.

        Args:
            folder: The data set.
            segmenter: The file to write. Default: `<folder's name>-segmenter-<next free number>.lcrf` in the folder.
            **options: `split`, `settings`, `seed` and `warn`, as for the training logic's `train`.

        Returns:
            The description of the new segmenter.

        Raises:
            InputError: If the data or the settings cannot be used, or the file cannot be written.
        """
        return self.worker.run(self._trainSteps(folder, segmenter, **options))

    def startTrain(self, folder: PathLike, segmenter: PathLike | None = None, **options: Any) -> Job[SegmenterInfo]:
        """Start `train` in the background."""
        return self.worker.start(self._trainSteps(folder, segmenter, **options))

    def describeSegmenter(self, segmenter: PathLike) -> SegmenterInfo:
        """Describe a segmenter, which needs no PyTorch. With PyTorch, the worker also loads it.

        Args:
            segmenter: A ready model's name, or the path of a file.

        Returns:
            Its structures, channels, unit, plan and card.

        Raises:
            InputError: If the file is not a usable segmenter.
        """
        return self.worker.run(self.describeSegmenterSteps(segmenter))

    def startDescribeSegmenter(self, segmenter: PathLike) -> Job[SegmenterInfo]:
        """Start `describeSegmenter` in the background."""
        return self.worker.start(self.describeSegmenterSteps(segmenter))

    def example(self) -> str:
        """The path of the ready segmenter `lumbar-mr`, which fits the localizing logic's example."""
        return str(EXAMPLE.segmenter)

    def startExample(self) -> Job[str]:
        """Queue `example` as a job."""
        return self.worker.start(localSteps(self.example))

    def segmentSteps(
        self,
        volumes: list[Node],
        points: Node,
        segmenter: PathLike,
        spacingMm: float | None = None,
        previous: Node | None = None,
    ) -> Steps[Node]:
        """The steps of `segment`, for use within another job."""
        requireOwnPoints(points, volumes)
        info = yield from self.describeSegmenterSteps(segmenter)
        entries = {name: StructureEntry() for name in info.names}
        record = SegmentationRecord(SEGMENTER.reference(segmenter), info.digest, spacingMm, entries)
        image = yield from self._loadSteps(volumes, record)
        requireInScene([points])
        if isSegmented(previous) and (earlier := Segmented(previous)).volumes == volumes and earlier.points == points:
            record.entries |= earlier.record.entries
            yield from self._resegmentSteps(earlier, record, image, record.entries, set())
            return previous
        positions = positionsOf(points, volumes[0])
        masks = yield _request("segment", image, volumes, positions, only=info.names, keep={})
        requireInScene([*volumes, points])
        segmented = Segmented.create(volumes, points, record)
        segmented.setSegments(info.names, masks, positions)
        return segmented.node

    def _localizeAndSegmentSteps(
        self,
        volumes: list[Node],
        model: PathLike,
        segmenter: PathLike,
        spacingMm: float | None = None,
        previous: Node | None = None,
        previousPoints: Node | None = None,
    ) -> Steps[tuple[Node, Node]]:
        info = yield from self.describeSegmenterSteps(segmenter)
        files = {"model": MODEL.path(model), "segmenter": info.path}
        yield Request("segmenting.require_compatible", files, needsTorch=True)
        yield from self._loadSteps(volumes, SegmentationRecord(info.path, info.digest, spacingMm))
        points = yield from LandmarkCRFLogic(self.worker).localizeSteps(volumes, model, spacingMm, previousPoints)
        return points, (yield from self.segmentSteps(volumes, points, segmenter, spacingMm, previous))

    def _updateSteps(self, segmentation: Node, replace: Iterable[str]) -> Steps[list[str]]:
        requireInScene([segmentation])
        segmented, replace = Segmented(segmentation), nameSet(replace)
        if unknown := replace - set(segmented.record.entries):
            raise InputError(f"The segmenter has no structure {min(unknown)!r}")
        image = {}
        if replace or segmented.moved():
            image = yield from self._loadSteps(segmented.volumes, segmented.record)
            requireInScene([segmentation])
            segmented = Segmented(segmentation)
        return (
            yield from self._resegmentSteps(segmented, segmented.record, image, {*segmented.moved(), *replace}, replace)
        )

    def _resegmentSteps(
        self,
        before: Segmented,
        record: SegmentationRecord,
        image: dict[str, str],
        wanted: Iterable[str],
        replace: set[str],
    ) -> Steps[list[str]]:
        """Segment `wanted` and their neighbours again, but no edited one outside `replace`. Returns those done."""
        before.followVolumeTransform()
        before.record = record
        digests, masks, positions = before.digests(), _masksOf(before), positionsOf(before.points, before.volumes[0])
        edited, wanted = set(before.edited(digests)) - replace, set(wanted)
        due = ((wanted - edited) | before.neighboursOf(wanted - edited, masks)) - edited
        found = {}
        if due:
            keep = {name: mask for name, mask in masks.items() if name not in due}
            found = yield _request("segment", image, before.volumes, positions, only=list(due), keep=keep)
        requireInScene([before.node, before.points, *before.volumes])
        after = Segmented(before.node)
        record.placement, after.record = after.record.placement, record
        after.followVolumeTransform()
        edited |= {name for name, digest in after.digests().items() if digest != digests.get(name)}  # in the meantime
        record.kept = [name for name in record.entries if name in edited & (wanted | due)]
        done = [name for name in record.entries if name in due - edited]
        after.setSegments(done, found, positions)
        return done

    def _measureSteps(self, segmentation: Node) -> Steps[dict[str, Size]]:
        requireInScene([segmentation])
        segmented = Segmented(segmentation)
        image = yield from self._loadSteps(segmented.volumes, segmented.record)
        segmented.followVolumeTransform()
        positions = positionsOf(segmented.points, segmented.volumes[0])
        sizes = yield _request("measure", image, segmented.volumes, positions, masks=_masksOf(segmented))
        return {name: Size(*size) for name, size in sizes.items()}

    def _loadSteps(self, volumes: list[Node], record: SegmentationRecord) -> Steps[dict[str, str]]:
        """Make sure that the worker has the image and the segmenter, and return the keys of its cache entry."""
        requireInScene(volumes)
        key = contentKey(channelsOf(volumes), record.spacingMm)
        if not (yield Request("segmenting.is_loaded", {"key": key, "digest": record.digest}, needsTorch=True)):
            requireInScene(volumes)
            path = SEGMENTER.path(record.segmenter)
            arguments = {"key": key, "segmenter": path, "image": imagePayload(volumes, record.spacingMm)}
            if not Path(path).is_file() or (yield Request("segmenting.load", arguments)) != record.digest:
                raise InputError(
                    f"{record.segmenter}: this segmenter has changed or gone since the segments were made. "
                    "Choose a segmenter and Segment again; your edits are kept."
                )
        requireInScene(volumes)
        return {"key": key, "digest": record.digest}

    def describeSegmenterSteps(self, segmenter: PathLike) -> Steps[SegmenterInfo]:
        """The steps of `describeSegmenter`, for use within another job."""
        task = "describe" if self.worker.packages.torch else "summarize"
        return SegmenterInfo(**(yield Request(f"segmenting.{task}", {"segmenter": SEGMENTER.path(segmenter)})))

    def _trainSteps(self, folder: PathLike, segmenter: PathLike | None, **options: Any) -> Steps[SegmenterInfo]:
        return SegmenterInfo(**(yield from trainingSteps("segmenter", folder, segmenter, **options)))


def _request(task: str, image: dict[str, str], volumes: list[Node], positions: dict, **arguments: Any) -> Request:
    return Request(f"segmenting.{task}", {**image, "positions": mapAll(indexToLps(volumes[0]), positions), **arguments})


def _masksOf(segmented: Segmented) -> dict[str, Mask]:
    masks = masksOf(segmented.node, segmented.volumes[0])
    return {name: masks[segmentId] for name, segmentId in segmented.segmentIds().items() if segmentId in masks}
