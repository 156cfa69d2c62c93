"""The pictures of `report.html`, as data that the page holds itself."""

import base64
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from PIL import Image

from ..data.dataset import Dataset
from .drawing import make_tile, short
from .inspection import LearnedGraph, save_graph
from .report import MEANINGS, Report, cell

WORST_CASES = 8
_TILE_SIZE = 440
_MOST_LABELS = 10
_MOST_TOLD = 4

Point = tuple[float, float]


class Mark(NamedTuple):
    kind: str
    told: str
    label: str
    ring: Point | None
    dot: Point | None


class Overlay(NamedTuple):
    name: str
    caption: str
    picture: str
    width: int
    height: int
    marks: list[Mark]


def worst_overlays(dataset: Dataset, report: Report) -> list[Overlay]:
    return [_overlay(dataset, report, place) for place in report.outcomes.worst_first()[:WORST_CASES]]


def curve_picture(report: Report) -> str | None:
    if not report.error_curve:
        return None
    distances, shares, low, high = np.array(report.error_curve, float).T
    with style.context(["default", {"svg.hashsalt": "LandmarkCRF"}]):  # the salt makes the same page every time
        figure = Figure(figsize=(5.8, 4.2), layout="constrained")
        axes = figure.add_subplot(xlim=(0, distances[-1]), ylim=(0, 101))
        axes.fill_between(distances, low, high, color="#1fb38a", alpha=0.2, linewidth=0)
        axes.plot(distances, shares, color="#0c7a5c")
        for radius in sorted(set(report.radius_range)):
            axes.axvline(radius, color="#555d66", linestyle="--", linewidth=1)
        axes.set(xlabel=f"Error, {report.unit}", ylabel="Present landmarks within it, %")
        axes.grid(color="#e8ebee")
        axes.spines[["top", "right"]].set_visible(False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return _data_address("svg+xml", file.getvalue())


def graph_picture(graph: LearnedGraph) -> str:
    with tempfile.TemporaryDirectory() as folder:
        save_graph(path := Path(folder, "graph.png"), graph)
        return _data_address("png", path.read_bytes())


def _overlay(dataset: Dataset, report: Report, place: int) -> Overlay:
    case, prediction, outcomes = dataset.cases[place], report.predictions[place], report.outcomes
    scan = case.read_scan(prediction.geometry.unit)
    annotated, predicted = dataset.annotation(case, scan.geometry).points, prediction.points_of(dataset.names)
    tile = make_tile(case.name, scan, annotated, reference=predicted, size=_TILE_SIZE)
    height, width = tile.picture.shape

    def point(at: np.ndarray) -> Point | None:
        x, y = at.clip(0, (width, height)).round(1).tolist()
        return None if np.isnan(x) else (x, y)

    kinds, errors = outcomes.kinds()[place].tolist(), outcomes.error[place]
    shown = [
        row for row in np.argsort(-np.nan_to_num(errors, nan=np.inf), kind="stable") if kinds[row] not in ("", "TN")
    ]
    wrong = [row for row in shown if kinds[row] != "L-TP"]
    told = {
        row: f"{dataset.names[row]}: "
        + (MEANINGS[kinds[row]] if np.isnan(errors[row]) else f"{cell(float(errors[row]))} {report.unit} off")
        for row in shown
    }
    labelled = wrong[:_MOST_LABELS] or shown[:1]
    marks = [
        Mark(kinds[row], told[row], short(dataset.names[row]) * (view == 0 and row in labelled), *map(point, places))
        for view in range(len(tile.points))
        for row in reversed(shown)
        for places in [(tile.points[view, row], tile.reference[view, row])]
    ]
    verdict = f"{len(wrong)} of {outcomes.known[place].sum()} wrong." if wrong else "All right."
    details = [told[row] for row in labelled[:_MOST_TOLD]] + ["…"] * (len(wrong) > _MOST_TOLD)
    file = io.BytesIO()
    Image.fromarray(tile.picture).save(file, "JPEG", quality=88)
    picture = _data_address("jpeg", file.getvalue())
    return Overlay(case.name, f"{verdict} {'; '.join(details)}", picture, width, height, marks)


def _data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
