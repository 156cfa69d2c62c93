"""Comparing, sorting and listing the names of cases, landmarks and files."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def natural_key(text: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that ignores letter case and compares runs of digits by value, so that `2` comes before `10`."""
    parts = re.split(r"0*([0-9]+)", text.casefold())
    return [(len(part), part) if place % 2 else part for place, part in enumerate(parts)], text


def name_key(name: str) -> str:
    """The form in which names are compared: case-folded, NFKC-normalized and with whitespace collapsed."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def loose_key(name: str) -> str:
    """Like `name_key`, but `007`, `7` and `7.0` are equal, because spreadsheets reformat numbers."""
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", name.strip())
    return number[1] if number else name_key(name)


def has_control_character(text: str) -> bool:
    """Whether `text` holds a control character, a line separator or a lone surrogate."""
    return _CONTROL.search(text) is not None


def did_you_mean(name: object, names: Iterable[str]) -> str:
    """The end of a message that suggests the one of `names` most like `name`; empty if none is like it."""
    return "".join(f"; did you mean {like!r}?" for like in difflib.get_close_matches(str(name), list(names), 1))


def some_of(names: Iterable[str]) -> str:
    """The first five `names` and a count of the rest, for a one-line message."""
    names = list(names)
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
