"""One case of a batch in the scene: opening it, and clearing it away without losing a correction."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import slicer

from ..batches.review import ReviewItem
from ..errors import InputError
from ..geometry.masks import Mask
from ..io.files import PathLike
from .jobs import Request, Steps
from .logic import LandmarkCRFLogic
from .points import Index, createPoints, indexPosition, isSamePlace, labelsOf, listsOf, setIndexPosition, volumesOf
from .segmentation_logic import LandmarkCRFSegmentationLogic
from .segments import addSegments, createSegmentation, digestsOf, masksOf, namesOf, segmentationsOf, setMask
from .volumes import Node, indexToLps, isInScene, mapAll, markAsPicture, markAsReadFrom, requireInScene, volumeFrom
from .worker import Worker

_CASE = "LandmarkCRF.ReviewedCase"
_AS_OPENED = "LandmarkCRF.AsOpened"
_CHANNEL_ROLE = "LandmarkCRF.Channel"


class OpenCase(NamedTuple):
    volumes: list[Node]
    points: Node | None
    segmentation: Node | None


def reviewedVolumes() -> list[Node]:
    """The first channel of each open case."""
    return [node for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if node.GetAttribute(_CASE)]


def openSteps(worker: Worker, item: ReviewItem, model: PathLike | None, segmenter: PathLike | None) -> Steps[OpenCase]:
    identity = repr((str(item.images[0]), str(item.result), item.confidence))
    if volume := next((node for node in reviewedVolumes() if node.GetAttribute(_CASE) == identity), None):
        return OpenCase(
            _channels(volume), *([None, *nodes][-1] for nodes in (listsOf(volume), segmentationsOf(volume)))
        )
    files = {"images": list(map(str, item.images)), "result": item.result and str(item.result)}
    saved = yield Request("studies.read_case", files)
    volumes = [
        volumeFrom(image, f"{item.case} {number}" if number > 1 else item.case)
        for number, image in enumerate(saved["images"], 1)
    ]
    for volume, image in zip(volumes, item.images, strict=True):
        volumes[0].AddNodeReferenceID(_CHANNEL_ROLE, volume.GetID())
        markAsReadFrom(volume, image)
        if saved["picture"]:
            markAsPicture(volume)
    try:
        points, segmentation = yield from _resultSteps(worker, volumes, item.spacing_mm, saved, model, segmenter)
    except BaseException:
        _remove(*listsOf(volumes[0]), *segmentationsOf(volumes[0]), *volumes)
        raise
    volumes[0].SetAttribute(_CASE, identity)
    volumes[0].SetAttribute(_AS_OPENED, _state(volumes[0]))
    return OpenCase(volumes, points, segmentation)


def closeCase(volume: Node) -> bool:
    if not isInScene(volume):
        return True
    if volume.GetAttribute(_AS_OPENED) != _state(volume):
        return False
    _remove(*listsOf(volume), *segmentationsOf(volume), *_channels(volume))
    return True


def _resultSteps(
    worker: Worker,
    volumes: list[Node],
    spacingMm: float | None,
    saved: Mapping[str, Any],
    model: PathLike | None,
    segmenter: PathLike | None,
) -> Steps[tuple[Node | None, Node | None]]:
    """What is shown always equals the saved result, whichever model and segmenter are at hand."""
    volume, positions, masks = volumes[0], saved["positions"], saved["masks"]
    points = segmentation = None
    with suppress(InputError):
        if model and (positions is not None or (segmenter and masks is not None)):
            points = yield from LandmarkCRFLogic(worker).localizeSteps(volumes, model, spacingMm, None)
            if segmenter and masks is not None:
                logic = LandmarkCRFSegmentationLogic(worker)
                segmentation = yield from logic.segmentSteps(volumes, points, segmenter, spacingMm)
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
    """All that a user may have corrected or added. A reopened scene's volume counts as changed, and so stays."""
    lists = [(labelsOf(points), _positions(points)) for points in listsOf(volume)]
    segments = [digestsOf(segmentation, volume) for segmentation in segmentationsOf(volume)]
    return repr((lists, segments, volume.GetImageData().GetMTime(), volume.GetTransformNodeID()))


def _channels(volume: Node) -> list[Node]:
    return volumesOf(volume, _CHANNEL_ROLE)


def _remove(*nodes: Node | None) -> None:
    for node in filter(None, nodes):
        displays = [node.GetNthDisplayNode(number) for number in range(node.GetNumberOfDisplayNodes())]
        for each in (node, *displays):
            if isInScene(each):
                slicer.mrmlScene.RemoveNode(each)
