"""Scoring a segmenter's masks against a data set's, starting from annotated or from predicted landmarks."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data.check import refuse_wrong_annotations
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
from .segment_report import OverlapRow, SegmentReport

if TYPE_CHECKING:
    from ..data.cases import Case
    from ..segmentation.segmenter import Segmenter


def require_scorable(segmenter: "Segmenter", dataset: Dataset) -> None:
    """Raise an `InputError` unless `dataset` has masks, a case that fits `segmenter`, and one of its landmarks."""
    require_any_fit(segmenter, dataset.masked_cases())
    require_known_landmark(segmenter, dataset.names, dataset.folder)


def require_known_landmark(segmenter: "Segmenter", names: Iterable[str], source: Path) -> None:
    """Raise an `InputError` that names `source` unless one of `names` is a structure of the segmenter."""
    if not segmenter.knows_any(names):
        raise InputError(f"{source}: has none of the segmenter's landmarks ({some_of(segmenter.names)})")


def evaluate_segmenter(
    segmenter: "Segmenter", dataset: Dataset, report: Report | None = None, *, progress: Progress = silent
) -> SegmentReport:
    """Segment the cases that have masks at their annotated landmarks, and score the result.

    Args:
        segmenter: The segmenter to score.
        dataset: The annotated cases.
        report: A model's report on the same cases. With it, the cases are also segmented at the predicted landmarks.
        progress: Called with the stage's name and the finished fraction. An exception from it cancels the work.

    Returns:
        The Dice and distances of each structure, and their means.

    Raises:
        InputError: The data set has no mask or landmark that the segmenter knows, its annotations are wrong or
            ambiguous, or a case cannot be read or does not fit the segmenter.
    """
    require_scorable(segmenter, dataset)
    if report is None:  # or else the model's evaluation has checked them
        refuse_wrong_annotations(dataset)
    rows = compare_masks(segmenter, dataset, report.predictions if report else (), progress)
    return segment_report(dataset, rows, report)


def compare_masks(
    segmenter: "Segmenter", dataset: Dataset, predictions: Iterable[Prediction], progress: Progress
) -> list[OverlapRow]:
    """Segment and score each case that has masks, at its annotated landmarks and at those in `predictions`."""
    cases, found = [case for case in dataset.cases if case.labels], {each.case: each for each in predictions}
    rows: list[OverlapRow] = []
    for done, (case, scan) in enumerate(read_ahead(segmenter, cases), 1):
        rows += _compare(segmenter, dataset, case, scan.result(), found.get(case.name))
        progress("Segmenting", done / len(cases))
    return rows


def segment_report(dataset: Dataset, rows: Sequence[OverlapRow], report: Report | None) -> SegmentReport:
    """Sort `rows` by case, and mark those whose landmark `report` counts as localized. No rows is an `InputError`."""
    if not rows:
        raise InputError(f"{dataset.folder}: no mask has the name of one of the segmenter's structures")
    if report:
        keys = list(map(name_key, report.landmarks))
        hits = {(report.predictions[case].case, keys[row]) for case, row in np.argwhere(report.outcomes.localized)}
        rows = [row._replace(localized=row.localized or (row.case, name_key(row.segment)) in hits) for row in rows]
    case_order = {case.name: index for index, case in enumerate(dataset.cases)}
    segments = {name_key(row.segment): row.segment for row in rows}
    return SegmentReport(
        tuple(segments[key] for key in map(name_key, dataset.names) if key in segments),
        tuple(sorted(rows, key=lambda row: case_order[row.case])),
        {case.name: case.patient for case in dataset.cases},
    )


def _compare(
    segmenter: "Segmenter", dataset: Dataset, case: "Case", scan: Scan, found: Prediction | None
) -> Iterator[OverlapRow]:
    geometry, names = scan.geometry, segmenter.landmarks
    annotation = dataset.annotation(case, geometry, names)
    true = {name_key(name): mask for name, mask in dataset.masks(case, geometry).items()}
    # A placed landmark without a mask was not outlined, so its structure cannot be scored.
    scored = [
        name
        for name, is_known, is_placed in zip(names, annotation.known, annotation.placed, strict=True)
        if name in segmenter.names and is_known and is_placed == (name_key(name) in true)
    ]
    positions_by_source = {"annotated": positions_of(names, annotation, geometry)}
    if found:
        predicted = Annotation(found.points, np.ones(len(found.names), bool))
        positions_by_source["predicted"] = positions_of(found.names, predicted, found.geometry)
    for landmarks, positions in positions_by_source.items():
        masks = segmenter.segment(scan, positions if segmenter.knows_any(positions) else {})
        for name in scored:
            if name_key(name) in true or name in masks:
                metrics = overlap(masks.get(name), true.get(name_key(name)), masks.geometry)
                unit = "mm" if masks.geometry.mm_per_unit else "px"
                yield OverlapRow(case.name, name, landmarks, landmarks == "annotated", metrics, unit)
