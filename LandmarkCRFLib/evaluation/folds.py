"""Splitting a data set for cross-validation, so that no model is trained on the patients that it is tested on."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import GroupKFold

from ..data.cases import Case
from ..data.dataset import Dataset
from ..data.duplicates import merge_duplicate_patients
from ..errors import InputError
from ..names import natural_key

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    """One split of a data set. `name` is its value in the `fold` column, or else its number from 1."""

    training: Dataset
    test: Dataset
    name: str = ""


def make_folds(dataset: Dataset, count: int | None = None, seed: int = 0) -> tuple[list[Fold], list[str]]:
    """Split a data set by its `fold` column if it has one, and else at random by patient.

    Patients who share an image count as one, under the first one's name.

    Args:
        dataset: The cases to split.
        count: The number of folds. None gives `DEFAULT_FOLDS`, or fewer if patients are fewer.
        seed: Seeds the random split.

    Returns:
        The folds, and notes for the user about merged patients and the `fold` column.

    Raises:
        InputError: There are too few folds or patients, or only some cases have a fold.
    """
    dataset, duplicates = merge_duplicate_patients(dataset)
    notes = [
        f"Cases with the same image, such as {original.name!r} and {case.name!r}, count as one patient."
        for original, case in duplicates[:1]
    ]
    if any(case.fold for case in dataset.cases):
        groups = _by_column(dataset)
        if count not in (None, len(groups)):
            notes.append(f"The fold column of cases.csv is used, which gives {len(groups)} folds instead of {count}.")
        first_fold: dict[str, str | None] = {}
        split_patients = [
            case.patient for case in dataset.cases if first_fold.setdefault(case.patient, case.fold) != case.fold
        ]
        if split_patients:
            notes.append(
                f"The fold column splits {len(set(split_patients))} of the patients, such as {split_patients[0]!r}. "
                "A patient's other cases are left out of training while that patient is tested."
            )
    else:
        groups = _by_patient(dataset, count, seed)
    return [
        Fold(_training_set(dataset, group), dataset.subset(group), group[0].fold or str(number))
        for number, group in enumerate(groups, 1)
    ], notes


def _by_column(dataset: Dataset) -> list[list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in dataset.cases:
        if case.fold is None:
            raise InputError(f"{dataset.folder}: the case {case.name!r} has no fold in cases.csv, but others have one")
        groups.setdefault(case.fold, []).append(case)
    return [groups[fold] for fold in sorted(groups, key=natural_key)]


def _by_patient(dataset: Dataset, count: int | None, seed: int) -> list[list[Case]]:
    patients = [case.patient for case in dataset.cases]
    available = len(set(patients))
    if count is None:
        count = max(2, min(DEFAULT_FOLDS, available))
    if count < 2:
        raise InputError(f"cross-validation needs at least 2 folds, not {count}")
    if count > available:
        raise InputError(f"{dataset.folder}: {count} folds need as many patients, but there are only {available}")
    splits = GroupKFold(count, shuffle=True, random_state=seed).split(patients, groups=patients)
    return [[dataset.cases[index] for index in test] for _, test in splits]


def _training_set(dataset: Dataset, test: list[Case]) -> Dataset:
    """The cases of the patients outside `test`, with only the landmarks that are placed in one of those cases."""
    tested = {case.patient for case in test}
    cases = [case for case in dataset.cases if case.patient not in tested]
    if not cases:
        raise InputError(f"{dataset.folder}: fold {test[0].fold!r} holds every patient, so none is left to train on")
    placed = np.any([dataset.annotation(case, dataset.geometry(case)).placed for case in cases], axis=0)
    return replace(dataset.subset(cases), names=tuple(np.array(dataset.names, dtype=object)[placed]))
