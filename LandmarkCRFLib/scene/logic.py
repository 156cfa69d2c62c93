"""The logic class for localizing landmarks and correcting them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import index as asInteger
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ..errors import InputError
from ..io.files import PathLike
from .base_logic import BaseLogic, ModelInfo, nameSet
from .example import EXAMPLE, addExample
from .jobs import Job, Request, Steps, localSteps
from .landmark_rows import Landmark, landmarksOf
from .localization import Localization, recordOf
from .points import createPoints, labelsOf, volumesOf
from .state.records import HEATMAP_ATTRIBUTE, Choices, Index, LocalizationRecord
from .trained_files import MODEL
from .volumes import (
    Node,
    Volumes,
    channelsOf,
    contentKey,
    imagePayload,
    indexToLps,
    isInScene,
    mapAll,
    requireInScene,
    volumeFrom,
    worldToIndex,
)

_HEATMAP_THRESHOLD = 0.1  # of the peak; below it the image shows through
_FAINTEST_PEAK = 0.1  # so that noise is not scaled up to look like a peak
Pins = Mapping[str, Sequence[float] | None]


class LandmarkCRFLogic(BaseLogic):
    """Localizes landmarks in volume nodes, and solves again around corrections. Positions are world RAS."""

    def localize(
        self, volumes: Volumes, model: PathLike, *, spacingMm: float | None = None, previous: Node | None = None
    ) -> Node:
        """Find a model's landmarks.

        Args:
            volumes: A volume node, or one for each channel.
            model: A ready model's name, or the path of a model's file.
            spacingMm: The pixel size of a picture, for a model in millimetres or of pictures with a known pixel size.
            previous: If this is an earlier result for these volumes with the same landmarks, it is filled again and
                keeps its pins.

        Returns:
            A point list in the model's order. An absent landmark's point has the status "missing".

        Raises:
            InputError: If the model cannot be loaded, or the volumes do not fit it.
        """
        return self.worker.run(self.localizeSteps(channelsOf(volumes), model, spacingMm, previous))

    def startLocalize(
        self, volumes: Volumes, model: PathLike, *, spacingMm: float | None = None, previous: Node | None = None
    ) -> Job[Node]:
        """Start `localize` in the background."""
        return self.worker.start(self.localizeSteps(channelsOf(volumes), model, spacingMm, previous))

    def landmarks(self, points: Node) -> dict[str, Landmark]:
        """Describe the points of a list. Needs no install.

        Args:
            points: A point list, filled by a model or by hand.

        Returns:
            By name, each landmark's position, status and confidence.

        Raises:
            InputError: If the list's saved state is damaged or from a newer release.
        """
        return {landmark.name: landmark for landmark in landmarksOf(points)}

    def resolve(self, points: Node, pins: Pins | None = None, **choices: Any) -> None:
        """Solve again around the pins, without running the appearance models, and update the points.

        Points that were moved since the last solve are pinned first.

        Args:
            points: A result of `localize`.
            pins: By name, further world RAS positions to hold, or None for absent.
            **choices: `unpin` (names), `conservative` (0 to 1), `alternative` (0 is the best solution) and `undo` (True
                takes the last correction back).

        Raises:
            InputError: If a name or value is wrong, the points do not come from a model, or its file has changed.
        """
        self._choose(points, pins or {}, **choices)
        self.worker.run(self._resolveSteps(points))

    def startResolve(self, points: Node, pins: Pins | None = None, **choices: Any) -> Job[None]:
        """Apply the choices at once, and start the solve of `resolve` in the background."""
        self._choose(points, pins or {}, **choices)
        return self.worker.start(self._resolveSteps(points))

    def shift(self, points: Node, members: int, name: str | None = None) -> None:
        """Count a chain of look-alikes again, as `Result.shift` does, and update the points. `undo` takes it back.

        Args:
            points: A result of `localize`.
            members: 1 moves each name to the member above, and -1 to the one below.
            name: A landmark of the chain. Without one that is in a chain, all chains are shifted.

        Raises:
            InputError: If the model has no chain or it cannot be shifted that far, and as for `resolve`.
        """
        self.worker.run(self._shiftSteps(points, members, name))

    def startShift(self, points: Node, members: int, name: str | None = None) -> Job[None]:
        """Start `shift` in the background."""
        return self.worker.start(self._shiftSteps(points, members, name))

    def heatmap(self, points: Node, name: str, into: Node | None = None) -> Node:
        """Show the appearance models' response for one landmark.

        Args:
            points: A result of `localize`.
            name: The landmark.
            into: A volume node to reuse. Default: a new one.

        Returns:
            A volume node of values from 0 to 1, with its display set up as an overlay.

        Raises:
            InputError: As for `resolve`.
        """
        return self.worker.run(self._heatmapSteps(points, name, into))

    def startHeatmap(self, points: Node, name: str, into: Node | None = None) -> Job[Node]:
        """Start `heatmap` in the background."""
        return self.worker.start(self._heatmapSteps(points, name, into))

    def example(self) -> tuple[Node, str]:
        """Add the example, a sagittal lumbar MR scan, to the scene. Needs no install.

        Returns:
            Its volume node, and the path of the ready model `lumbar-mr`.
        """
        return addExample(), str(EXAMPLE.model)

    def startExample(self) -> Job[tuple[Node, str]]:
        """Queue `example` as a job."""
        return self.worker.start(localSteps(self.example))

    def localizeSteps(
        self, volumes: list[Node], model: PathLike, spacingMm: float | None, previous: Node | None
    ) -> Steps[Node]:
        """The steps of `localize`, for use within another job."""
        info = yield from self.describeSteps(model)
        requireInScene(volumes)
        record = LocalizationRecord(MODEL.reference(model), info.digest, spacingMm, dict.fromkeys(info.names))
        if earlier := _reusable(previous, volumes, info):
            earlier.pinEdits()
            record.pins, record.conservative = earlier.record.pins, earlier.record.conservative
        answer = yield from self._solveSteps(volumes, record)
        if _reusable(previous, volumes, info):
            localization = Localization(previous, record)
        else:
            localization = Localization(createPoints(volumes, info.names), record)
        localization.points.SetAndObserveTransformNodeID(volumes[0].GetTransformNodeID())
        _show(localization, answer, record.choices, everything=True)
        return localization.points

    def _choose(
        self,
        points: Node,
        pins: Pins,
        unpin: Iterable[str] = (),
        conservative: float | None = None,
        alternative: int | None = None,
        undo: bool = False,
    ) -> None:
        localization, unpin = Localization(points), nameSet(unpin)
        localization.requireNames([*pins, *unpin])
        record = localization.record
        if conservative is not None and not 0 <= conservative <= 1:
            raise InputError(f"conservative must be between 0 and 1, not {conservative}")
        added = {name: _pinIndex(localization.volumes[0], name, world) for name, world in pins.items()}
        localization.pinEdits()
        if undo:
            localization.undo()
        if added or unpin or alternative is not None:
            kept = {name: index for name, index in record.pins.items() if name not in unpin}
            localization.choose(kept | added, asInteger(alternative or 0))
        if conservative is not None and conservative != record.conservative:
            record.conservative, record.alternative, record.alternatives = float(conservative), 0, None
        localization.save()

    def _resolveSteps(self, points: Node) -> Steps[None]:
        requireInScene([points])
        before = Localization(points)
        if before.record.solvedFor == before.record.choices:
            return  # a slider queues many jobs, and the first has taken its latest value
        answer = yield from self._solveSteps(before.volumes, before.record)
        requireInScene([points])
        _show(Localization(points), answer, before.record.choices)

    def _solveSteps(self, volumes: list[Node], record: LocalizationRecord) -> Steps[dict[str, Any]]:
        toLps = indexToLps(volumes[0])
        answer = yield from self._querySteps(volumes, record, "solve", _choicesInLps(record, toLps))
        return answer | {"positions": mapAll(np.linalg.inv(toLps), answer["positions"])}

    def _shiftSteps(self, points: Node, members: int, name: str | None) -> Steps[None]:
        requireInScene([points])
        self._choose(points, {})
        before = Localization(points)
        before.requireNames([] if name is None else [name])
        toLps = indexToLps(before.volumes[0])
        arguments = _choicesInLps(before.record, toLps) | {"members": asInteger(members), "name": name}
        answer = yield from self._querySteps(before.volumes, before.record, "shift", arguments)
        requireInScene([points])
        after = Localization(points)
        if not after.pinEdits() and after.record.choices == before.record.choices:  # a later correction stands
            after.choose(mapAll(np.linalg.inv(toLps), answer["pins"]))
        after.save()
        yield from self._resolveSteps(points)

    def _querySteps(
        self, volumes: list[Node], record: LocalizationRecord, task: str, arguments: dict[str, Any]
    ) -> Steps[Any]:
        """Run a task on the worker's cached prediction, and predict first if it has none."""
        key = contentKey(channelsOf(volumes), record.spacingMm)
        request = Request(f"localizing.{task}", {"key": key, "digest": record.digest, **arguments})
        if (answer := (yield request)) is None:
            path = MODEL.path(record.model)
            if not Path(path).is_file() or (yield from self.describeSteps(path)).digest != record.digest:
                raise InputError(
                    f"{record.model}: this model has changed or gone since the points were found. "
                    "Choose a model and Localize again; the pins are kept."
                )
            requireInScene(volumes)
            image = imagePayload(volumes, record.spacingMm)
            yield Request("localizing.predict", {"key": key, "model": path, "image": image})
            if (answer := (yield request)) is None:
                raise InputError(f"{record.model}: the model changed while it was in use. Try again.")
        requireInScene(volumes)
        return answer

    def _heatmapSteps(self, points: Node, name: str, into: Node | None) -> Steps[Node]:
        requireInScene([points])
        localization = Localization(points)
        localization.requireNames([name])
        image = yield from self._querySteps(localization.volumes, localization.record, "heatmap", {"name": name})
        volume = localization.volumes[0]
        heatmap = volumeFrom(image, f"{volume.GetName()} heatmap {name}", into if isInScene(into) else None)
        heatmap.SetAttribute(HEATMAP_ATTRIBUTE, name)
        heatmap.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        display = heatmap.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
        display.SetAutoWindowLevel(0)
        peak = max(float(slicer.util.arrayFromVolume(heatmap).max()), _FAINTEST_PEAK)
        display.SetWindowLevelMinMax(0, peak)
        display.SetThreshold(_HEATMAP_THRESHOLD * peak, 2)
        display.SetApplyThreshold(1)
        return heatmap


