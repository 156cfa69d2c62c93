"""The table of landmarks, with the doubtful ones first."""

from typing import Any

import qt
from slicer.i18n import tr as _

from ..landmark_rows import Landmark
from ..points import CONFIDENT_COLOUR, DOUBTFUL_COLOUR

NAME, STATUS, CONFIDENCE = range(3)
_NOT_DRAWN = (0.75, 0.75, 0.75)


class LandmarkTable:
    """Shows landmarks in a `QTableWidget`, with their status and confidence."""

    def __init__(self, table: Any) -> None:
        self._table = table
        self._landmarks: list[Landmark] = []
        self._statusTexts = {
            "found": _("Found"),
            "absent": _("Absent"),
            "pinned": _("Pinned"),
            "marked absent": _("Marked absent"),
            "placed": _("Placed"),
            "not placed": _("Not placed"),
        }
        self._doubtfulText = _("{status}, doubtful")
        header = table.horizontalHeader()
        header.setSectionResizeMode(NAME, qt.QHeaderView.Stretch)
        for column in (STATUS, CONFIDENCE):
            header.setSectionResizeMode(column, qt.QHeaderView.ResizeToContents)

    @property
    def selected(self) -> Landmark | None:
        """The landmark of the current row, or None."""
        row = self._table.currentRow()
        return self._landmarks[row] if 0 <= row < len(self._landmarks) else None

    def select(self, name: str | None) -> None:
        """Make that landmark's row the current one, or none if there is no such row."""
        names = [landmark.name for landmark in self._landmarks]
        self._table.setCurrentCell(names.index(name) if name in names else -1, NAME)

    def show(self, landmarks: list[Landmark]) -> None:
        """Fill the table. The selected landmark stays selected when the order changes."""
        landmarks = sorted(landmarks, key=lambda landmark: (landmark.confidence or 0) if landmark.doubtful else 2)
        if landmarks == self._landmarks:
            return
        selected, self._landmarks = self.selected, landmarks
        self._table.rowCount = len(landmarks)
        for row, landmark in enumerate(landmarks):
            for column, text in enumerate(self._cells(landmark)):
                self._table.setItem(row, column, qt.QTableWidgetItem(text))
            colour = DOUBTFUL_COLOUR if landmark.doubtful else CONFIDENT_COLOUR if landmark.position else _NOT_DRAWN
            self._table.item(row, NAME).setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*colour))
        self._table.setColumnHidden(CONFIDENCE, all(landmark.confidence is None for landmark in landmarks))
        self.select(selected.name if selected else None)

    def _cells(self, landmark: Landmark) -> tuple[str, str, str]:
        status = self._statusTexts[landmark.status]
        confidence = "" if landmark.confidence is None else f"{int(100 * landmark.confidence)} %"
        return landmark.name, self._doubtfulText.format(status=status) if landmark.doubtful else status, confidence
