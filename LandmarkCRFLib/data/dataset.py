"""A folder of annotated images."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError
from .cases import Case
from .files import PathLike, read_text, stem_of, visible_entries
from .geometry import Geometry, Unit
from .images import open_image
from .landmarks import Annotation, LandmarkList
from .markups import read_markups

__all__ = ["Annotation", "Case", "Dataset", "read_dataset"]


@dataclass(frozen=True, eq=False)
class Dataset:
    folder: Path
    names: tuple[str, ...]  # of the landmarks
    channels: tuple[str, ...]
    cases: tuple[Case, ...]
    unit: Unit
    dimension: int
    left_out: Mapping[str, str]  # case name -> reason
    landmarks: Mapping[str, LandmarkList] = field(repr=False)  # by case name

    def __len__(self) -> int:
        return len(self.cases)

    def annotation(self, case: Case, geometry: Geometry) -> Annotation:
        return self.landmarks[case.name].annotation(self.names, geometry)

    def geometry(self, case: Case) -> Geometry:
        """From the header alone."""
        image = open_image(case.images[0])
        return image.grid.geometry(image.name, self.unit, case.spacing_mm)

    def subset(self, cases: Iterable[Case]) -> "Dataset":
        return replace(self, cases=tuple(cases))

    def first(self, count: int) -> "Dataset":
        return self.subset(self.cases[:count])


def read_dataset(folder: PathLike, split: str | None = None) -> Dataset:
    """Read the cases of one split. None and "all" take every case."""
    folder = Path(folder)
    landmarks: dict[str, LandmarkList] = {}
    columns = ["image"]
    if (folder / "cases.csv").exists():
        rows = list(csv.DictReader(read_text(folder / "cases.csv").splitlines()))
        columns = [column for column in rows[0] if column.startswith("image")]
        cases = [
            Case(
                row["case"],
                tuple(folder / row[column] for column in columns),
                row.get("patient", ""),
                row.get("split"),
                row.get("fold"),
                float(row["spacing_mm"]) if row.get("spacing_mm") else None,
            )
            for row in rows
        ]
        for row in csv.DictReader(read_text(folder / "landmarks.csv").splitlines()):
            listed = landmarks.setdefault(row["case"], LandmarkList(folder / "landmarks.csv", "user", True))
            listed.add(row["landmark"], tuple(float(row[axis]) for axis in "xyz" if row.get(axis)) or None)
    else:
        cases = [Case(stem_of(path), (path,)) for path in visible_entries(folder) if path.suffix != ".json"]
        landmarks = {case.name: read_markups(folder / f"{case.name}.mrk.json") for case in cases}
    longest_first = sorted(landmarks.values(), key=lambda listed: -len(listed.labels))
    names = tuple(dict.fromkeys(name for listed in longest_first for name in listed.labels.values()))
    cases = [case for case in cases if split in (None, "all", case.split)]
    if not cases:
        raise InputError(f"{folder}: no cases in the split {split!r}")
    grid = open_image(cases[0].images[0]).grid
    channels = tuple(column.removeprefix("image_") for column in columns)
    return Dataset(folder, names, channels, tuple(cases), grid.unit, len(grid.size), {}, landmarks)
