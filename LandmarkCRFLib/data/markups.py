"""Slicer's point lists: `.mrk.json` and the older `.fcsv`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .files import PathLike, read_text, write_text
from .geometry import Geometry
from .landmarks import LandmarkList

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.4.json#"
)


def read_markups(path: PathLike) -> LandmarkList:
    landmarks = LandmarkList(Path(path), "physical")
    for point in json.loads(read_text(Path(path)))["markups"][0]["controlPoints"]:
        landmarks.add(point["label"], tuple(point["position"]) or None)
    return landmarks


def markups_text(
    names: Sequence[str], points: np.ndarray, geometry: Geometry, descriptions: Mapping[str, str] | None = None
) -> str:
    """A `.mrk.json` for points in the frame. A row of NaN becomes a missing point."""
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
    write_text(path, markups_text(names, points, geometry, descriptions))
