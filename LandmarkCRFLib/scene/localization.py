"""A point list that a model has filled, and the user's corrections to it.

All state is in the node's record, so it is saved with the scene and the worker's cache may be lost at any time.
"""

from collections.abc import Iterable, Mapping

import slicer

from ..errors import InputError
from .points import (
    DEFINED,
    MISSING,
    indexPosition,
    isBeingPlaced,
    isSamePlace,
    labelsOf,
    setIndexPosition,
    volumesOf,
)
from .state.records import TRANSFORM_ROLE, Index, LocalizationRecord
from .state.storage import readableRecord, readRecord, writeRecord
from .volumes import Node, hasPlacement, indexToRas

DOUBTFUL_BELOW = 0.8
_UNDO_STEPS = 30


def recordOf(points: Node | None) -> LocalizationRecord | None:
    """The record of a point list; None if no model has filled it, or if the record cannot be read."""
    return readableRecord(points, LocalizationRecord)


def isDoubtful(record: LocalizationRecord, name: str) -> bool:
    """Whether the landmark is not pinned and its confidence is below `DOUBTFUL_BELOW`."""
    return name not in record.pins and record.confidence.get(name, 1) < DOUBTFUL_BELOW


def _description(record: LocalizationRecord, name: str) -> str:
    """The control point's description, which a saved markups file keeps."""
    if name in record.pins:
        return "pinned"
    return f"confidence {record.confidence[name]:.2f}" if name in record.confidence else ""


class Localization:
    """A point list with its record and its volumes.

    The record is a copy, so make a new instance after any other code may have changed the node.

    Args:
        points: The point list.
        record: Used in place of the stored record.

    Raises:
        InputError: If the list has no readable record, or its volume has left the scene.
    """

    def __init__(self, points: Node, record: LocalizationRecord | None = None) -> None:
        record = record or readRecord(points, LocalizationRecord)
        if record is None:
            raise InputError(f"{points.GetName() if points else None}: these points do not come from a model")
        self.points, self.record, self.volumes = points, record, volumesOf(points)
        if not self.volumes:
            raise InputError(f"{points.GetName()}: the volume of these points is no longer in the scene")
        self._rows = {name: row for row, name in enumerate(labelsOf(points)) if name in record.shown}

    def requireNames(self, names: Iterable[str]) -> None:
        """Raise `InputError` unless all names are landmarks of the model."""
        for name in names:
            if name not in self.record.shown:
                raise InputError(f"The model has no landmark {name!r}")

    def pinEdits(self) -> bool:
        """Pin the points that the user has moved, placed or deleted, and return whether there were any.

        If the volume has been moved instead, the points are moved with it and none is pinned.
        """
        if self._volumeHasMoved():
            self.points.SetAndObserveTransformNodeID(self.volumes[0].GetTransformNodeID())
            self._placePoints(self.record.shown, self._rows)
            return False
        edits = {name: self._position(name) for name in self._rows if self._isEdited(name)}
        if isBeingPlaced(self.points):
            edits = {name: index for name, index in edits.items() if self._status(name) in (DEFINED, MISSING)}
        if edits:
            self.record.shown |= edits
            self.choose(self.record.pins | edits)
        return bool(edits)

    def choose(self, pins: Mapping[str, Index | None], alternative: int = 0) -> None:
        """Set the pins and the alternative, and add the previous ones to the undo history."""
        record = self.record
        if (pins, alternative) != (record.pins, record.alternative):
            record.history = [*record.history, (record.pins, record.alternative)][-_UNDO_STEPS:]
            self._setPins(pins, alternative)

    def undo(self) -> None:
        """Restore the previous pins and alternative, if there are any."""
        if self.record.history:
            self._setPins(*self.record.history.pop())

    def show(self, positions: Mapping[str, Index | None], everything: bool = False) -> None:
        """Move the points to a solution's positions, and the pinned ones to their pins.

        Unless `everything` is set, a point stays if the user has moved it during the solve or is dragging it.
        """
        names = [name for name in self._rows if everything or not self._isEdited(name)]
        self._placePoints({**positions, **self.record.pins}, names)

    def save(self) -> None:
        """Write the record to the node."""
        writeRecord(self.points, self.record)

    def _setPins(self, pins: Mapping[str, Index | None], alternative: int) -> None:
        if pins != self.record.pins:
            self.record.alternatives = None
        self.record.pins, self.record.alternative = dict(pins), alternative
        self._placePoints(pins, [name for name in pins if name in self._rows])

    def _placePoints(self, positions: Mapping[str, Index | None], names: Iterable[str]) -> None:
        record, volume = self.record, self.volumes[0]
        with slicer.util.NodeModify(self.points):
            for name in names:
                record.shown[name] = positions[name]
                setIndexPosition(self.points, self._rows[name], volume, positions[name])
            for name, row in self._rows.items():
                self.points.SetNthControlPointSelected(row, not isDoubtful(record, name))
                self.points.SetNthControlPointDescription(row, _description(record, name))
            record.placement = indexToRas(volume).tolist()
            self.points.SetNodeReferenceID(TRANSFORM_ROLE, volume.GetTransformNodeID())
            self.save()

    def _volumeHasMoved(self) -> bool:
        volume = self.volumes[0]
        sameParent = self.points.GetNodeReferenceID(TRANSFORM_ROLE) == volume.GetTransformNodeID()
        return not (sameParent and hasPlacement(volume, self.record.placement))

    def _status(self, name: str) -> int:
        return self.points.GetNthControlPointPositionStatus(self._rows[name])

    def _position(self, name: str) -> Index | None:
        return indexPosition(self.points, self._rows[name], self.volumes[0])

    def _isEdited(self, name: str) -> bool:
        shown, position = self.record.shown[name], self._position(name)
        if shown is None:
            return self._status(name) != MISSING
        return not isSamePlace(position, shown)
