"""One case's landmarks, as a file gives them and as a model takes them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import InputError
from .geometry import Geometry
from .limits import MAX_COORDINATE, MAX_LANDMARKS

Position = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Annotation:
    points: np.ndarray  # (N, D) in the frame; NaN unless placed
    known: np.ndarray  # (N,); False where not annotated

    @property
    def placed(self) -> np.ndarray:
        return ~np.isnan(self.points[:, 0])


def name_key(name: str) -> str:
    """What is left of a name without letter case, stray spaces and the choice of Unicode form."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


@dataclass
class LandmarkList:
    """Both mappings go by `name_key`. A label without an entry in `positions` is not annotated."""

    source: Path
    space: Literal["physical", "user", "tps"]
    unlisted_are_absent: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    positions: dict[str, Position | None] = field(default_factory=dict)  # None: absent

    def add(self, label: str, position: Position | None, *, known: bool = True, where: str = "") -> None:
        label, key, origin = " ".join(label.split()), name_key(label), f"{self.source}{where}"
        if not label:
            raise InputError(f"{origin}: a landmark has no name")
        if position is not None and not all(abs(value) <= MAX_COORDINATE for value in position):
            raise InputError(f"{origin}: {label!r} has the impossible position {position}")
        if known and self.positions.setdefault(key, position) != position:
            raise InputError(f"{origin}: {label!r} is given twice, with different positions")
        self.labels.setdefault(key, label)
        if len(self.labels) > MAX_LANDMARKS:
            raise InputError(f"{origin}: more than the limit of {MAX_LANDMARKS} landmarks")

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
        if self.space == "tps":
            return geometry.from_index(flip_rows(points, geometry))
        return geometry.from_physical(points) if self.space == "physical" else geometry.from_user(points)


def flip_rows(indices: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Between pixel indices and TPS coordinates, which count rows from the bottom one."""
    if geometry.dimension != 2:
        raise InputError("TPS holds points on two-dimensional images, not on volumes")
    return indices * (1, -1) + (0, geometry.size[1] - 1)
