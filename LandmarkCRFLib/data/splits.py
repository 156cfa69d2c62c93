"""Selecting cases by the `split` column of `cases.csv`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import InputError
from ..io.case_table import read_case_table, split_key
from ..io.files import PathLike
from .cases import Case, file_named
from .left_out import LeftOut


def has_splits(folder: PathLike) -> bool:
    """Whether `folder` has a `cases.csv` that assigns any case to a split."""
    table = Path(folder).is_dir() and file_named(Path(folder), "cases.csv")
    return bool(table and any(row["split"] for row in read_case_table(table)))


def in_split(cases: Sequence[Case], split: str | None, folder: Path) -> list[Case]:
    """The `cases` in `split`. None and "all" select every case. Raises `InputError`, naming `folder`, if none is."""
    if split is None or split_key(split) == "all":
        return list(cases)
    chosen = [case for case in cases if case.split == split_key(split)]
    if not chosen:
        splits = ", ".join(sorted({repr(case.split) for case in cases if case.split}))
        raise InputError(f"{folder}: no case is in the split {split!r}; it has {splits or 'no split column'}")
    return chosen


def outside_train_and_test(cases: Iterable[Case]) -> dict[str, LeftOut]:
    """The reason, by case name, for each of `cases` that neither training nor evaluation would take by default."""
    return {
        case.name: LeftOut.OTHER_SPLIT if case.split else LeftOut.NO_SPLIT
        for case in cases
        if case.split not in ("train", "test")
    }


def passed_over(cases: Sequence[Case], chosen: Sequence[Case]) -> dict[str, LeftOut]:
    """`outside_train_and_test` for those of `cases` that are not among the `chosen` ones of a split."""
    taken = set(chosen)
    return outside_train_and_test(case for case in cases if case not in taken)
