"""Reading CSV in the dialects that spreadsheets save, and writing it safe from formula injection."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..names import name_key
from .files import read_text

_LAST_HEADER_LINE = 50  # title rows may come before it
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FILE_NAME = re.compile(r".+\.[A-Za-z]{2,4}")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '\u00a0\u202f][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Table:
    """The cells of a CSV file, as text."""

    path: Path
    header: list[str]  # as written
    rows: list[list[str]]  # stripped, and as long as the header
    lines: list[int]  # each row's line number in the file
    delimiter: str

    @property
    def columns(self) -> list[str]:
        """The `column_key` of each title."""
        return [column_key(title) for title in self.header]

    def index(self, column: str) -> int | None:
        """The position of the `column` with that key, or None. Raises `InputError` if there are two."""
        if self.columns.count(column) > 1:
            raise InputError(f"{self.path}: two columns are called {column!r}")
        return self.columns.index(column) if column in self.columns else None

    def texts(self, index: int | None) -> list[str]:
        """The column at `index`, without the apostrophe that escapes a formula. None gives empty cells."""
        cells = ["" if index is None else " ".join(row[index].splitlines()) for row in self.rows]
        return [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in cells]

    def numbers(self, indices: Sequence[int]) -> list[list[float | None]]:
        """For each row, the numbers in the columns at `indices`, with None for an empty or "NA" cell.

        The columns must share one decimal mark. Raises `InputError` for a cell that is no number or is ambiguous.
        """
        rows = [[row[index].replace("\u2212", "-") for index in indices] for row in self.rows]
        mark = self._decimal_mark(rows)
        plain = str.maketrans({mark: "."} | dict.fromkeys(".,".replace(mark, "") + " '\u00a0\u202f", ""))

        def number(cell: str, line: int) -> float | None:
            if _NUMBERS[mark].fullmatch(cell):
                return float(cell.translate(plain))
            if cell.lower() in _NO_VALUE:
                return None
            raise InputError(f"{self.path}, line {line}: {cell!r} is not a number with the decimal mark {mark!r}")

        return [[number(cell, line) for cell in row] for row, line in zip(rows, self.lines, strict=True)]

    def _decimal_mark(self, rows: list[list[str]]) -> str:
        """The mark of the first cell that parses with only one of the two, or else the delimiter's usual one."""
        ambiguous = ""
        for row, line in zip(rows, self.lines, strict=True):
            for cell in row:
                marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                # A spreadsheet separates cells by semicolons where it writes decimal commas, and else by commas.
                if _MAY_BE_THOUSANDS.fullmatch(cell) and ("," in cell) != (self.delimiter == ";"):
                    ambiguous = ambiguous or f"line {line}: {cell!r}"
        if ambiguous:
            raise InputError(
                f"{self.path}, {ambiguous} may have decimals or thousands; "
                "use commas between cells with decimal points, or semicolons with decimal commas"
            )
        return "," if self.delimiter == ";" else "."


def column_key(title: str) -> str:
    """The form in which a column's `title` is compared: its `name_key`, with underscores for spaces."""
    return name_key(title).replace(" ", "_")


def is_number(cell: str) -> bool:
    """Whether `cell` is a number, with either decimal mark."""
    return any(pattern.fullmatch(cell.replace("\u2212", "-")) for pattern in _NUMBERS.values())


def read_table(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """Read a table with commas, semicolons or tabs between its cells.

    Args:
        path: The file.
        is_header: Tests a line's `column_key`s. The first line that passes is the header, and decides the delimiter.
        expected: The required columns, for the message if no line passes.

    Returns:
        The rows below the header, without empty ones and repeats of the header.

    Raises:
        InputError: If the file cannot be read, has no such header, has data above it or is not valid CSV.
    """
    text = io.StringIO(read_text(path))
    above: list[str] = []
    try:
        for first, line in enumerate(islice(text, _LAST_HEADER_LINE), 1):
            for delimiter in ",;\t":
                header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                if is_header([column_key(cell) for cell in header]):
                    table = _read_rows(Table(path, header, [], [], delimiter), text, first)
                    _refuse_data_above_header(table, above)
                    return table
            above.append(line)
    except csv.Error as error:
        raise InputError(f"{path}: not a valid CSV table: {error}") from error
    raise InputError(f"{path}: found no header row with the columns {expected}")


def _read_rows(table: Table, text: Iterable[str], header_line: int) -> Table:
    while not table.header[-1]:
        table.header.pop()
    width = len(table.header)
    reader = csv.reader(text, delimiter=table.delimiter, skipinitialspace=True, strict=True)
    for cells in reader:
        row, line = [cell.strip() for cell in cells], header_line + reader.line_num
        if any(row[width:]):
            raise InputError(f"{table.path}, line {line}: more cells than the header has columns")
        row = row[:width] + [""] * (width - len(row))
        if any(row) and row != table.header:
            table.rows.append(row)
            table.lines.append(line)
    return table


def _refuse_data_above_header(table: Table, above: Sequence[str]) -> None:
    """Sorting a sheet together with its header moves rows above it, where they would be skipped as titles.

    A line counts as data if it has numbers, file names, text and empty cells in the same columns as a row below.
    """

    def kinds(row: Sequence[str]) -> tuple[str, ...]:
        cells = [cell.strip() for cell in [*row, *[""] * len(table.header)][: len(table.header)]]
        return tuple(
            "number" if is_number(cell) else "file" if _FILE_NAME.fullmatch(cell) else "text" if cell else ""
            for cell in cells
        )

    below = {kinds(row) for row in table.rows[:_LAST_HEADER_LINE]} if above else set()
    for number, line in enumerate(above, 1):
        own = kinds(next(csv.reader([line], delimiter=table.delimiter, skipinitialspace=True)))
        if own in below and (own.count("number") > 1 or "file" in own):
            raise InputError(f"{table.path}, line {number}: this row lies above the header; move the header to the top")


def table_text(rows: Iterable[Iterable[object]]) -> str:
    """Format `rows` as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Pass numbers as numbers, since the text "-1" would be escaped too.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()
