"""The files that were last chosen in a list, kept in the application's settings, and their names in that list."""

import json
from collections.abc import Sequence
from pathlib import PurePath

import qt
import slicer

from ...names import has_control_character
from ..state.schema import converter
from .settings import MODULE

_MOST = 8


class RecentFiles:
    """The paths that the setting `key` has had, the latest first."""

    def __init__(self, key: str) -> None:
        self._key = f"{MODULE}/Recent{key}s"

    @property
    def paths(self) -> list[str]:
        """At most eight; none if the stored list is damaged."""
        try:
            return converter(list[str])(json.loads(slicer.util.settingsValue(self._key, "[]")))[:_MOST]
        except (ValueError, TypeError):
            return []

    def add(self, path: str) -> None:
        """Put `path` first."""
        qt.QSettings().setValue(self._key, json.dumps(list(dict.fromkeys([path, *self.paths]))[:_MOST]))


def distinctNames(paths: Sequence[str]) -> list[str]:
    """Each file's name, with as many of its folders as tell it from the other files. Each is one line."""
    split, names = [PurePath(path).parts for path in paths], []
    for parts in split:
        others = [other for other in split if other != parts]
        isEnough = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others))
        name = str(PurePath(*parts[-next(isEnough, 0) :]))
        names.append(repr(name) if has_control_character(name) else name)
    return names
