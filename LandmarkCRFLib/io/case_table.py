"""Reading `cases.csv`, the table that lists a data set's cases."""

import os
import re
from pathlib import Path
from typing import TypedDict
from unicodedata import normalize

from ..errors import InputError
from ..names import loose_key, name_key
from .tables import Table, read_table

_SPLIT_SPELLINGS = {
    "train": ("training", "tr", "trn"),
    "test": ("testing", "ts", "tst"),
    "val": ("validation", "validate", "validating", "valid"),
}


class CaseRow(TypedDict):
    """One row, under the field names of `data.cases.Case`."""

    name: str
    images: tuple[Path, ...]
    patient: str
    split: str | None
    fold: str | None
    spacing_mm: float | None
    labels: Path | None
    channels: tuple[str, ...]


def read_case_table(path: Path) -> list[CaseRow]:
    """Read a `cases.csv`.

    Args:
        path: The table. The paths in it are relative to its folder.

    Returns:
        One row for each case. `patient` is empty where the table gives none.

    Raises:
        InputError: If the table is not valid, a case or image is empty, a case repeats or a spacing is not positive.
    """
    table = read_table(path, lambda columns: "case" in columns and any(map(_is_image_column, columns)), "case, image")
    # Beside `image`, a column such as `image_quality` is no channel.
    columns = ["image"] if "image" in table.columns else list(filter(_is_image_column, table.columns))
    channels = tuple(column.removeprefix("image_") for column in columns)
    images = zip(*(table.texts(table.index(column)) for column in columns), strict=True)
    texts = (table.texts(table.index(column)) for column in ("case", "patient", "split", "fold", "labels"))
    cases: dict[str, CaseRow] = {}
    patients: dict[str, str] = {}
    for line, files, spacing, name, patient, split, fold, labels in zip(
        table.lines, images, _spacings(table), *texts, strict=True
    ):
        if not name or not all(files):
            raise InputError(f"{path}, line {line}: the {'image' if name else 'case'} is empty")
        if name_key(name) in cases:
            raise InputError(f"{path}, line {line}: the case {name!r} is given twice")
        cases[name_key(name)] = CaseRow(
            name=name,
            images=tuple(_resolve(path, file) for file in files),
            patient=patients.setdefault(name_key(patient), patient),
            split=split_key(split) or None,
            fold=loose_key(fold) or None,
            spacing_mm=spacing,
            labels=_resolve(path, labels) if labels else None,
            channels=channels,
        )
    return list(cases.values())


def split_key(split: str) -> str:
    """The form in which splits are compared: `Training`, `TRAIN` and `train set` all become `train`."""
    word = re.sub(r"[ _-]?(set|data)$", "", name_key(split))
    return next((key for key, others in _SPLIT_SPELLINGS.items() if word in (key, *others)), name_key(split))


def _is_image_column(column: str) -> bool:
    return column == "image" or column.startswith("image_")


def _spacings(table: Table) -> list[float | None]:
    if (index := table.index("spacing_mm")) is None:
        return [None] * len(table.rows)
    spacings = [spacing for (spacing,) in table.numbers([index])]
    for spacing, line in zip(spacings, table.lines, strict=True):
        if spacing is not None and not 0 < spacing < float("inf"):
            raise InputError(f"{table.path}, line {line}: spacing_mm must be a positive number, not {spacing}")
    return spacings


def _resolve(table: Path, written: str) -> Path:
    """A path as `written` in the table, allowing for Windows backslashes and macOS's decomposed accents."""
    written = written.replace("\\", "/")
    forms = [table.parent / form for form in (written, normalize("NFC", written), normalize("NFD", written))]
    return forms[0] if written.isascii() else next(filter(os.path.exists, forms), forms[0])
