"""Comparing, sorting and listing the names of cases, landmarks and files."""

import re
import unicodedata
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def natural_key(text: str) -> tuple[list[str | tuple[int, str]], str]:
    """Sorts `2` before `10`."""
    parts = re.split(r"0*([0-9]+)", text.casefold())
    return [(len(part), part) if place % 2 else part for place, part in enumerate(parts)], text


def name_key(name: str) -> str:
    """What is left of a name without letter case, stray spaces and the choice of Unicode form."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def loose_key(name: str) -> str:
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", name.strip())
    return number[1] if number else name_key(name)


def has_control_character(text: str) -> bool:
    return _CONTROL.search(text) is not None


def some_of(names: Iterable[str]) -> str:
    """For a one-line message."""
    names = list(names)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
