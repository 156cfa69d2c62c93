"""`report.html`: a study as one self-contained page."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from ..data.dataset import Dataset
from ..model.card import Card
from .bootstrap import LEVEL, RESAMPLE_COUNT, Interval
from .formatting import interval_text, number_text
from .inspection import LearnedGraph
from .metrics import OUTCOME_COUNTS, Scores
from .page_pictures import WORST_CASES, curve_picture, data_uri, graph_picture, worst_overlays
from .page_template import TEMPLATE
from .report import LANDMARK_TITLES, OUTCOME_MEANINGS, Report
from .segment_report import SegmentReport

Rows = list[list[Any]]
"""A header row, then rows of cells: a text, a (value, interval) pair, or the counts of a stacked bar."""


def page_text(
    dataset: Dataset,
    report: Report | None,
    overlaps: SegmentReport | None,
    graphs: Sequence[LearnedGraph],
    cards: Mapping[str, Card],
    *,
    folds: int,
    notes: Sequence[str],
) -> str:
    """The HTML of the page, from the fields of a `Study`. `folds` is their number, or 0 for a plain evaluation."""
    kind = f"{folds}-fold cross-validation" if folds else "Evaluation"
    summary = f"Cases: {len(dataset)}. Patients: {len({case.patient for case in dataset.cases})}."
    content: dict[str, Any] = dict.fromkeys(["overall", "overlaps", "graph"])
    if report:
        summary += f" A landmark is right if found within {report.radius_text} {report.unit}, or rightly called absent."
        content |= {
            "overall": [["Metric", "Value", f"{LEVEL} % interval"], *report.overall_rows()],
            "curve": curve_picture(report),
            "landmarks": _landmarks(report),
            "worst": worst_overlays(dataset, report),
        }
    if overlaps:
        content |= {"overlaps": _overlaps(overlaps), "worst_overlaps": _worst_overlaps(overlaps)}
    if graphs:
        content |= {"graph": graph_picture(graphs[0]), "potentials": _potentials(graphs)}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(TEMPLATE).render(
        content,
        title=f"{kind} on {dataset.folder.resolve().name}",
        summary=summary,
        notes=notes,
        cards=[
            (noun, card, card.picture and data_uri("png", card.picture))
            for noun, card in cards.items()
            if card != Card()
        ],
        is_crossval=bool(folds),
        level=LEVEL,
        resamples=RESAMPLE_COUNT,
        kinds=OUTCOME_MEANINGS,
        is_volume=dataset.dimension == 3,
        is_first_of_several=len(graphs) > 1,
    )


def _value_and_interval(scores: object, intervals: Mapping[str, Interval], name: str) -> tuple[str, str]:
    return number_text(getattr(scores, name)), interval_text(intervals.get(name))


def _landmarks(report: Report) -> Rows:
    def row(title: str, scores: Scores, intervals: Mapping[str, Interval]) -> list[Any]:
        shown = {name: intervals[name] for name in ("success", "mean_error") if name in intervals}
        bar = {kind: getattr(scores, name) for name, kind in OUTCOME_COUNTS.items()}
        return [title, bar, *(_value_and_interval(scores, shown, name) for name in LANDMARK_TITLES)]

    return [
        ["Landmark", "Outcomes", *report.landmark_titles],
        *(row(name, scores, report.landmark_intervals[name]) for name, scores in report.landmarks.items()),
        row("All", report.overall, report.intervals),
    ]


def _overlaps(report: SegmentReport) -> list[Rows]:
    tables = []
    for landmarks, means in report.means_by_source().items():
        rows: Rows = [[f"From {landmarks} landmarks", "Structures", *report.titles.values()]]
        for mean in means:
            cells = [(number_text(mean.figures[key]), interval_text(mean.intervals.get(key))) for key in report.titles]
            rows.append([mean.title, str(mean.structures), *cells])
        tables.append(rows)
    return tables


def _worst_overlaps(report: SegmentReport) -> Rows:
    worst = sorted(report.rows, key=lambda row: row.overlap.dice)[:WORST_CASES]
    rows = [[row.case, row.segment, row.landmarks, number_text(row.overlap.dice)] for row in worst]
    return [["Case", "Structure", "Landmarks", "Dice"], *rows]


def _potentials(graphs: Sequence[LearnedGraph]) -> Rows:
    counts = [graph.counts() for graph in graphs]
    titles = ["Kept"] if len(graphs) == 1 else [f"Kept, fold {number}" for number in range(1, len(graphs) + 1)]
    rows: Rows = [["Potential", *titles]]
    for kind in dict.fromkeys(kind for fold in counts for kind in fold):
        rows.append([kind, *(f"{fold[kind][0]} of {sum(fold[kind])}" if kind in fold else "-" for fold in counts)])
    return rows
