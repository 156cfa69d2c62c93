"""The window that shows a model's or a segmenter's card."""

from typing import Any

import qt
from slicer.i18n import tr as _

from ..base_logic import FileInfo
from .forms import loadForm

_PICTURE_PIXELS = 360


class CardWindow:
    """A window above `parent` that does not block it, so that definitions can be read while points are corrected."""

    def __init__(self, parent: Any) -> None:
        self._ui = loadForm("Card")
        self._ui.form.setParent(parent, qt.Qt.Dialog)
        self._ui.closeButton.connect("clicked()", self.close)

    def show(self, info: FileInfo) -> None:
        """Show the card's fields and definitions as plain text, beside its reference picture."""
        ui, picture = self._ui, qt.QPixmap()
        parts = [f"{label}: {text}" for label, text in [*info.cardRows, (_("File"), info.path)]]
        if info.definitions:
            definitions = (f"{name}: {text}" for name, text in info.definitions.items())
            parts.insert(-1, "\n".join([_("Landmarks"), *definitions]))
        ui.cardText.plainText = "\n\n".join(parts)
        hasPicture = bool(info.picture and picture.loadFromData(qt.QByteArray(info.picture), "PNG"))
        ui.cardPicture.visible = hasPicture
        if hasPicture:
            size = _PICTURE_PIXELS
            ui.cardPicture.setPixmap(picture.scaled(size, size, qt.Qt.KeepAspectRatio, qt.Qt.SmoothTransformation))
        ui.form.show()
        ui.form.activateWindow()

    def close(self) -> None:
        """Hide the window."""
        self._ui.form.hide()
