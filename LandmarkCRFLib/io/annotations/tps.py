"""The TPS files of geometric morphometrics: numbered points in pixels, with y running upwards."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from ...errors import InputError
from ...geometry.grids import Geometry
from ...geometry.landmarks import LandmarkList
from ...limits import MAX_LANDMARKS
from ..files import read_text

TPS_SUFFIX = ".tps"

_MISSING = (-1.0, -1.0)
_MISSING_IN_R = ["NA", "NA"]


class _TpsLandmarks(LandmarkList):
    """Keeps positions as the file gives them, since flipping the rows takes the image's height."""

    def _to_frame(self, points: np.ndarray, geometry: Geometry) -> np.ndarray:
        return super()._to_frame(_flip_rows(points, geometry), geometry)


@dataclass
class _Specimen:
    line: int
    count: int
    rows: list[tuple[int, str]] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)
    has_curves: bool = False  # or outlines

    @property
    def image(self) -> str:
        return PureWindowsPath(self.keywords.get("IMAGE", "")).name


def read_tps(path: Path) -> dict[str, LandmarkList]:
    """Read a two-dimensional TPS file. SCALE= is ignored, since it names no unit and the points are in pixels.

    Args:
        path: The file.

    Returns:
        The landmarks, named 1, 2, ..., by the file name in IMAGE=, or by ID= where that is missing or repeats.
        `unread_shapes` names the curves and outlines.

    Raises:
        InputError: If the file is not valid, is three-dimensional, or its specimens differ in their number of points.
    """
    specimens = _specimens(path)
    if len(counts := {specimen.count for specimen in specimens} - {0}) > 1:
        odd = next(specimen for specimen in specimens if 0 < specimen.count < max(counts))
        raise InputError(
            f"{path}, line {odd.line}: {odd.count} points where others have {max(counts)}; write -1 -1 if absent"
        )
    lists: dict[str, LandmarkList] = {}
    images = Counter(specimen.image for specimen in specimens)
    for specimen in specimens:
        image, specimen_id = specimen.image, specimen.keywords.get("ID", "")
        name = image if image and images[image] == 1 else specimen_id or image
        if name in lists or not (name or len(specimens) == 1):
            fault = f"{name!r} is given twice" if name else "this specimen has no IMAGE= line"
            raise InputError(f"{path}, line {specimen.line}: {fault}")
        if len(specimen.rows) != specimen.count:
            raise InputError(
                f"{path}, line {specimen.line}: LM={specimen.count}, but {len(specimen.rows)} points follow"
            )
        lists[name] = _TpsLandmarks(path, "index", image=image, specimen_id=specimen_id)
        if specimen.has_curves:
            lists[name].unread_shapes = ["each curve or outline"]
        for number, (line, row) in enumerate(specimen.rows, 1):
            try:
                values = row.split()
                x, y = _MISSING if values == _MISSING_IN_R else (float(value.replace(",", ".")) for value in values)
            except ValueError as error:
                raise InputError(f"{path}, line {line}: {row!r} is not two numbers") from error
            lists[name].add(str(number), None if (x, y) == _MISSING else (x, y), where=f", line {line}")
    return lists


def _specimens(path: Path) -> list[_Specimen]:
    specimens: list[_Specimen] = []
    for line, row in enumerate(read_text(path).split("\n"), 1):
        keyword, is_keyword, value = (part.strip() for part in row.partition("="))
        keyword = keyword.upper()
        if keyword == "LM3":
            raise InputError(f"{path}, line {line}: three-dimensional TPS has no image coordinates; use a table")
        if keyword == "LM":
            if not value.isdecimal() or len(value) > 9 or int(value) > MAX_LANDMARKS:
                raise InputError(f"{path}, line {line}: LM= needs a count up to the limit of {MAX_LANDMARKS} landmarks")
            specimens.append(_Specimen(line, int(value)))
        elif specimens and is_keyword:
            specimens[-1].keywords[keyword] = value
        elif specimens and keyword and specimens[-1].keywords.keys() & {"CURVES", "OUTLINES", "POINTS"}:
            specimens[-1].has_curves = True
        elif specimens and keyword:
            specimens[-1].rows.append((line, row.strip()))
    if not specimens:
        raise InputError(f"{path}: not a TPS file: it has no LM= line")
    return specimens


def tps_text(specimens: Iterable[tuple[str, str, np.ndarray, Geometry]]) -> str:
    """Format `specimens` as TPS. Each is a case's name, its image's file name, points in the frame and a geometry.

    A row of NaN is written as -1 -1. SCALE= is in mm per pixel, and is left out unless the pixels are squares of known
    size. Raises `InputError` for a volume.
    """
    lines = []
    for case, image, points, geometry in specimens:
        rows = np.nan_to_num(_flip_rows(geometry.to_index(points), geometry), nan=_MISSING[0])
        lines += [f"LM={len(rows)}", *(f"{x:.5f} {y:.5f}" for x, y in rows)]
        lines += [f"IMAGE={' '.join(image.splitlines())}", f"ID={' '.join(case.splitlines())}"]
        if geometry.mm_per_unit and np.ptp(geometry.spacing) <= 1e-3 * geometry.spacing.min():
            scale = geometry.mm_per_unit * geometry.spacing.mean()
            lines.append(f"SCALE={np.format_float_positional(scale, precision=7, fractional=False, trim='0')}")
    return "\n".join(lines) + "\n"


def _flip_rows(indices: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Convert pixel indices to TPS coordinates, or back. The bottom row is y = 1, as in ml-morph and StereoMorph."""
    if geometry.dimension != 2:
        raise InputError("TPS holds points on two-dimensional images, not on volumes")
    return indices * (1, -1) + (0, geometry.size[1])
