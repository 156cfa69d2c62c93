"""One case's landmarks: as a file lists them (`LandmarkList`), and as arrays in the frame (`Annotation`)."""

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
    """One case's landmarks as arrays. Each is placed, absent (known but not placed) or not annotated."""

    points: np.ndarray  # (N, D) in the frame; NaN unless placed
    known: np.ndarray  # (N,); False where not annotated

    @property
    def placed(self) -> np.ndarray:
        """(N,) whether each landmark has a position."""
        return ~np.isnan(self.points[:, 0])


def positions_of(names: Sequence[str], annotation: Annotation, geometry: Geometry) -> dict[str, Position | None]:
    """The annotated landmarks by name, in user coordinates, with None for the absent ones.

    `names` label the rows of `annotation`, and `geometry` is that of its image.
    """
    positions = geometry.to_user(annotation.points).tolist()
    return {
        name: tuple(positions[row]) if annotation.placed[row] else None
        for row, name in enumerate(names)
        if annotation.known[row]
    }


@dataclass
class LandmarkList:
    """The landmarks that a file gives for one case, in the file's coordinates.

    `labels` and `positions` are keyed by `name_key`. A label without an entry in `positions` is not annotated.
    """

    source: Path
    space: Literal["physical", "user", "index"]  # the coordinate system of `positions`
    unlisted_are_absent: bool = False
    is_blank_form: bool = False  # every row is empty, which does not mean that the landmarks are absent
    labels: dict[str, str] = field(default_factory=dict)  # the spelling in the file
    positions: dict[str, Position | None] = field(default_factory=dict)  # None: absent
    # The keys of a long table's rows that have no `status`, and of all landmarks of a wide table.
    without_status: list[str] = field(default_factory=list)
    unread_shapes: Sequence[str] = ()  # descriptions of the file's curves, lines and the like
    unread_columns: Sequence[str] = ()  # descriptions of a wide table's coordinate columns that make no landmark
    image: str = ""  # the file name in a TPS specimen's IMAGE=
    specimen_id: str = ""  # its ID=

    @property
    def is_annotated(self) -> bool:
        """Whether any landmark is placed or marked absent."""
        return bool(self.positions) and not self.is_blank_form

    def add(self, label: str, position: Position | None, *, known: bool = True, where: str = "") -> None:
        """Validate and add one landmark.

        Args:
            label: Its name as written.
            position: Its coordinates, or None if it is absent.
            known: False lists the label as not annotated.
            where: The place in the file, for messages, such as ", line 3".

        Raises:
            InputError: If the name or position is invalid, contradicts an earlier entry or exceeds `MAX_LANDMARKS`.
        """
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
        """Convert to arrays in an image's frame.

        A table's point whose coordinates are all -1 is absent, unless it has a status or that position is in the image.

        Args:
            names: The landmarks in the wanted order. They match labels by `name_key`.
            geometry: The image's geometry.

        Returns:
            One row for each name.

        Raises:
            InputError: If the file's coordinates do not suit the image's dimension.
        """
        keys = [name_key(name) for name in names]
        known = [key in self.positions or (self.unlisted_are_absent and key not in self.labels) for key in keys]
        points = np.full((len(names), geometry.dimension), np.nan)
        placed = {row: position for row, key in enumerate(keys) if (position := self.positions.get(key))}
        if placed:
            try:
                points[list(placed)] = self._to_frame(np.array(list(placed.values())), geometry)
            except InputError as error:
                raise InputError(f"{self.source}: {error}") from error
        minus_ones = [row for row, position in placed.items() if set(position[: geometry.user_dimension]) == {-1}]
        for row in minus_ones:
            if keys[row] in self.without_status and not geometry.contains(points[row]):
                points[row] = np.nan
        return Annotation(points, np.array(known, dtype=bool))

    def origin(self, geometry: Geometry) -> np.ndarray:
        """The point in the frame of `geometry` at which the file's coordinates are all zero."""
        return self._to_frame(np.zeros((1, 2 if self.space == "index" else 3)), geometry)[0]

    def _to_frame(self, points: np.ndarray, geometry: Geometry) -> np.ndarray:
        if self.space == "index":
            return geometry.from_index(points)
        return geometry.from_physical(points) if self.space == "physical" else geometry.from_user(points)