def _reusable(points: Node | None, volumes: list[Node], info: ModelInfo) -> Localization | None:
    """The localization of `points`, if it is a readable result for these volumes with the model's landmarks."""
    fits = isInScene(points) and volumesOf(points) == volumes and labelsOf(points) == list(info.names)
    return Localization(points) if fits and recordOf(points) else None


def _choicesInLps(record: LocalizationRecord, toLps: np.ndarray) -> dict[str, Any]:
    """The user's choices, as the worker takes them."""
    return {"pins": mapAll(toLps, record.pins), "conservative": record.conservative, "alternative": record.alternative}


def _pinIndex(volume: Node, name: str, world: Sequence[float] | None) -> Index | None:
    if world is not None and (len(world) != 3 or not np.isfinite(world).all()):
        raise InputError(f"The pin of {name!r} must be three numbers (R, A, S) or None, not {world}")
    return None if world is None else worldToIndex(volume, world)


def _show(localization: Localization, answer: dict[str, Any], asked: Choices, everything: bool = False) -> None:
    """Store and show the worker's answer to the choices `asked`, which the user may have changed since."""
    record = localization.record
    if record.choices == asked:
        record.alternative = answer["alternative"]
        record.alternatives = answer["alternatives"] or record.alternatives
    record.confidence, record.solvedFor = answer["confidence"], replace(asked, alternative=answer["alternative"])
    record.sliceAxis = answer["sliceAxis"]
    localization.show(answer["positions"], everything)
