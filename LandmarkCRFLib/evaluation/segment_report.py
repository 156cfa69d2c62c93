"""The scores of a segmenter's masks, as plain text, JSON and CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..data.outputs import OutputFolder
from ..io.tables import table_text
from .bootstrap import Interval, Resamples, bootstrap, point_estimates
from .formatting import aligned_table, interval_cells, interval_columns, interval_text, json_text
from .overlap import Overlap

OVERLAP_FILES = ("overlaps.csv", "overlap_metrics.csv", "overlap_metrics.json")


class OverlapRow(NamedTuple):
    """The scores of one structure in one case, segmented at the annotated or at the predicted landmark."""

    case: str
    segment: str
    landmarks: str  # "annotated" or "predicted"
    localized: bool  # whether the landmark lay within the radius
    overlap: Overlap
    unit: str


class MeanOverlap(NamedTuple):
    """The mean of a group of rows. The field names are the keys of `overlap_metrics.json`."""

    landmarks: str
    segment: str | None  # None for the mean over all structures
    only_localized: bool
    structures: int  # how many rows were averaged
    figures: Mapping[str, float | None]  # by the names in `Overlap`
    intervals: Mapping[str, Interval]

    @property
    def title(self) -> str:
        """The label of this mean's row in a table."""
        return self.segment or ("(within the radius)" if self.only_localized else "(all)")


@dataclass(frozen=True, eq=False)
class SegmentReport:
    """The scores of a segmenter on a data set. `evaluate_segmenter` returns one.

    Attributes:
        names: The structures that were scored.
        rows: One for each case, structure and source of landmarks.
        patients: The patient of each case, by the case's name.
    """

    names: tuple[str, ...]
    rows: tuple[OverlapRow, ...] = field(repr=False)
    patients: Mapping[str, str] = field(default_factory=dict, repr=False)

    @cached_property
    def unit(self) -> str:
        """The unit of the mean distances. If only some cases have a pixel size, those alone count towards them."""
        return "mm" if any(row.unit == "mm" for row in self.rows) else "px"

    @property
    def titles(self) -> dict[str, str]:
        """The column title of each field of `Overlap`."""
        titles = ("Dice", f"Surface distance {self.unit}", f"Centre distance {self.unit}")
        return dict(zip(Overlap._fields, titles, strict=True))

    def mean(self, landmarks: str = "annotated", segment: str | None = None, *, localized: bool = False) -> Overlap:
        """Average over structures, not cases. A missed or invented structure has a Dice of 0 and no distances.

        Args:
            landmarks: Where the segmenter started: at the "annotated" or the "predicted" landmarks.
            segment: One structure's name, or None for all.
            localized: Takes only the structures whose landmark was found within the radius.

        Returns:
            The means. Dice is NaN if no row matches.
        """
        dice, surface, centre = self._mean(landmarks, segment, localized).figures.values()
        return Overlap(np.nan if dice is None else dice, surface, centre)

    @cached_property
    def means(self) -> list[MeanOverlap]:
        """For each source of landmarks: each structure's mean, that of all, and, if predicted, of the localized."""
        means = []
        for landmarks in dict.fromkeys(row.landmarks for row in self.rows):
            means += [self._mean(landmarks, segment, False) for segment in (*self.names, None)]
            if landmarks == "predicted":
                means.append(self._mean(landmarks, None, True))
        return means

    def means_by_source(self) -> dict[str, list[MeanOverlap]]:
        """`means` under the source of their landmarks: "annotated", and "predicted" if a model was scored too."""
        return {source: list(means) for source, means in groupby(self.means, lambda mean: mean.landmarks)}

    def describe(self) -> str:
        """The means as one plain-text table for each source of landmarks."""
        parts = []
        for landmarks, means in self.means_by_source().items():
            rows = [[f"From {landmarks} landmarks", *self.titles.values(), "Interval of Dice"]]
            for mean in means:
                figures = ("-" if value is None else f"{value:.3f}" for value in mean.figures.values())
                rows.append([mean.title, *figures, interval_text(mean.intervals.get("dice")) or "-"])
            parts.append(aligned_table(rows))
        return "\n\n".join(parts)

    def save(self, folder: OutputFolder) -> None:
        """Write `OVERLAP_FILES` to `folder`. Raises `InputError` if one cannot be written."""
        names = Overlap._fields
        rows: list[Sequence[object]] = [["case", "segment", "landmarks", "localized", *names, "unit"]]
        for row in self.rows:
            figures = (None if value is None else round(value, 6) for value in row.overlap)
            rows.append([row.case, row.segment, row.landmarks, int(row.localized), *figures, row.unit])
        means: list[Sequence[object]] = [[*MeanOverlap._fields[:4], "unit", *names, *interval_columns(names)]]
        for mean in self.means:
            start = [mean.landmarks, mean.segment, int(mean.only_localized), mean.structures, self.unit]
            means.append([*start, *mean.figures.values(), *interval_cells(mean.intervals, names)])
        content = {"unit": self.unit, "means": [mean._asdict() for mean in self.means]}
        texts = table_text(rows), table_text(means), json_text(content)
        for name, text in zip(OVERLAP_FILES, texts, strict=True):
            folder.write(name, text)

    def _mean(self, landmarks: str, segment: str | None, localized: bool) -> MeanOverlap:
        chosen = [
            row
            for row in self.rows
            if row.landmarks == landmarks and segment in (None, row.segment) and row.localized >= localized
        ]
        values = np.array([row.overlap for row in chosen], float).reshape(-1, len(Overlap._fields))
        values[[row.unit != self.unit for row in chosen], 1:] = np.nan

        def figures(resamples: Resamples) -> dict[str, np.ndarray]:
            return {
                name: resamples.mean(column, np.isfinite(column))
                for name, column in zip(Overlap._fields, values.T, strict=True)
            }

        patients = [self.patients.get(row.case, row.case) for row in chosen]
        intervals = bootstrap(figures, patients, np.ones(len(chosen), bool)) if chosen else {}
        return MeanOverlap(landmarks, segment, localized, len(chosen), point_estimates(figures, len(chosen)), intervals)
