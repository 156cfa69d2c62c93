"""Turning Slicer's default point labels, such as `F-1`, into the landmark names 1, 2, ..."""

import re
from collections import Counter
from collections.abc import Mapping

from ..errors import InputError
from ..geometry.landmarks import LandmarkList
from ..io.files import stem_of
from ..names import name_key, natural_key

_NUMBERED = re.compile(r"(.+)-([0-9]{1,6})")
_DEFAULT_LIST = re.compile(r"(f|p|oc|cc|fiducials?|markups\w*|point ?list|points)(_[0-9]+)*")


def _default_numbers(landmarks: LandmarkList, case: str = "") -> dict[str, str] | None:
    """The number of each label, if all derive from a default list name, the file's stem or the case's name."""
    numbers = {}
    stems = [name_key(stem) for stem in (stem_of(landmarks.source), case) if stem]
    for key in landmarks.labels:
        match = _NUMBERED.fullmatch(key)
        if not match or not (_DEFAULT_LIST.fullmatch(match[1]) or any(_is_named_after(match[1], s) for s in stems)):
            return None
        numbers[key] = str(int(match[2]))
    return numbers or None


def _is_named_after(prefix: str, stem: str) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])", prefix) is not None


def numbers_of_one_list(landmarks: LandmarkList) -> dict[str, str] | None:
    """The number of each label by its key, if all have the form `<prefix>-<number>` with one prefix. Otherwise None."""
    matches = [match for key in landmarks.labels if (match := _NUMBERED.fullmatch(key))]
    if len(matches) < len(landmarks.labels) or len({match[1] for match in matches}) != 1:
        return None
    return {match[0]: str(int(match[2])) for match in matches}


def renumbered(landmarks: LandmarkList, numbers: Mapping[str, str]) -> LandmarkList:
    """A copy of `landmarks` whose labels are the given `numbers`. Raises `InputError` if a number repeats."""
    if len(set(numbers.values())) < len(numbers):
        raise InputError(
            f"{landmarks.source}: several lists have default labels with the same numbers; name the points"
        )
    result = type(landmarks)(landmarks.source, landmarks.space)
    for key, number in numbers.items():
        result.add(number, landmarks.positions.get(key), known=key in landmarks.positions)
    return result


def without_default_labels(lists: Mapping[str, LandmarkList]) -> dict[str, LandmarkList]:
    """Replace default labels by their numbers in the markups `lists` of a data set, which are keyed by case name.

    Raises `InputError` if such a list has other numbers than most cases, or if most cases name their points.
    """
    numbers = {case: found for case, listed in lists.items() if (found := _default_numbers(listed, case))}
    loose = {
        case: found for case, listed in lists.items() if (found := numbers.get(case) or numbers_of_one_list(listed))
    }
    # Labels from list names that the user chose (`Anna-1`, `skull 2-1`) are recognized by differing between cases.
    shared = Counter(key for case in loose.keys() - numbers.keys() for key in loose[case])
    if len(loose) == len(lists) > 1 and max(shared.values(), default=0) <= len(lists) / 2:
        numbers = loose
    result = {case: renumbered(listed, numbers[case]) if case in numbers else listed for case, listed in lists.items()}
    usual = Counter(frozenset(listed.labels) for listed in result.values())
    for case in numbers:
        _refuse_unless_complete(
            result[case], max(usual, key=lambda labels: (usual[labels], len(labels), "1" in labels))
        )
    return result


def _refuse_unless_complete(listed: LandmarkList, expected: frozenset[str]) -> None:
    """Require the `expected` numbers. Slicer counts clicks, so a skipped or replaced point shifts the later ones."""
    if not all(label.isdecimal() for label in expected):
        raise InputError(f"{listed.source}: has default labels, but other cases name their points; name these too")
    if odd := sorted(expected.symmetric_difference(listed.labels), key=natural_key):
        raise InputError(
            f"{listed.source}: {'lacks' if odd[0] in expected else 'has'} a point number {odd[0]}, unlike other cases, "
            "so its default labels do not tell which point is which; rename the points"
        )
