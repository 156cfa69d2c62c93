"""Merging the landmark lists of a data set into one ordered list of names."""

from collections import Counter
from collections.abc import Iterable

from ..errors import InputError
from ..geometry.landmarks import LandmarkList
from ..limits import MAX_LANDMARKS
from ..names import natural_key


def landmark_names(lists: Iterable[LandmarkList]) -> tuple[str, ...]:
    """Every landmark of `lists` in its commonest spelling, in file order, or by value if all names are numbers.

    Raises `InputError` if there are more than `MAX_LANDMARKS`.
    """
    lists = list(lists)
    spellings: dict[str, str] = {}
    for (key, label), _ in Counter(item for listed in lists for item in listed.labels.items()).most_common():
        spellings.setdefault(key, label)
    if len(spellings) > MAX_LANDMARKS:
        raise InputError(f"{lists[0].source.parent}: more than the limit of {MAX_LANDMARKS} landmarks")
    if all(key.isdecimal() for key in spellings):
        return tuple(sorted(spellings.values(), key=natural_key))
    orders = Counter(tuple(listed.labels) for listed in lists)
    merged: list[str] = []
    for order in sorted(orders, key=lambda order: (-len(order), -orders[order])):
        _merge(merged, order)
    return tuple(spellings[key] for key in merged)


def _merge(merged: list[str], order: tuple[str, ...]) -> None:
    """Insert each new name of `order` after its predecessor, and leading ones before the first name in `merged`."""
    known = set(merged)
    place = next((merged.index(key) for key in order if key in known), len(merged))
    for key in order:
        if key in known:
            place = merged.index(key)
        else:
            merged.insert(place, key)
        place += 1
