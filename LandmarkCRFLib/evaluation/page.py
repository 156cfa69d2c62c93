"""`report.html`: a study as one page that needs no other file."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import jinja2

from ..data.dataset import Dataset
from .bootstrap import DRAWS, LEVEL, Interval
from .inspection import LearnedGraph
from .metrics import COUNTS, Scores
from .page_pictures import WORST_CASES, curve_picture, graph_picture, worst_overlays
from .page_template import TEMPLATE
from .report import FOR_EACH_LANDMARK, MEANINGS, OVERALL, Report, cell, interval_text
from .segment_report import SegmentReport

Rows = list[list[Any]]  # titles, then cells: a text, a (figure, interval) pair, or the counts of a bar


def page_text(
    dataset: Dataset,
    report: Report | None,
    overlaps: SegmentReport | None,
    graphs: Sequence[LearnedGraph],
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
            "overall": _overall(report),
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
        level=LEVEL,
        draws=DRAWS,
        kinds=MEANINGS,
        is_volume=dataset.dimension == 3,
        is_first_of_several=len(graphs) > 1,
    )


def _figure(scores: object, intervals: Mapping[str, Interval], name: str) -> tuple[str, str]:
    return cell(getattr(scores, name)), interval_text(intervals.get(name))


def _overall(report: Report) -> Rows:
    rows: Rows = [["Metric", "Value", f"{LEVEL} % interval"]]
    for name, title in OVERALL.items():
        if getattr(report.overall, name) is not None:
            rows.append([title.format(unit=report.unit), *_figure(report.overall, report.intervals, name)])
    return rows


def _landmarks(report: Report) -> Rows:
    def row(title: str, scores: Scores, intervals: Mapping[str, Interval]) -> list[Any]:
        shown = {name: intervals[name] for name in ("success", "mean_error") if name in intervals}
        bar = {kind: getattr(scores, name) for name, kind in COUNTS.items()}
        return [title, bar, *(_figure(scores, shown, name) for name in FOR_EACH_LANDMARK)]

    return [
        ["Landmark", "Outcomes", *(title.format(unit=report.unit) for title in FOR_EACH_LANDMARK.values())],
        *(row(name, scores, report.landmark_intervals[name]) for name, scores in report.landmarks.items()),
        row("All", report.overall, report.intervals),
    ]


def _overlaps(report: SegmentReport) -> list[Rows]:
    tables = []
    for landmarks, means in groupby(report.means, lambda mean: mean.landmarks):
        rows: Rows = [[f"From {landmarks} landmarks", "Structures", *report.titles.values()]]
        for mean in means:
            figures = ((cell(mean.figures[name]), interval_text(mean.intervals.get(name))) for name in report.titles)
            rows.append([mean.title, str(mean.structures), *figures])
        tables.append(rows)
    return tables


def _worst_overlaps(report: SegmentReport) -> Rows:
    worst = sorted(report.rows, key=lambda row: row.overlap.dice)[:WORST_CASES]
    rows = [[row.case, row.segment, row.landmarks, cell(row.overlap.dice)] for row in worst]
    return [["Case", "Structure", "Landmarks", "Dice"], *rows]


def _potentials(graphs: Sequence[LearnedGraph]) -> Rows:
    counts = [graph.counts() for graph in graphs]
    titles = ["Kept"] if len(graphs) == 1 else [f"Kept, fold {number}" for number in range(1, len(graphs) + 1)]
    rows: Rows = [["Potential", *titles]]
    for kind in dict.fromkeys(kind for some in counts for kind in some):
        rows.append([kind, *(f"{some[kind][0]} of {sum(some[kind])}" if kind in some else "-" for some in counts)])
    return rows
