"""Comparing a segmenter's masks with a data set's, from the annotated landmarks and from a model's."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data.dataset import Dataset
from ..data.outputs import Prediction
from ..data.scan import Scan
from ..data.validation import require_any_fit
from ..errors import InputError
from ..geometry.landmarks import Annotation, positions_of
from ..names import name_key, some_of
from ..progress import Progress, silent
from .batch import read_ahead
from .overlap import overlap
from .report import Report
from .segment_report import Row, SegmentReport

if TYPE_CHECKING:
    from ..data.cases import Case
    from ..segmentation.segmenter import Segmenter


def require_scorable(segmenter: "Segmenter", dataset: Dataset) -> None:
    require_any_fit(segmenter, dataset.masked_cases())
    require_known_landmark(segmenter, dataset.names, dataset.folder)


def require_known_landmark(segmenter: "Segmenter", names: Iterable[str], source: Path) -> None:
    """Raise an `InputError` that names `source` unless one of `names` is a structure of the segmenter."""
    if not segmenter.knows_any(names):
        raise InputError(f"{source}: has none of the segmenter's landmarks ({some_of(segmenter.names)})")


def evaluate_segmenter(
    segmenter: "Segmenter", dataset: Dataset, report: Report | None = None, *, progress: Progress = silent
) -> SegmentReport:
    """Score the cases that have masks. With a model's `report` on the same cases, also segment at its landmarks."""
    require_scorable(segmenter, dataset)
    rows = compare_masks(segmenter, dataset, report.predictions if report else (), progress)
    return segment_report(dataset, rows, report)


def compare_masks(
    segmenter: "Segmenter", dataset: Dataset, predictions: Iterable[Prediction], progress: Progress
) -> list[Row]:
    cases, found = [case for case in dataset.cases if case.labels], {each.case: each for each in predictions}
    rows: list[Row] = []
    for done, (case, scan) in enumerate(read_ahead(segmenter, cases), 1):
        rows += _compare(segmenter, dataset, case, scan.result(), found.get(case.name))
        progress("Segmenting", done / len(cases))
    return rows


def segment_report(dataset: Dataset, rows: Sequence[Row], report: Report | None) -> SegmentReport:
    """Puts the rows in the order of the cases, and marks those whose landmark `report` counts as localized."""
    if not rows:
        raise InputError(f"{dataset.folder}: no mask has the name of one of the segmenter's structures")
    if report:
        keys = list(map(name_key, report.landmarks))
        hits = {(report.predictions[case].case, keys[row]) for case, row in np.argwhere(report.outcomes.localized)}
        rows = [row._replace(localized=row.localized or (row.case, name_key(row.segment)) in hits) for row in rows]
    places = {case.name: place for place, case in enumerate(dataset.cases)}
    segments = {name_key(row.segment): row.segment for row in rows}
    return SegmentReport(
        tuple(segments[key] for key in map(name_key, dataset.names) if key in segments),
        tuple(sorted(rows, key=lambda row: places[row.case])),
        {case.name: case.patient for case in dataset.cases},
    )


def _compare(
    segmenter: "Segmenter", dataset: Dataset, case: "Case", scan: Scan, found: Prediction | None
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
    trials = {"annotated": positions_of(names, annotation, geometry)}
    if found:
        answer = Annotation(found.points, np.ones(len(found.names), bool))
        trials["predicted"] = positions_of(found.names, answer, found.geometry)
    for landmarks, positions in trials.items():
        masks = segmenter.segment(scan, positions if segmenter.knows_any(positions) else {})
        for name in scored:
            if name_key(name) in true or name in masks:
                figures = overlap(masks.get(name), true.get(name_key(name)), geometry)
                unit = "mm" if geometry.mm_per_unit else "px"
                yield Row(case.name, name, landmarks, landmarks == "annotated", figures, unit)
