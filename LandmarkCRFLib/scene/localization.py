"""A point list that a model has filled, with all that is needed to solve it again.

The record is an attribute of the node, so it is saved with the scene, and the worker may forget at any time.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import slicer

from ..errors import InputError
from .points import (
    DEFINED,
    MISSING,
    Index,
    indexPosition,
    isBeingPlaced,
    isSamePlace,
    labelsOf,
    setIndexPosition,
    volumesOf,
)
from .volumes import Node, indexToRas

DOUBTFUL_BELOW = 0.8
_ATTRIBUTE = "LandmarkCRF.Localization"
_TRANSFORM_ROLE = "LandmarkCRF.VolumeTransform"
_UNDO_STEPS = 30


@dataclass
class Record:
    model: str
    digest: str  # of the model file
    spacingMm: float | None
    shown: dict[str, Index | None]  # where the points were last put; a point that is elsewhere was moved by the user
    placement: list[list[float]]  # of the volume at that time
    pins: dict[str, Index | None] = field(default_factory=dict)
    conservative: float = 0.0
    alternative: int = 0
    alternatives: int | None = None  # how many there are, once that has been asked
    confidence: dict[str, float] = field(default_factory=dict)
    solvedFor: dict[str, Any] | None = None
    history: list[tuple[dict[str, Index | None], int]] = field(default_factory=list)

    @property
    def choices(self) -> dict[str, Any]:
        return {"pins": dict(self.pins), "conservative": self.conservative, "alternative": self.alternative}

    def noteOn(self, name: str) -> str:
        """What a saved markups file says about the point."""
        if name in self.pins:
            return "pinned"
        return f"confidence {self.confidence[name]:.2f}" if name in self.confidence else ""

    def isDoubtful(self, name: str) -> bool:
        return name not in self.pins and self.confidence.get(name, 1) < DOUBTFUL_BELOW


def recordOf(points: Node | None) -> Record | None:
    text = points and points.GetAttribute(_ATTRIBUTE)
    return Record(**json.loads(text)) if text else None


class Localization:
    """A short-lived view of the node: make a new one after anything else may have run."""

    def __init__(self, points: Node, record: Record | None = None) -> None:
        record = record or recordOf(points)
        if record is None:
            raise InputError(f"{points.GetName() if points else None}: these points do not come from a model")
        self.points, self.record, self.volumes = points, record, volumesOf(points)
        if not self.volumes:
            raise InputError(f"{points.GetName()}: the volume of these points is no longer in the scene")
        self._rows = {name: row for row, name in enumerate(labelsOf(points)) if name in record.shown}

    def requireNames(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.record.shown:
                raise InputError(f"The model has no landmark {name!r}")

    def absorbEdits(self) -> bool:
        """Pin what the user has moved, placed or deleted by any means. Returns whether there was any."""
        if self._volumeHasMoved():
            self.points.SetAndObserveTransformNodeID(self.volumes[0].GetTransformNodeID())
            self._put(self.record.shown, self._rows)
            return False
        edits = {name: self._position(name) for name in self._rows if self._isEdited(name)}
        if isBeingPlaced(self.points):
            edits = {name: index for name, index in edits.items() if self._status(name) in (DEFINED, MISSING)}
        if edits:
            self.record.shown |= edits
            self.choose(self.record.pins | edits)
        return bool(edits)

    def choose(self, pins: Mapping[str, Index | None], alternative: int = 0) -> None:
        record = self.record
        if (pins, alternative) != (record.pins, record.alternative):
            record.history = [*record.history, (record.pins, record.alternative)][-_UNDO_STEPS:]
            self._take(pins, alternative)

    def undo(self) -> None:
        if self.record.history:
            self._take(*self.record.history.pop())

    def show(self, positions: Mapping[str, Index | None], everything: bool = False) -> None:
        """A point that the user has moved in the meantime, or is still dragging, stays where it is."""
        names = [name for name in self._rows if everything or not self._isEdited(name)]
        self._put({**positions, **self.record.pins}, names)

    def save(self) -> None:
        self.points.SetAttribute(_ATTRIBUTE, json.dumps(vars(self.record)))

    def _take(self, pins: Mapping[str, Index | None], alternative: int) -> None:
        if pins != self.record.pins:
            self.record.alternatives = None
        self.record.pins, self.record.alternative = dict(pins), alternative
        self._put(pins, [name for name in pins if name in self._rows])

    def _put(self, positions: Mapping[str, Index | None], names: Iterable[str]) -> None:
        record, volume = self.record, self.volumes[0]
        with slicer.util.NodeModify(self.points):
            for name in names:
                record.shown[name] = positions[name]
                setIndexPosition(self.points, self._rows[name], volume, positions[name])
            for name, row in self._rows.items():
                self.points.SetNthControlPointSelected(row, not record.isDoubtful(name))
                self.points.SetNthControlPointDescription(row, record.noteOn(name))
            record.placement = indexToRas(volume).tolist()
            self.points.SetNodeReferenceID(_TRANSFORM_ROLE, volume.GetTransformNodeID())
            self.save()

    def _volumeHasMoved(self) -> bool:
        volume = self.volumes[0]
        sameParent = self.points.GetNodeReferenceID(_TRANSFORM_ROLE) == volume.GetTransformNodeID()
        return not (sameParent and np.allclose(indexToRas(volume), self.record.placement, atol=1e-5))

    def _status(self, name: str) -> int:
        return self.points.GetNthControlPointPositionStatus(self._rows[name])

    def _position(self, name: str) -> Index | None:
        return indexPosition(self.points, self._rows[name], self.volumes[0])

    def _isEdited(self, name: str) -> bool:
        shown, position = self.record.shown[name], self._position(name)
        if shown is None:
            return self._status(name) != MISSING
        return not isSamePlace(position, shown)
