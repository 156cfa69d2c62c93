"""Segmenting the structure around each landmark, with nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..geometry.masks import Mask
from ..io.files import PathLike
from .base_logic import BaseLogic, absolute
from .jobs import Job, Request, Steps
from .logic import LandmarkCRFLogic
from .points import requireOwnPoints
from .segmented import Entry, Record, Segmented, isSegmented, positionsOf
from .segments import masksOf
from .training_logic import trainingSteps
from .volumes import Node, Volumes, channelsOf, contentKey, indexToLps, mapAll, packed, requireInScene


@dataclass(frozen=True)
class SegmenterInfo:
    path: str
    digest: str
    names: tuple[str, ...]  # of the structures
    channels: tuple[str, ...]
    unit: str
    dimension: int
    plan: str


class Size(NamedTuple):
    volume: float  # an area in a single slice
    meanHeight: float
    unit: str  # of the height


class LandmarkCRFSegmentationLogic(BaseLogic):
    """All that computes needs PyTorch: see `install`."""

    def segment(self, volumes: Volumes, points: Node, segmenter: PathLike, **options: Any) -> Node:
        """A segmentation node with one segment for each placed point that has the name of a structure.

        The options are `spacingMm`, as for localizing, and `previous`. If that is an earlier result for these volumes
        and points, it is filled again, apart from the segments that the user has edited.
        """
        return self.worker.run(self.segmentSteps(channelsOf(volumes), points, segmenter, **options))

    def startSegment(self, volumes: Volumes, points: Node, segmenter: PathLike, **options: Any) -> Job[Node]:
        return self.worker.start(self.segmentSteps(channelsOf(volumes), points, segmenter, **options))

    def localizeAndSegment(
        self, volumes: Volumes, model: PathLike, segmenter: PathLike, **options: Any
    ) -> tuple[Node, Node]:
        """The point list and the segmentation. The options are those of `segment`, and `previousPoints`."""
        return self.worker.run(self._bothSteps(channelsOf(volumes), model, segmenter, **options))

    def startLocalizeAndSegment(
        self, volumes: Volumes, model: PathLike, segmenter: PathLike, **options: Any
    ) -> Job[tuple[Node, Node]]:
        return self.worker.start(self._bothSteps(channelsOf(volumes), model, segmenter, **options))

    def update(self, segmentation: Node, replace: Iterable[str] = ()) -> list[str]:
        """Segment again where the points have moved, and return those names. Edits stay unless named in `replace`."""
        return self.worker.run(self._updateSteps(segmentation, replace))

    def startUpdate(self, segmentation: Node, replace: Iterable[str] = ()) -> Job[list[str]]:
        return self.worker.start(self._updateSteps(segmentation, replace))

    def edited(self, segmentation: Node) -> list[str]:
        """The structures whose segment the user has painted, drawn or renamed."""
        segmented = Segmented(segmentation)
        segmented.followVolume()
        return segmented.edited(segmented.digests())

    def measure(self, segmentation: Node) -> dict[str, Size]:
        """Of the segments as they are now, with the user's edits."""
        return self.worker.run(self._measureSteps(segmentation))

    def startMeasure(self, segmentation: Node) -> Job[dict[str, Size]]:
        return self.worker.start(self._measureSteps(segmentation))

    def train(self, folder: PathLike, segmenter: PathLike | None = None, **options: Any) -> SegmenterInfo:
        """Train on the masks of a data set folder. All else is as for the training logic's `train`."""
        return self.worker.run(self._trainSteps(folder, segmenter, **options))

    def startTrain(self, folder: PathLike, segmenter: PathLike | None = None, **options: Any) -> Job[SegmenterInfo]:
        return self.worker.start(self._trainSteps(folder, segmenter, **options))

    def describeSegmenter(self, segmenter: PathLike) -> SegmenterInfo:
        return self.worker.run(self._describeSegmenterSteps(segmenter))

    def startDescribeSegmenter(self, segmenter: PathLike) -> Job[SegmenterInfo]:
        return self.worker.start(self._describeSegmenterSteps(segmenter))

    def example(self) -> str:
        """The path of a segmenter for the localizing logic's example. The first call trains it."""
        return self.worker.run(self._exampleSteps())

    def startExample(self) -> Job[str]:
        return self.worker.start(self._exampleSteps())

    def segmentSteps(
        self,
        volumes: list[Node],
        points: Node,
        segmenter: PathLike,
        spacingMm: float | None = None,
        previous: Node | None = None,
    ) -> Steps[Node]:
        requireOwnPoints(points, volumes)
        info = yield from self._describeSegmenterSteps(segmenter)
        record = Record(info.path, info.digest, spacingMm, {name: Entry() for name in info.names})
        image = yield from self._sendSteps(volumes, record)
        requireInScene([points])
        if isSegmented(previous) and (earlier := Segmented(previous)).volumes == volumes and earlier.points == points:
            record.entries |= earlier.record.entries
            yield from self._redoSteps(earlier, record, image, record.entries, set())
            return previous
        positions = positionsOf(points, volumes[0])
        masks = yield _request("segment", image, volumes, positions, only=info.names, keep={})
        requireInScene([*volumes, points])
        segmented = Segmented.create(volumes, points, record)
        segmented.put(info.names, masks, positions)
        return segmented.node

    def _bothSteps(
        self,
        volumes: list[Node],
        model: PathLike,
        segmenter: PathLike,
        spacingMm: float | None = None,
        previous: Node | None = None,
        previousPoints: Node | None = None,
    ) -> Steps[tuple[Node, Node]]:
        info = yield from self._describeSegmenterSteps(segmenter)
        yield Request("segmenting.pair", {"model": absolute(model), "segmenter": info.path})
        yield from self._sendSteps(volumes, Record(info.path, info.digest, spacingMm))
        points = yield from LandmarkCRFLogic(self.worker).localizeSteps(volumes, model, spacingMm, previousPoints)
        return points, (yield from self.segmentSteps(volumes, points, segmenter, spacingMm, previous))

    def _updateSteps(self, segmentation: Node, replace: Iterable[str]) -> Steps[list[str]]:
        requireInScene([segmentation])
        segmented, replace = Segmented(segmentation), {replace} if isinstance(replace, str) else set(replace)
        if unknown := replace - set(segmented.record.entries):
            raise InputError(f"The segmenter has no structure {min(unknown)!r}")
        image = {}
        if replace or segmented.moved():
            image = yield from self._sendSteps(segmented.volumes, segmented.record)
            requireInScene([segmentation])
            segmented = Segmented(segmentation)
        return (yield from self._redoSteps(segmented, segmented.record, image, {*segmented.moved(), *replace}, replace))

    def _redoSteps(
        self, before: Segmented, record: Record, image: dict[str, str], wanted: Iterable[str], replace: set[str]
    ) -> Steps[list[str]]:
        before.followVolume()
        before.record = record
        digests, masks, positions = before.digests(), _masksOf(before), positionsOf(before.points, before.volumes[0])
        edited, wanted = set(before.edited(digests)) - replace, set(wanted)
        due = ((wanted - edited) | before.crowdedBy(wanted - edited, masks)) - edited
        found = {}
        if due:
            keep = {name: mask for name, mask in masks.items() if name not in due}
            found = yield _request("segment", image, before.volumes, positions, only=list(due), keep=keep)
        requireInScene([before.node, before.points, *before.volumes])
        after = Segmented(before.node)
        record.placement, after.record = after.record.placement, record
        after.followVolume()
        edited |= {name for name, digest in after.digests().items() if digest != digests.get(name)}  # in the meantime
        record.kept = [name for name in record.entries if name in edited & (wanted | due)]
        done = [name for name in record.entries if name in due - edited]
        after.put(done, found, positions)
        return done

    def _measureSteps(self, segmentation: Node) -> Steps[dict[str, Size]]:
        requireInScene([segmentation])
        segmented = Segmented(segmentation)
        image = yield from self._sendSteps(segmented.volumes, segmented.record)
        segmented.followVolume()
        positions = positionsOf(segmented.points, segmented.volumes[0])
        sizes = yield _request("measure", image, segmented.volumes, positions, masks=_masksOf(segmented))
        return {name: Size(*size) for name, size in sizes.items()}

    def _sendSteps(self, volumes: list[Node], record: Record) -> Steps[dict[str, str]]:
        """Make sure that the worker has the image and the segmenter. Returns what it knows them by."""
        requireInScene(volumes)
        key = contentKey(channelsOf(volumes), record.spacingMm)
        if not (yield Request("segmenting.has", {"key": key, "digest": record.digest}, needsTorch=True)):
            requireInScene(volumes)
            arguments = {"key": key, "segmenter": record.segmenter, "image": packed(volumes, record.spacingMm)}
            if not Path(record.segmenter).is_file() or (yield Request("segmenting.take", arguments)) != record.digest:
                raise InputError(
                    f"{record.segmenter}: this segmenter has changed or gone since the segments were made. "
                    "Choose a segmenter and Segment again; your edits are kept."
                )
        requireInScene(volumes)
        return {"key": key, "digest": record.digest}

    def _describeSegmenterSteps(self, segmenter: PathLike) -> Steps[SegmenterInfo]:
        request = Request("segmenting.describe", {"segmenter": absolute(segmenter)}, needsTorch=True)
        return SegmenterInfo(**(yield request))

    def _trainSteps(self, folder: PathLike, segmenter: PathLike | None, **options: Any) -> Steps[SegmenterInfo]:
        return SegmenterInfo(**(yield from trainingSteps("segmenter", folder, segmenter, **options)))

    def _exampleSteps(self) -> Steps[str]:
        path = str(self.worker.packages.home / "example-segmenter.lcrf")
        yield Request("example.segmenter", {"path": path}, needsTorch=True)
        return path


def _request(task: str, image: dict[str, str], volumes: list[Node], positions: dict, **arguments: Any) -> Request:
    return Request(f"segmenting.{task}", {**image, "positions": mapAll(indexToLps(volumes[0]), positions), **arguments})


def _masksOf(segmented: Segmented) -> dict[str, Mask]:
    masks = masksOf(segmented.node, segmented.volumes[0])
    return {name: masks[segmentId] for name, segmentId in segmented.segmentIds().items() if segmentId in masks}
