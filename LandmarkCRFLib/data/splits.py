"""Selecting cases by the `split` column of `cases.csv`."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..io.case_table import read_case_table
from ..io.files import PathLike
from ..names import name_key
from .cases import Case, file_named


def has_splits(folder: PathLike) -> bool:
    """Whether `folder` has a `cases.csv` that assigns any case to a split."""
    table = Path(folder).is_dir() and file_named(Path(folder), "cases.csv")
    return bool(table and any(row["split"] for row in read_case_table(table)))


def in_split(cases: Sequence[Case], split: str | None, folder: Path) -> list[Case]:
    """The `cases` in `split`. None and "all" select every case. Raises `InputError`, naming `folder`, if none is."""
    if split is None or name_key(split) == "all":
        return list(cases)
    chosen = [case for case in cases if case.split == name_key(split)]
    if not chosen:
        splits = ", ".join(sorted({repr(case.split) for case in cases if case.split}))
        raise InputError(f"{folder}: no case is in the split {split!r}; it has {splits or 'no split column'}")
    return chosen
