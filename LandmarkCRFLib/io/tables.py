"""CSV tables as spreadsheets save them, and as spreadsheets can safely open them."""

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

_TITLE_LINES = 50  # how far down the header may be
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '\u00a0\u202f][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]  # as written
    rows: list[list[str]]  # stripped, and as long as the header
    lines: list[int]  # of each row in the file
    delimiter: str

    @property
    def columns(self) -> list[str]:
        return [column_key(title) for title in self.header]

    def index(self, column: str) -> int | None:
        if self.columns.count(column) > 1:
            raise InputError(f"{self.path}: two columns are called {column!r}")
        return self.columns.index(column) if column in self.columns else None

    def texts(self, index: int | None) -> list[str]:
        """A column, without the apostrophe that keeps a formula text. None gives empty cells."""
        cells = ["" if index is None else " ".join(row[index].splitlines()) for row in self.rows]
        return [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in cells]

    def numbers(self, indices: Sequence[int]) -> list[list[float | None]]:
        """For each row, the numbers in these columns, which share one decimal mark. None where there is no value."""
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
        """The first cell that can be read in one way only decides."""
        doubt = ""
        for row, line in zip(rows, self.lines, strict=True):
            for cell in row:
                marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                # A spreadsheet separates cells by semicolons where it writes decimal commas, and else by commas.
                if _MAY_BE_THOUSANDS.fullmatch(cell) and ("," in cell) != (self.delimiter == ";"):
                    doubt = doubt or f"line {line}: {cell!r}"
        if doubt:
            raise InputError(
                f"{self.path}, {doubt} may have decimals or thousands; "
                "use commas between cells with decimal points, or semicolons with decimal commas"
            )
        return "," if self.delimiter == ";" else "."


def column_key(title: str) -> str:
    return name_key(title).replace(" ", "_")


def read_table(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """Read from the first line whose `column_key`s satisfy `is_header`. That line also shows the delimiter."""
    text = io.StringIO(read_text(path))
    try:
        for first, line in enumerate(islice(text, _TITLE_LINES), 1):
            for delimiter in ",;\t":
                header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
                if is_header([column_key(cell) for cell in header]):
                    return _read_rows(Table(path, header, [], [], delimiter), text, first)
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


def table_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe. Pass numbers as such."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()
