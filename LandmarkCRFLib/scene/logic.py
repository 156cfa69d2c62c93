"""Localizing and correcting, with nodes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ..errors import InputError
from ..io.files import PathLike
from .base_logic import BaseLogic, ModelInfo
from .jobs import Job, Request, Steps
from .landmark_rows import Landmark, landmarksOf
from .localization import Localization, Record, recordOf
from .points import Index, createPoints, labelsOf, volumesOf
from .volumes import (
    Node,
    Volumes,
    channelsOf,
    contentKey,
    indexToLps,
    isInScene,
    mapAll,
    packed,
    requireInScene,
    volumeFrom,
    worldToIndex,
)

_HEATMAP_THRESHOLD = 0.1  # of the peak; below it the image shows through
_FAINTEST_PEAK = 0.1  # so that noise does not look like a find
EXAMPLE_SEED = 7
Pins = Mapping[str, Sequence[float] | None]


class LandmarkCRFLogic(BaseLogic):
    def localize(
        self, volumes: Volumes, model: PathLike, *, spacingMm: float | None = None, previous: Node | None = None
    ) -> Node:
        """Find the model's landmarks, and return them as a point list in the model's order.

        `spacingMm` is the pixel size of a picture, for a model in millimetres. If `previous` is an earlier result for
        these volumes with the same landmarks, it is filled again and keeps its pins.
        """
        return self.worker.run(self.localizeSteps(channelsOf(volumes), model, spacingMm, previous))

    def startLocalize(
        self, volumes: Volumes, model: PathLike, *, spacingMm: float | None = None, previous: Node | None = None
    ) -> Job[Node]:
        return self.worker.start(self.localizeSteps(channelsOf(volumes), model, spacingMm, previous))

    def landmarks(self, points: Node) -> dict[str, Landmark]:
        return {landmark.name: landmark for landmark in landmarksOf(points)}

    def resolve(self, points: Node, pins: Pins | None = None, **choices: Any) -> None:
        """Solve again around the pins, without running the appearance models.

        Points that were moved since the last solve are pinned first. `pins` adds world RAS positions, or None for
        absent. The other choices are `unpin` (names), `conservative` (0..1), `alternative` (0 is the best solution)
        and `undo` (True takes the last correction back).
        """
        self._choose(points, pins or {}, **choices)
        self.worker.run(self._resolveSteps(points))

    def startResolve(self, points: Node, pins: Pins | None = None, **choices: Any) -> Job[None]:
        self._choose(points, pins or {}, **choices)
        return self.worker.start(self._resolveSteps(points))

    def heatmap(self, points: Node, name: str, into: Node | None = None) -> Node:
        """Where the appearance models see one landmark: a volume of values 0..1, set up as an overlay."""
        return self.worker.run(self._heatmapSteps(points, name, into))

    def startHeatmap(self, points: Node, name: str, into: Node | None = None) -> Job[Node]:
        return self.worker.start(self._heatmapSteps(points, name, into))

    def example(self) -> tuple[Node, str]:
        """A spine phantom's volume node, and the path of a model for it. The first call trains that model."""
        return self.worker.run(self._exampleSteps())

    def startExample(self) -> Job[tuple[Node, str]]:
        return self.worker.start(self._exampleSteps())

    def localizeSteps(
        self, volumes: list[Node], model: PathLike, spacingMm: float | None, previous: Node | None
    ) -> Steps[Node]:
        info = yield from self._describeSteps(model)
        requireInScene(volumes)
        record = Record(info.path, info.digest, spacingMm, dict.fromkeys(info.names), [])
        if earlier := _reusable(previous, volumes, info):
            earlier.absorbEdits()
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
        localization, unpin = Localization(points), {unpin} if isinstance(unpin, str) else set(unpin)
        localization.requireNames([*pins, *unpin])
        record = localization.record
        if conservative is not None and not 0 <= conservative <= 1:
            raise InputError(f"conservative must be between 0 and 1, not {conservative}")
        added = {name: _pinIndex(localization.volumes[0], name, world) for name, world in pins.items()}
        localization.absorbEdits()
        if undo:
            localization.undo()
        if added or unpin or alternative is not None:
            kept = {name: index for name, index in record.pins.items() if name not in unpin}
            localization.choose(kept | added, alternative or 0)
        if conservative is not None and conservative != record.conservative:
            record.conservative, record.alternative, record.alternatives = conservative, 0, None
        localization.save()

    def _resolveSteps(self, points: Node) -> Steps[None]:
        requireInScene([points])
        before = Localization(points)
        if before.record.solvedFor == before.record.choices:
            return  # a slider queues many jobs, and the first has taken its latest value
        answer = yield from self._solveSteps(before.volumes, before.record)
        requireInScene([points])
        _show(Localization(points), answer, before.record.choices)

    def _solveSteps(self, volumes: list[Node], record: Record) -> Steps[dict[str, Any]]:
        toLps = indexToLps(volumes[0])
        choices = record.choices | {"pins": mapAll(toLps, record.pins)}
        answer = yield from self._askSteps(volumes, record, "solve", choices)
        return answer | {"positions": mapAll(np.linalg.inv(toLps), answer["positions"])}

    def _askSteps(self, volumes: list[Node], record: Record, task: str, arguments: dict[str, Any]) -> Steps[Any]:
        """Ask about a prediction, and first make it if the worker does not have it."""
        key = contentKey(channelsOf(volumes), record.spacingMm)
        request = Request(f"localizing.{task}", {"key": key, "digest": record.digest, **arguments})
        if (answer := (yield request)) is None:
            if (
                not Path(record.model).is_file()
                or (yield from self._describeSteps(record.model)).digest != record.digest
            ):
                raise InputError(
                    f"{record.model}: this model has changed or gone since the points were found. "
                    "Choose a model and Localize again; the pins are kept."
                )
            requireInScene(volumes)
            image = packed(volumes, record.spacingMm)
            yield Request("localizing.predict", {"key": key, "model": record.model, "image": image})
            if (answer := (yield request)) is None:
                raise InputError(f"{record.model}: the model changed while it was in use. Try again.")
        requireInScene(volumes)
        return answer

    def _heatmapSteps(self, points: Node, name: str, into: Node | None) -> Steps[Node]:
        requireInScene([points])
        localization = Localization(points)
        localization.requireNames([name])
        image = yield from self._askSteps(localization.volumes, localization.record, "heatmap", {"name": name})
        volume = localization.volumes[0]
        heatmap = volumeFrom(image, f"{volume.GetName()} heatmap {name}", into if isInScene(into) else None)
        heatmap.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
        display = heatmap.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
        display.SetAutoWindowLevel(0)
        peak = max(float(slicer.util.arrayFromVolume(heatmap).max()), _FAINTEST_PEAK)
        display.SetWindowLevelMinMax(0, peak)
        display.SetThreshold(_HEATMAP_THRESHOLD * peak, 2)
        display.SetApplyThreshold(1)
        return heatmap

    def _exampleSteps(self) -> Steps[tuple[Node, str]]:
        model = str(self.worker.packages.home / "example.lcrf")
        image = yield Request("example.localizer", {"model": model, "seed": EXAMPLE_SEED})
        return volumeFrom(image, slicer.mrmlScene.GenerateUniqueName("Spine phantom")), model


def _reusable(points: Node | None, volumes: list[Node], info: ModelInfo) -> Localization | None:
    fits = isInScene(points) and volumesOf(points) == volumes and labelsOf(points) == list(info.names)
    return Localization(points) if fits and recordOf(points) else None


def _pinIndex(volume: Node, name: str, world: Sequence[float] | None) -> Index | None:
    if world is not None and (len(world) != 3 or not np.isfinite(world).all()):
        raise InputError(f"The pin of {name!r} must be three numbers (R, A, S) or None, not {world}")
    return None if world is None else worldToIndex(volume, world)


def _show(localization: Localization, answer: dict[str, Any], asked: dict[str, Any], everything: bool = False) -> None:
    record = localization.record
    if record.choices == asked:
        record.alternative = answer["alternative"]
        record.alternatives = answer["alternatives"] or record.alternatives
    record.confidence, record.solvedFor = answer["confidence"], asked | {"alternative": answer["alternative"]}
    localization.show(answer["positions"], everything)
