"""The list from which a model or a segmenter is chosen."""

import os
from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from ...ready import READY_MODELS
from .recent_files import RecentFiles, distinctNames


class FileList:
    """Fills a `QComboBox` with "None", the ready models, the recent files and "Open...".

    Args:
        box: The widget.
        recent: The files to offer. Those that are missing are left out, but not forgotten: a drive may come back.
        onChosen: Gets the user's choice: a ready model's name, a path, or "" for none.
    """

    def __init__(self, box: Any, recent: RecentFiles, onChosen: Callable[[str], None]) -> None:
        self._box, self._recent, self._onChosen = box, recent, onChosen
        self._choices: list[str] = []
        self._chosen = ""
        self._version: object = None
        box.connect("activated(int)", self._onActivated)  # only the user causes it

    def show(self, chosen: str) -> None:
        """Make `chosen` the current entry. A file is listed for this even if it is missing."""
        own = [] if not chosen or chosen in READY_MODELS else [chosen]
        isMissing, recent = not all(map(_isFile, own)), self._recent.paths
        if (chosen, isMissing, recent) != self._version:  # not on each refresh, since a network drive can be slow
            self._chosen, self._version = chosen, (chosen, isMissing, recent)
            paths = list(dict.fromkeys([*own, *filter(_isFile, recent)]))
            names = distinctNames(paths)
            if isMissing:
                names[0] = _("{file} (missing)").format(file=names[0])
            self._choices = ["", *READY_MODELS, *paths]
            self._box.clear()
            self._box.addItems([_("None"), *(ready.title for ready in READY_MODELS.values()), *names, _("Open...")])
        self._box.currentIndex = self._choices.index(chosen)

    def _onActivated(self, index: int) -> None:
        if index < len(self._choices):
            self._onChosen(self._choices[index])
            return
        self._box.currentIndex = self._choices.index(self._chosen)  # which stays if the dialog is cancelled
        start = next(filter(_isFile, self._choices[1 + len(READY_MODELS) :]), "")
        if path := qt.QFileDialog.getOpenFileName(self._box, _("Open"), start, _("LandmarkCRF files (*.lcrf)")):
            self._onChosen(path)


def _isFile(path: str) -> bool:
    return os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113 (Path's raise for what a user may have typed)
