"""Comparing a segmenter's masks with a data set's, from the annotated landmarks and from a model's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.files import name_key
from ..data.landmarks import Annotation, positions_of
from ..data.naming import some_of
from ..data.outputs import OutputFolder
from ..data.scan import Scan
from ..data.tables import table_text
from ..errors import InputError
from ..progress import Progress, silent
from .batch import read_ahead
from .overlap import Overlap, overlap
from .report import Report, aligned

if TYPE_CHECKING:
    from ..data.cases import Case
    from ..localization.model import Model
    from ..segmentation.segmenter import Segmenter

OVERLAP_FILE = "overlaps.csv"


class Row(NamedTuple):
    case: str
    segment: str
    landmarks: str  # "annotated" or "predicted"
    localized: bool  # whether the landmark lay within the radius
    overlap: Overlap
    unit: str


@dataclass(frozen=True, eq=False)
class SegmentReport:
    names: tuple[str, ...]
    rows: tuple[Row, ...]

    def mean(self, landmarks: str = "annotated", segment: str | None = None, *, localized: bool = False) -> Overlap:
        """Over structures, not cases. A missed or invented one has a Dice of 0 and no distances."""
        chosen = [
            row.overlap
            for row in self.rows
            if row.landmarks == landmarks and segment in (None, row.segment) and row.localized >= localized
        ]
        columns = ([each[field] for each in chosen if each[field] is not None] for field in range(3))
        dice, surface, centre = (float(np.mean(np.array(column))) if column else None for column in columns)
        return Overlap(np.nan if dice is None else dice, surface, centre)

    def describe(self) -> str:
        unit = " or ".join(sorted({row.unit for row in self.rows}))
        parts = []
        for landmarks in dict.fromkeys(row.landmarks for row in self.rows):
            means = [(name, self.mean(landmarks, name)) for name in self.names] + [("(all)", self.mean(landmarks))]
            if landmarks == "predicted":
                means.append(("(within the radius)", self.mean(landmarks, localized=True)))
            lines = [[name, *(_cell(value) for value in mean)] for name, mean in means]
            title = [f"From {landmarks} landmarks", "Dice", f"Surface distance {unit}", f"Centre distance {unit}"]
            parts.append(aligned([title, *lines]))
        return "\n\n".join(parts)

    def save(self, folder: OutputFolder) -> None:
        rows: list[Sequence[object]] = [["case", "segment", "landmarks", "localized", *Overlap._fields, "unit"]]
        for row in self.rows:
            figures = (None if value is None else round(value, 6) for value in row.overlap)
            rows.append([row.case, row.segment, row.landmarks, int(row.localized), *figures, row.unit])
        folder.write_text(OVERLAP_FILE, table_text(rows))


def _cell(value: float | None) -> str:
    return "-" if value is None or np.isnan(value) else f"{value:.3f}"


def require_partners(model: "Model", segmenter: "Segmenter", shown: object) -> None:
    if model.dimension != segmenter.dimension:
        raise InputError(f"{shown}: the model is {model.dimension}D, and the segmenter is {segmenter.dimension}D")
    if not segmenter.knows_any(model.names):
        raise InputError(f"{shown}: the model finds none of the segmenter's landmarks ({some_of(segmenter.names)})")


def require_scorable(segmenter: "Segmenter", dataset: Dataset) -> None:
    if dataset.dimension != segmenter.dimension or len(dataset.channels) != len(segmenter.channels):
        raise InputError(
            f"{dataset.folder}: is {dataset.dimension}D with {len(dataset.channels)} channel(s), "
            f"and the segmenter is {segmenter.dimension}D with {len(segmenter.channels)}"
        )
    if not any(case.labels for case in dataset.cases):
        raise InputError(f"{dataset.folder}: has no masks to compare with")
    if not segmenter.knows_any(dataset.names):
        raise InputError(f"{dataset.folder}: has none of the segmenter's landmarks ({some_of(segmenter.names)})")


def evaluate_segmenter(
    segmenter: "Segmenter", dataset: Dataset, report: Report | None = None, *, progress: Progress = silent
) -> SegmentReport:
    """Score the cases that have masks. With a model's `report` on the same cases, also segment at its landmarks."""
    require_scorable(segmenter, dataset)
    cases = [case for case in dataset.cases if case.labels]
    rows: list[Row] = []
    for done, (case, scan) in enumerate(read_ahead(segmenter, cases), 1):
        rows += _compare(segmenter, dataset, case, scan.result(), report)
        progress("Segmenting", done / len(cases))
    if not rows:
        raise InputError(f"{dataset.folder}: no mask has the name of a structure ({some_of(segmenter.names)})")
    return SegmentReport(segmenter.names, tuple(rows))


def _compare(
    segmenter: "Segmenter", dataset: Dataset, case: "Case", scan: Scan, report: Report | None
) -> Iterator[Row]:
    geometry, names = scan.geometry, segmenter.landmarks
    annotation = dataset.annotation(case, geometry, names)
    true = {name_key(name): mask for name, mask in dataset.masks(case, geometry).items()}
    # A placed landmark without a mask was not outlined, which says nothing against the answer.
    scored = [
        name
        for name, is_known, is_placed in zip(names, annotation.known, annotation.placed, strict=True)
        if name in segmenter.names and is_known and is_placed == (name_key(name) in true)
    ]
    trials = [("annotated", positions_of(names, annotation, geometry), set(map(name_key, names)))]
    if report is not None:
        place = [prediction.case for prediction in report.predictions].index(case.name)
        found = report.predictions[place]
        positions = positions_of(found.names, Annotation(found.points, np.ones(len(found.names), bool)), found.geometry)
        hits = {
            name_key(name) for name, hit in zip(report.landmarks, report.outcomes.localized[place], strict=True) if hit
        }
        trials.append(("predicted", positions, hits))
    for landmarks, positions, hits in trials:
        masks = segmenter.segment(scan, positions if segmenter.knows_any(positions) else {})
        for name in scored:
            if name_key(name) in true or name in masks:
                figures = overlap(masks.get(name), true.get(name_key(name)), geometry)
                unit = "mm" if geometry.mm_per_unit else "px"
                yield Row(case.name, name, landmarks, name_key(name) in hits, figures, unit)
