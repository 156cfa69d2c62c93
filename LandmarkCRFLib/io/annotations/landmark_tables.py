"""Landmarks in a table: long, with one row a landmark, or wide, with one row a case."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry.landmarks import LandmarkList, Position
from ...limits import MAX_LANDMARKS
from ...names import name_key
from ..tables import Table, is_number, read_table, table_text

_PLACED = {"placed", "pinned", "present", "defined"}
_ABSENT = {"absent", "missing"}
_UNKNOWN = {"unknown", "undefined", "not annotated"}
_CASE_COLUMNS = ("case", "image", "file", "filename", "specimen", "id", "name")
_WIDE_COLUMNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<axis>[xyz])(?P<name>[0-9]+)",
        r"(?P<name>.+)[ _.-](?P<axis>[xyz])",
        r"(?P<axis>[xyz])[ _.-](?P<name>.+)",
        r"(?P<name>.*[0-9])(?P<axis>[xyz])",
    )
]


def read_landmark_table(path: Path) -> dict[str, LandmarkList]:
    """Read a long or wide table of user coordinates.

    Args:
        path: The CSV file.

    Returns:
        The landmarks by case name as written, which is empty in a long table that has no case column.

    Raises:
        InputError: If the file is in neither layout, or a row is invalid or ambiguous.
    """
    table = read_table(
        path,
        lambda columns: _is_long(columns) or bool(_wide_columns(columns)),
        "case, landmark, x, y[, z], or case, X1, Y1, X2, ...",
    )
    return _read_long(table) if _is_long(table.columns) else _read_wide(table)


def long_table_header(dimension: int) -> str:
    """The CSV header line of a long table of results with `dimension` coordinates."""
    return table_text([["case", "landmark", *"xyz"[:dimension], "status", "confidence"]])


def long_table_rows(
    case: str, names: Sequence[str], positions: np.ndarray, confidence: Mapping[str, float | None], dimension: int
) -> str:
    """The CSV lines of one case below `long_table_header(dimension)`.

    `positions` are user coordinates in the order of `names`, NaN where absent. A z that they lack is written as 0.
    """
    padded = np.zeros((len(names), dimension))
    padded[:, : positions.shape[1]] = positions
    rows = []
    for name, position in zip(names, padded.tolist(), strict=True):
        is_absent = np.isnan(position[0])
        cells = [None if is_absent else round(value, 6) + 0.0 for value in position]  # adding 0.0 turns -0.0 into 0.0
        rounded = None if (probability := confidence.get(name)) is None else round(float(probability), 4)
        rows.append([case, name, *cells, "absent" if is_absent else "placed", rounded])
    return table_text(rows)


def _is_long(columns: list[str]) -> bool:
    return {"landmark", "x", "y"} <= set(columns)


def _wide_columns(header: list[str]) -> dict[str, list[tuple[str, int]]]:
    """For each landmark, its axes and their column indices. A lone `scale_x` or `x_ray` is not a coordinate."""
    found: dict[str, list[tuple[str, int]]] = {}
    spelling: dict[str, str] = {}
    for index, title in enumerate(header):
        if match := next(filter(None, (pattern.fullmatch(title) for pattern in _WIDE_COLUMNS)), None):
            name = spelling.setdefault(name_key(match["name"]), match["name"])
            found.setdefault(name, []).append((match["axis"].lower(), index))
    return {name: sorted(axes) for name, axes in found.items() if len(axes) > 1 or name.isdigit()}


def _read_long(table: Table) -> dict[str, LandmarkList]:
    coordinates = table.numbers([index for axis in "xyz" if (index := table.index(axis)) is not None])
    dimension = 3 if any(row[2:] not in ([], [None]) for row in coordinates) else 2
    cases, labels, states = (table.texts(table.index(column)) for column in ("case", "landmark", "status"))
    lists: dict[str, LandmarkList] = {}
    spelling: dict[str, str] = {}
    stated = set()
    for case, label, state, values, line in zip(cases, labels, states, coordinates, table.lines, strict=True):
        where, state = f", line {line}", name_key(state)
        if not case and "case" in table.columns:
            raise InputError(f"{table.path}{where}: the case is empty")
        if state and state not in _PLACED | _ABSENT | _UNKNOWN:
            raise InputError(f"{table.path}{where}: the status {state!r} is none of placed, absent and unknown")
        position = None if state in _ABSENT | _UNKNOWN else _position(values[:dimension], table, line)
        if state in _PLACED and position is None:
            raise InputError(f"{table.path}{where}: {label!r} is {state}, but has no coordinates")
        case = spelling.setdefault(name_key(case), case)
        if case not in lists:
            lists[case] = LandmarkList(table.path, "user", unlisted_are_absent=True)
        lists[case].add(label, position, known=state not in _UNKNOWN, where=where)
        if not state:
            lists[case].without_status.append(name_key(label))
        if position or state in _ABSENT:
            stated.add(case)
    for case in lists.keys() - stated:
        lists[case].is_blank_form = True
    return lists


def _read_wide(table: Table) -> dict[str, LandmarkList]:
    landmarks = _wide_columns(table.header)
    if len(landmarks) > MAX_LANDMARKS:
        raise InputError(f"{table.path}: more than the limit of {MAX_LANDMARKS} landmarks")
    axes = "xyz" if any(axis == "z" for columns in landmarks.values() for axis, _ in columns) else "xy"
    for name, columns in landmarks.items():
        if "".join(axis for axis, _ in columns) != axes:
            raise InputError(f"{table.path}: the landmark {name!r} needs one column each for {', '.join(axes)}")
    indices = [index for columns in landmarks.values() for _, index in columns]
    case_column = next((index for column in _CASE_COLUMNS if (index := table.index(column)) is not None), 0)
    if case_column in indices:
        raise InputError(f"{table.path}: there is no column that names the case")
    lists: dict[str, LandmarkList] = {}
    keys, unread = [name_key(name) for name in landmarks], _unread_columns(table, indices)
    for case, values, line in zip(table.texts(case_column), table.numbers(indices), table.lines, strict=True):
        if not case or case in lists:
            raise InputError(f"{table.path}, line {line}: the case {case!r} is {'given twice' if case else 'empty'}")
        lists[case] = LandmarkList(table.path, "user", without_status=keys, unread_columns=unread)
        for number, name in enumerate(landmarks):
            position = _position(values[number * len(axes) : (number + 1) * len(axes)], table, line)
            lists[case].add(name, position, known=position is not None, where=f", line {line}")
    return lists


def _unread_columns(table: Table, read: Sequence[int]) -> list[str]:
    """Describe the columns outside `read` that hold numbers under the title of a coordinate, as after a typo."""
    others = {index: title.lower() for index, title in enumerate(table.header) if index not in read}
    without_axis = Counter(re.sub("[xyz]", "x", title) for title in set(others.values()))
    return [
        f"the column {table.header[index]!r}"
        for index, title in others.items()
        if without_axis[re.sub("[xyz]", "x", title)] > 1 or any(pattern.fullmatch(title) for pattern in _WIDE_COLUMNS)
        if any(is_number(row[index]) for row in table.rows)
    ]


def _position(values: list[float | None], table: Table, line: int) -> Position | None:
    given = tuple(value for value in values if value is not None)
    if 0 < len(given) < len(values):
        raise InputError(f"{table.path}, line {line}: a point has only {len(given)} of its {len(values)} coordinates")
    return given or None
