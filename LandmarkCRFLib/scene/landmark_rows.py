"""The status and confidence of each point of a list, whether a model or the user has placed it."""

from dataclasses import dataclass
from typing import Literal

from .localization import isDoubtful
from .points import MISSING, labelsOf, worldPosition
from .state.records import LocalizationRecord
from .state.storage import readRecord
from .volumes import Node

Status = Literal["found", "absent", "pinned", "marked absent", "placed", "not placed"]


@dataclass(frozen=True)
class Landmark:
    """One control point. It is `doubtful` if the model has decided on it with a confidence below 0.8."""

    name: str
    row: int  # of its control point
    position: tuple[float, ...] | None  # RAS, in the world
    status: Status
    confidence: float | None
    doubtful: bool


def landmarksOf(points: Node) -> list[Landmark]:
    """The control points of a list, in its order. Raises `RecordError` if its record cannot be read."""
    record, landmarks = readRecord(points, LocalizationRecord), []
    for row, name in enumerate(labelsOf(points)):
        position = worldPosition(points, row)
        status: Status
        if not position and points.GetNthControlPointPositionStatus(row) != MISSING:
            status = "not placed"
        elif record and name in record.pins:
            status = "pinned" if position else "marked absent"
        elif record and name in record.shown:
            status = "found" if position else "absent"
        else:
            status = "placed" if position else "marked absent"
        confidence = record.confidence.get(name) if record and status in ("found", "absent") else None
        landmarks.append(Landmark(name, row, position, status, confidence, bool(record and isDoubtful(record, name))))
    return landmarks
