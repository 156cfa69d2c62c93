"""What there is to say about each point of a list, whether a model or a person made it."""

from dataclasses import dataclass
from typing import Literal

from .localization import recordOf
from .points import MISSING, labelsOf, worldPosition
from .volumes import Node

Status = Literal["found", "absent", "pinned", "marked absent", "placed", "not placed"]


@dataclass(frozen=True)
class Landmark:
    name: str
    row: int  # of its control point
    position: tuple[float, ...] | None  # RAS, in the world
    status: Status
    confidence: float | None
    doubtful: bool


def landmarksOf(points: Node) -> list[Landmark]:
    record, landmarks = recordOf(points), []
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
        landmarks.append(Landmark(name, row, position, status, confidence, bool(record and record.isDoubtful(name))))
    return landmarks
