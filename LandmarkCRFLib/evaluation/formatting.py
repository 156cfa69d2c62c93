"""Numbers, intervals and tables as text, for the landmark report, the segmenter's report and the page."""

import json
from collections.abc import Iterable, Mapping

from .bootstrap import Interval


def number_text(value: float | None) -> str:
    """A metric for display: "-" for None, an integer as it is, and else two decimals or three significant digits."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:#.3g}" if 0 < value < 1 else f"{value:.2f}"  # errors on tiny specimens keep their digits


def interval_text(interval: Interval | None) -> str:
    """An interval as "low to high"; empty for None."""
    return " to ".join(map(number_text, interval or ()))


def interval_columns(names: Iterable[str]) -> list[str]:
    """The CSV column titles `<name>_low` and `<name>_high` for each metric."""
    return [f"{name}_{end}" for name in names for end in ("low", "high")]


def interval_cells(intervals: Mapping[str, Interval], names: Iterable[str]) -> list[float | None]:
    """The values for `interval_columns(names)`; None where a metric has no interval."""
    return [end for name in names for end in intervals.get(name, (None, None))]


def aligned_table(rows: list[list[str]]) -> str:
    """`rows` as a plain-text table, with the first column aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def json_text(content: object) -> str:
    """`content` as the text of an indented JSON file."""
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"
