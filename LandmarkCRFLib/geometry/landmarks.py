"""One case's landmarks, as a file gives them and as a model takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import InputError
from ..limits import MAX_COORDINATE, MAX_LANDMARKS
from ..names import has_control_character, name_key
from .grids import Geometry

Position = tuple[float, ...]
Positions = Mapping[str, Sequence[float] | None]


@dataclass(frozen=True, eq=False)
class Annotation:
    points: np.ndarray  # (N, D) in the frame; NaN unless placed
    known: np.ndarray  # (N,); False where not annotated

    @property
    def placed(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])


def positions_of(names: Sequence[str], annotation: Annotation, geometry: Geometry) -> dict[str, Position | None]:
    """The annotated landmarks in user coordinates, and None for the absent ones."""
    positions = geometry.to_user(annotation.points).tolist()
    return {
        name: tuple(positions[row]) if annotation.placed[row] else None
        for row, name in enumerate(names)
        if annotation.known[row]
    }


@dataclass
class LandmarkList:
    """Both mappings go by `name_key`. A label without an entry in `positions` is not annotated."""

    source: Path
    space: Literal["physical", "user", "index"]
    unlisted_are_absent: bool = False
    is_blank_form: bool = False  # rows that nobody has filled in, which say nothing about absence
    labels: dict[str, str] = field(default_factory=dict)
    positions: dict[str, Position | None] = field(default_factory=dict)  # None: absent

    @property
    def is_annotated(self) -> bool:
        return bool(self.positions) and not self.is_blank_form

    def add(self, label: str, position: Position | None, *, known: bool = True, where: str = "") -> None:
        label, key = " ".join(label.split()), name_key(label)
        self.labels.setdefault(key, label)
        if not label:
            fault = "a landmark has no name"
        elif has_control_character(label):
            fault = f"the name {label!r} holds a control character"
        elif position is not None and not all(abs(value) <= MAX_COORDINATE for value in position):
            fault = f"{label!r} has the impossible position {position}"
        elif known and self.positions.setdefault(key, position) != position:
            fault = f"{label!r} is given twice, with different positions"
        elif len(self.labels) > MAX_LANDMARKS:
            fault = f"more than the limit of {MAX_LANDMARKS} landmarks"
        else:
            return
        raise InputError(f"{self.source}{where}: {fault}")

    def annotation(self, names: Sequence[str], geometry: Geometry) -> Annotation:
        keys = [name_key(name) for name in names]
        known = [key in self.positions or (self.unlisted_are_absent and key not in self.labels) for key in keys]
        points = np.full((len(names), geometry.dimension), np.nan)
        placed = {row: position for row, key in enumerate(keys) if (position := self.positions.get(key))}
        if placed:
            try:
                points[list(placed)] = self._to_frame(np.array(list(placed.values())), geometry)
            except InputError as error:
                raise InputError(f"{self.source}: {error}") from error
        return Annotation(points, np.array(known, dtype=bool))

    def _to_frame(self, points: np.ndarray, geometry: Geometry) -> np.ndarray:
        if self.space == "index":
            return geometry.from_index(points)
        return geometry.from_physical(points) if self.space == "physical" else geometry.from_user(points)
