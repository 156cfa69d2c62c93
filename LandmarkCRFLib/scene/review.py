"""Opening one case of a batch in the scene, and removing it again unless the user has changed it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import slicer

from ..batches.review import ReviewItem
from ..errors import InputError
from ..geometry.masks import Mask
from ..io.files import PathLike
from .jobs import Request, Steps
from .logic import LandmarkCRFLogic
from .points import createPoints, indexPosition, isSamePlace, labelsOf, listsOf, setIndexPosition, volumesOf
from .segmentation_logic import LandmarkCRFSegmentationLogic
from .segments import (
    addSegments,
    createSegmentation,
    digestsOf,
    latestOwnSegmentation,
    masksOf,
    namesOf,
    segmentationsOf,
    setMask,
)
from .state.records import CHANNEL_ROLE, Index, ReviewedCase, VolumeRecord
from .state.storage import readableRecord, writeRecord
from .volumes import Node, indexToLps, isInScene, latest, mapAll, markAsReadFrom, originOf, requireInScene, volumeFrom
from .worker import Worker


class OpenCase(NamedTuple):
    """The nodes of a batch's case: a volume for each channel, and its result."""

    volumes: list[Node]
    points: Node | None
    segmentation: Node | None


def reviewedVolumes() -> list[Node]:
    """The first channel of each open case."""
    return [node for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if _reviewOf(node)]


def openSteps(worker: Worker, item: ReviewItem, model: PathLike | None, segmenter: PathLike | None) -> Steps[OpenCase]:
    """The steps of `LandmarkCRFStudyLogic.openCase`."""
    identity = repr((str(item.images[0]), str(item.result), item.confidence))
    if volume := next((node for node in reviewedVolumes() if _identityOf(node) == identity), None):
        return OpenCase(_channels(volume), latest(listsOf(volume)), latestOwnSegmentation(volume))
    files = {"images": list(map(str, item.images)), "result": item.result and str(item.result)}
    saved = yield Request("studies.read_case", files)
    volumes = [
        volumeFrom(image, f"{item.case} {number}" if number > 1 else item.case)
        for number, image in enumerate(saved["images"], 1)
    ]
    for volume, image in zip(volumes, item.images, strict=True):
        volumes[0].AddNodeReferenceID(CHANNEL_ROLE, volume.GetID())
        markAsReadFrom(volume, image, saved["picture"])
    try:
        points, segmentation = yield from _resultSteps(worker, volumes, item.spacing_mm, saved, model, segmenter)
    except BaseException:
        _remove(*listsOf(volumes[0]), *segmentationsOf(volumes[0]), *volumes)
        raise
    writeRecord(volumes[0], replace(originOf(volumes[0]), review=ReviewedCase(identity, _state(volumes[0]))))
    return OpenCase(volumes, points, segmentation)


def closeCase(volume: Node) -> bool:
    """Remove the case whose first channel is `volume`, unless it has changed. Returns whether it is gone."""
    if not isInScene(volume):
        return True
    if not (review := _reviewOf(volume)) or review.stateWhenOpened != _state(volume):
        return False
    _remove(*listsOf(volume), *segmentationsOf(volume), *_channels(volume))
    return True


def _reviewOf(volume: Node) -> ReviewedCase | None:
    origin = readableRecord(volume, VolumeRecord)
    return origin.review if origin else None


def _identityOf(volume: Node) -> str | None:
    return review.identity if (review := _reviewOf(volume)) else None


def _resultSteps(
    worker: Worker,
    volumes: list[Node],
    spacingMm: float | None,
    saved: Mapping[str, Any],
    model: PathLike | None,
    segmenter: PathLike | None,
) -> Steps[tuple[Node | None, Node | None]]:
    """Make the nodes of the saved result. They are the model's and the segmenter's only if those reproduce it."""
    volume, positions, masks = volumes[0], saved["positions"], saved["masks"]
    points = segmentation = None
    localizing, segmenting = LandmarkCRFLogic(worker), LandmarkCRFSegmentationLogic(worker)
    with suppress(InputError):  # files with other names than the result's cannot have made it, and are not run
        if model and segmenter and masks is not None:
            if set(masks) <= set((yield from segmenting.describeSegmenterSteps(segmenter)).names):
                points = yield from localizing.localizeSteps(volumes, model, spacingMm, None)
                segmentation = yield from segmenting.segmentSteps(volumes, points, segmenter, spacingMm)
        elif model and positions is not None and tuple(positions) == (yield from localizing.describeSteps(model)).names:
            points = yield from localizing.localizeSteps(volumes, model, spacingMm, None)
    requireInScene(volumes)
    if positions is not None:
        positions = mapAll(np.linalg.inv(indexToLps(volume)), positions)
        if not (points and _hasPositions(points, positions)):
            _remove(points)
            points = createPoints(volumes, list(positions))
            for row, index in enumerate(positions.values()):
                setIndexPosition(points, row, volume, index)
    if masks is not None and not (segmentation and _hasMasks(segmentation, volume, masks)):
        _remove(points, segmentation)
        points, segmentation = None, createSegmentation(volumes)
        for name, segmentId in addSegments(segmentation, {name: n for n, name in enumerate(masks)}).items():
            setMask(segmentation, segmentId, volume, masks[name])
    return points, segmentation


def _positions(points: Node) -> list[Index | None]:
    return [indexPosition(points, row, volumesOf(points)[0]) for row in range(points.GetNumberOfControlPoints())]


def _hasPositions(points: Node, positions: Mapping[str, Index | None]) -> bool:
    return labelsOf(points) == list(positions) and all(map(isSamePlace, _positions(points), positions.values()))


def _hasMasks(segmentation: Node, volume: Node, masks: Mapping[str, Mask]) -> bool:
    names = namesOf(segmentation)
    own = {names[segmentId]: mask for segmentId, mask in masksOf(segmentation, volume).items()}
    return own.keys() == masks.keys() and all(
        own[name].corner == mask.corner and np.array_equal(own[name].voxels, mask.voxels)
        for name, mask in masks.items()
    )


def _state(volume: Node) -> str:
    """A text that changes with any correction or addition, and when the scene is reopened."""
    lists = [(labelsOf(points), _positions(points)) for points in listsOf(volume)]
    segments = [digestsOf(segmentation, volume) for segmentation in segmentationsOf(volume)]
    return repr((lists, segments, volume.GetImageData().GetMTime(), volume.GetTransformNodeID()))


def _channels(volume: Node) -> list[Node]:
    return volumesOf(volume, CHANNEL_ROLE)


def _remove(*nodes: Node | None) -> None:
    for node in filter(None, nodes):
        displays = [node.GetNthDisplayNode(number) for number in range(node.GetNumberOfDisplayNodes())]
        for each in (node, *displays):
            if isInScene(each):
                slicer.mrmlScene.RemoveNode(each)
