"""Slicer's point lists: `.mrk.json` and the older `.fcsv`."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...geometry.grids import Geometry
from ...geometry.landmarks import LandmarkList
from ..files import PathLike, read_text, suffix_of, write_text

MARKUPS_SUFFIXES = (".mrk.json", ".fcsv")

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.4.json#"
)
_TO_LPS = {"LPS": (1, 1, 1), "1": (1, 1, 1), "RAS": (-1, -1, 1), "0": (-1, -1, 1)}
_MILLIMETRES = {"mm": 1.0, "um": 1e-3, "\u00b5m": 1e-3, "\u03bcm": 1e-3, "nm": 1e-6, "cm": 10.0, "m": 1e3}
_STATUSES = {"0": "undefined", "1": "preview", "2": "defined", "3": "missing"}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_STATUS_FIELD = 14  # the header does not name it

_Markup = dict[str, Any]
_Point = tuple[str, str, Any, np.ndarray]  # label, status, position as written, and its factors to LPS mm


def read_markups(path: PathLike) -> LandmarkList:
    """Read a markups file.

    Args:
        path: A `.fcsv` file, or JSON under any other extension.

    Returns:
        The points in LPS millimetres, with their labels as written. They are numbered from 1 if none has a label.
        `unread_shapes` describes the other markups, such as curves beside a point list.

    Raises:
        InputError: If the file is not valid, or its coordinate system or unit is unknown.
    """
    path = Path(path)
    text = read_text(path)
    landmarks = LandmarkList(path, "physical")
    try:
        if suffix_of(path) == ".fcsv":
            points = _fcsv_points(text, path)
        else:
            markups, landmarks.unread_shapes = _landmark_markups(json.loads(text)["markups"])
            points = _json_points(markups, path)
        unlabelled = not any(label for label, *_ in points)
        for number, (label, status, position, factors) in enumerate(points, 1):
            if status not in _STATUSES.values():
                raise InputError(f"{path}: {label!r} has the unknown status {status!r}")
            placed = status == "defined" and position not in (None, "", [])
            if placed and (not isinstance(position, list) or len(position) != 3):
                raise InputError(f"{path}: the position of {label!r} is not three numbers")
            lps = tuple(float(position[axis]) * float(factors[axis]) for axis in range(3)) if placed else None
            landmarks.add(str(number) if unlabelled else label, lps, known=placed or status == "missing")
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, csv.Error) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a valid markups file: {cause}") from error
    return landmarks


def _landmark_markups(markups: list[_Markup]) -> tuple[list[_Markup], list[str]]:
    """The markups whose control points are landmarks, and a description of each other one that has any."""
    # Beside a point list, lines and curves are measurements. Without one, their control points are the landmarks.
    chosen = [markup for markup in markups if markup.get("type", "Fiducial") == "Fiducial"]
    chosen = chosen or [markup for markup in markups if markup["type"] not in ("ROI", "Plane")]
    others = [(number, markup) for number, markup in enumerate(markups, 1) if markup not in chosen]
    return chosen, [f"markup {number} ({markup['type']})" for number, markup in others if markup.get("controlPoints")]


def _json_points(markups: list[_Markup], path: Path) -> list[_Point]:
    points = []
    for markup in markups:
        unit = markup.get("coordinateUnits", "mm")
        factors = _lps_factors(markup.get("coordinateSystem", "LPS"), unit[0] if isinstance(unit, list) else unit, path)
        for point in markup.get("controlPoints", []):
            label = "" if point.get("label") is None else str(point["label"])
            points.append((label, point.get("positionStatus", "defined"), point.get("position"), factors))
    return points


def _fcsv_points(text: str, path: Path) -> list[_Point]:
    lines = [line for line in text.split("\n") if line.strip(", \t")]
    # A spreadsheet pads the header lines with commas.
    comments = [line[1:].strip(", ").partition("=") for line in lines if line.startswith("#")]
    header = {key.strip().lower(): value.strip() for key, _, value in comments}
    is_modern = "markups fiducial file version" in header
    factors = _lps_factors(header.get("coordinatesystem", "LPS" if is_modern else "RAS"), "mm", path)
    rows = list(csv.reader((line for line in lines if not line.startswith("#")), strict=True))
    if "columns" not in header and not is_modern and any(len(row) > 6 for row in rows):
        raise InputError(f"{path}: the header lines are missing, so the points may be RAS or LPS")
    columns = header.get("columns", _FCSV_COLUMNS if is_modern else "label,x,y,z").replace(" ", "").split(",")
    points = []
    for row in rows:
        fields = dict(zip(columns, row, strict=False))
        status = "".join(row[_FCSV_STATUS_FIELD:][:1]).strip() if len(columns) == _FCSV_STATUS_FIELD else ""
        position = [fields[axis] for axis in "xyz"]
        points.append(
            (fields["label"], _STATUSES.get(status or "2", status), position if any(position) else None, factors)
        )
    return points


def _lps_factors(system: object, unit: str, path: Path) -> np.ndarray:
    if str(system).upper() not in _TO_LPS:
        raise InputError(f"{path}: the coordinate system {system!r} is neither LPS nor RAS")
    if unit not in _MILLIMETRES:
        raise InputError(f"{path}: the unit {unit!r} is unknown; use mm or um")
    return np.array(_TO_LPS[str(system).upper()]) * _MILLIMETRES[unit]


def markups_text(
    names: Sequence[str], points: np.ndarray, geometry: Geometry, descriptions: Mapping[str, str] | None = None
) -> str:
    """Format landmarks as a `.mrk.json` point list in LPS millimetres.

    Args:
        names: The labels.
        points: (N, D) in the frame. A row of NaN becomes a missing point.
        geometry: The image's geometry.
        descriptions: Text that Slicer shows beside a point, by label.

    Returns:
        The JSON text.
    """
    control_points = [
        {
            "id": str(number),
            "label": name,
            "description": (descriptions or {}).get(name, ""),
            "position": "" if np.isnan(position).any() else [float(f"{value:.10g}") for value in position],
            "positionStatus": "missing" if np.isnan(position).any() else "defined",
        }
        for number, (name, position) in enumerate(zip(names, geometry.to_physical(points), strict=True), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": control_points}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2, ensure_ascii=False) + "\n"


def write_markups(
    path: PathLike,
    names: Sequence[str],
    points: np.ndarray,
    geometry: Geometry,
    descriptions: Mapping[str, str] | None = None,
) -> None:
    """Write the `markups_text` of the other arguments to `path` atomically. Raises `InputError` on failure."""
    write_text(path, markups_text(names, points, geometry, descriptions))
