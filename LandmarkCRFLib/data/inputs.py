"""Turning the paths that a user names into the cases to work on."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..io.files import PathLike, reporting_errors, stem_of, suffix_of
from ..names import name_key
from .cases import Case, list_cases
from .splits import has_splits, in_split, passed_over
from .unused_files import unused_files, unused_hint


def find_inputs(
    paths: Iterable[PathLike], split: str | None = None, on_left_out: Callable[[str], object] | None = None
) -> list[Case]:
    """List the cases in the paths that a user names, without reading pixels.

    Args:
        paths: Images, DICOM folders, folders of images and data sets.
        split: Selects among the cases of the data sets that have splits. Other inputs are taken whole.
        on_left_out: Called, unless an error is raised, with one line for each case outside `split` that is in neither
            train nor test, and for each file or subfolder that may hold an image and is not used.

    Returns:
        Each case once, under names that differ even on a case-insensitive file system.

    Raises:
        InputError: If a path is missing or holds no image, or no case is in the split.
    """
    inputs = [Path(path) for path in paths]
    with_splits = [path for path in inputs if has_splits(path)] if split else []
    cases: list[Case] = []
    left_out: list[str] = []
    named = set(inputs)
    for path in inputs:
        with reporting_errors(path):
            if not path.exists():
                raise InputError(f"{path}: no such file or folder")
            found = list_cases(path) if path.is_dir() else [Case(stem_of(path), (path,))]
        unused = unused_files(path, found) if path.is_dir() else {}
        if not found:
            raise InputError(f"{path}: holds no images{unused_hint(unused)}")
        left_out += [
            f"{path / name}: left out, because {why}" for name, why in unused.items() if path / name not in named
        ]
        chosen = in_split(found, split, path) if path in with_splits or not with_splits else found
        cases += chosen
        left_out += [f"{name}: left out, because {reason}" for name, reason in passed_over(found, chosen).items()]
    if on_left_out:
        for line in left_out:
            on_left_out(line)
    distinct: dict[tuple[object, ...], Case] = {}
    for case in cases:
        distinct.setdefault((case.name, *(image.resolve() for image in case.images)), case)
    return _with_unique_names(list(distinct.values()))


def _with_unique_names(cases: Sequence[Case]) -> list[Case]:
    """Extend repeated case names by the folders and extensions that tell them apart, or else by a number."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(name_key(case.name), []).append(case)
    taken = {key for key, group in groups.items() if len(group) == 1}
    renamed: dict[Case, Case] = {}
    for group in (group for group in groups.values() if len(group) > 1):
        for case, longer in zip(group, longer_names(group), strict=True):
            name, number = longer, 1
            while name_key(name) in taken:
                number += 1
                name = f"{longer}_{number}"
            taken.add(name_key(name))
            renamed[case] = replace(case, name=name, patient=name if case.patient == case.name else case.patient)
    return [renamed.get(case, case) for case in cases]


def longer_names(group: Sequence[Case]) -> list[str]:
    """Each name of `group` with the folders that not all its cases share, and the extension if two share a folder."""
    folders = [case.images[0].parent.resolve().parts[1:] for case in group]
    shared = set.intersection(*map(set, folders))
    neighbours = Counter(folders)
    names = []
    for case, folder in zip(group, folders, strict=True):
        extension = suffix_of(case.images[0])[1:] if neighbours[folder] > 1 else ""
        names.append("_".join(filter(None, [*(part for part in folder if part not in shared), case.name, extension])))
    return names
