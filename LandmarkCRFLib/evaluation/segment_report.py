"""A segmenter's scores, as text for people and as JSON and CSV for programs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..data.outputs import OutputFolder
from ..io.tables import table_text
from .bootstrap import Draws, Interval, bootstrap, observed
from .overlap import Overlap
from .report import aligned, interval_cells, interval_columns, interval_text

OVERLAP_FILES = ("overlaps.csv", "overlap_metrics.csv", "overlap_metrics.json")


class Row(NamedTuple):
    case: str
    segment: str
    landmarks: str  # "annotated" or "predicted"
    localized: bool  # whether the landmark lay within the radius
    overlap: Overlap
    unit: str


class Mean(NamedTuple):
    landmarks: str
    segment: str | None  # None: all
    only_localized: bool
    structures: int
    figures: Mapping[str, float | None]
    intervals: Mapping[str, Interval]

    @property
    def title(self) -> str:
        return self.segment or ("(within the radius)" if self.only_localized else "(all)")


@dataclass(frozen=True, eq=False)
class SegmentReport:
    names: tuple[str, ...]
    rows: tuple[Row, ...] = field(repr=False)
    patients: Mapping[str, str] = field(default_factory=dict, repr=False)  # by case

    @cached_property
    def unit(self) -> str:
        """Of the mean distances. Where only some cases have a pixel size, those alone count towards them."""
        return "mm" if any(row.unit == "mm" for row in self.rows) else "px"

    @property
    def titles(self) -> dict[str, str]:
        titles = ("Dice", f"Surface distance {self.unit}", f"Centre distance {self.unit}")
        return dict(zip(Overlap._fields, titles, strict=True))

    def mean(self, landmarks: str = "annotated", segment: str | None = None, *, localized: bool = False) -> Overlap:
        """Over structures, not cases. A missed or invented one has a Dice of 0 and no distances."""
        dice, surface, centre = self._mean(landmarks, segment, localized).figures.values()
        return Overlap(np.nan if dice is None else dice, surface, centre)

    @cached_property
    def means(self) -> list[Mean]:
        means = []
        for landmarks in dict.fromkeys(row.landmarks for row in self.rows):
            means += [self._mean(landmarks, segment, False) for segment in (*self.names, None)]
            if landmarks == "predicted":
                means.append(self._mean(landmarks, None, True))
        return means

    def describe(self) -> str:
        parts = []
        for landmarks, means in groupby(self.means, lambda mean: mean.landmarks):
            rows = [[f"From {landmarks} landmarks", *self.titles.values(), "Interval of Dice"]]
            for mean in means:
                figures = ("-" if value is None else f"{value:.3f}" for value in mean.figures.values())
                rows.append([mean.title, *figures, interval_text(mean.intervals.get("dice")) or "-"])
            parts.append(aligned(rows))
        return "\n\n".join(parts)

    def save(self, folder: OutputFolder) -> None:
        """Write `OVERLAP_FILES`."""
        names = Overlap._fields
        rows: list[Sequence[object]] = [["case", "segment", "landmarks", "localized", *names, "unit"]]
        for row in self.rows:
            figures = (None if value is None else round(value, 6) for value in row.overlap)
            rows.append([row.case, row.segment, row.landmarks, int(row.localized), *figures, row.unit])
        means: list[Sequence[object]] = [[*Mean._fields[:4], "unit", *names, *interval_columns(names)]]
        for mean in self.means:
            start = [mean.landmarks, mean.segment, int(mean.only_localized), mean.structures, self.unit]
            means.append([*start, *mean.figures.values(), *interval_cells(mean.intervals, names)])
        content = {"unit": self.unit, "means": [mean._asdict() for mean in self.means]}
        texts = table_text(rows), table_text(means), json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        for name, text in zip(OVERLAP_FILES, texts, strict=True):
            folder.write(name, text)

    def _mean(self, landmarks: str, segment: str | None, localized: bool) -> Mean:
        chosen = [
            row
            for row in self.rows
            if row.landmarks == landmarks and segment in (None, row.segment) and row.localized >= localized
        ]
        values = np.array([row.overlap for row in chosen], float).reshape(-1, len(Overlap._fields))
        values[[row.unit != self.unit for row in chosen], 1:] = np.nan

        def figures(draws: Draws) -> dict[str, np.ndarray]:
            return {
                name: draws.mean(column, np.isfinite(column))
                for name, column in zip(Overlap._fields, values.T, strict=True)
            }

        patients = [self.patients.get(row.case, row.case) for row in chosen]
        intervals = bootstrap(figures, patients, np.ones(len(chosen), bool)) if chosen else {}
        return Mean(landmarks, segment, localized, len(chosen), observed(figures, len(chosen)), intervals)
