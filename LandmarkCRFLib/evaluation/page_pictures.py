"""The pictures of `report.html`, as data URIs that the page embeds."""

import base64
import io
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from PIL import Image

from ..data.dataset import Dataset
from .drawing import abbreviate, make_tile
from .formatting import number_text
from .inspection import LearnedGraph, save_graph
from .report import OUTCOME_MEANINGS, Report

WORST_CASES = 8
_TILE_SIZE = 440
_MAX_LABELS = 10
_MAX_CAPTION_ITEMS = 4

Point = tuple[float, float]


class Mark(NamedTuple):
    """One landmark on an overlay, in the picture's pixels."""

    kind: str  # the outcome, such as "M-TP"
    tooltip: str
    label: str  # empty for none
    ring: Point | None  # the annotated position
    dot: Point | None  # the predicted position


class Overlay(NamedTuple):
    """The picture of one case, with the marks that the page draws over it as SVG."""

    name: str
    caption: str
    picture: str  # a data URI
    width: int
    height: int
    marks: list[Mark]


def worst_overlays(dataset: Dataset, report: Report) -> list[Overlay]:
    """The overlays of the `WORST_CASES` worst cases of `report`. Reads their images from `dataset`."""
    return [_overlay(dataset, report, case_index) for case_index in report.outcomes.worst_first()[:WORST_CASES]]


def curve_picture(report: Report) -> str | None:
    """The cumulative error curve as the data URI of an SVG picture; None if no landmark is present."""
    if not report.error_curve:
        return None
    distances, percentages, low, high = np.array(report.error_curve, float).T
    with style.context(["default", {"svg.hashsalt": "LandmarkCRF"}]):  # the salt makes the same page every time
        figure = Figure(figsize=(5.8, 4.2), layout="constrained")
        axes = figure.add_subplot(xlim=(0, distances[-1]), ylim=(0, 101))
        axes.fill_between(distances, low, high, color="#1fb38a", alpha=0.2, linewidth=0)
        axes.plot(distances, percentages, color="#0c7a5c")
        for radius in sorted(set(report.radius_range)):
            axes.axvline(radius, color="#555d66", linestyle="--", linewidth=1)
        axes.set(xlabel=f"Error, {report.unit}", ylabel="Present landmarks within it, %")
        axes.grid(color="#e8ebee")
        axes.spines[["top", "right"]].set_visible(False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return data_uri("svg+xml", file.getvalue())


def graph_picture(graph: LearnedGraph) -> str:
    """The picture of `save_graph` as a data URI."""
    with tempfile.TemporaryDirectory() as folder:
        save_graph(path := Path(folder, "graph.png"), graph)
        return data_uri("png", path.read_bytes())


def _overlay(dataset: Dataset, report: Report, case_index: int) -> Overlay:
    case, prediction, outcomes = dataset.cases[case_index], report.predictions[case_index], report.outcomes
    scan = replace(case.read_scan(prediction.geometry.unit), geometry=prediction.geometry)
    annotated, predicted = dataset.annotation(case, scan.geometry).points, prediction.points_of(dataset.names)
    tile = make_tile(case.name, scan, annotated, reference=predicted, size=_TILE_SIZE)
    height, width = tile.picture.shape

    def point(at: np.ndarray) -> Point | None:
        x, y = at.clip(0, (width, height)).round(1).tolist()
        return None if np.isnan(x) else (x, y)

    kinds, errors = outcomes.kinds()[case_index].tolist(), outcomes.error[case_index]
    shown = [
        row for row in np.argsort(-np.nan_to_num(errors, nan=np.inf), kind="stable") if kinds[row] not in ("", "TN")
    ]
    wrong = [row for row in shown if kinds[row] != "L-TP"]

    def describe(row: int) -> str:
        if np.isnan(errors[row]):
            return f"{dataset.names[row]}: {OUTCOME_MEANINGS[kinds[row]]}"
        return f"{dataset.names[row]}: {number_text(float(errors[row]))} {report.unit} off"

    labelled = wrong[:_MAX_LABELS] or shown[:1]
    marks = [
        Mark(
            kinds[row],
            describe(row),
            abbreviate(dataset.names[row]) * (view == 0 and row in labelled),
            point(tile.points[view, row]),
            point(tile.reference[view, row]),
        )
        for view in range(len(tile.points))
        for row in reversed(shown)
    ]
    verdict = f"{len(wrong)} of {outcomes.known[case_index].sum()} wrong." if wrong else "All right."
    details = [describe(row) for row in labelled[:_MAX_CAPTION_ITEMS]] + ["…"] * (len(wrong) > _MAX_CAPTION_ITEMS)
    file = io.BytesIO()
    Image.fromarray(tile.picture).save(file, "JPEG", quality=88)
    picture = data_uri("jpeg", file.getvalue())
    return Overlay(case.name, f"{verdict} {'; '.join(details)}", picture, width, height, marks)


def data_uri(kind: str, content: bytes) -> str:
    """The data URI of a picture's file, whose media type is `image/<kind>`."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
