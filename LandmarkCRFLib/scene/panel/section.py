"""The base class of the panel's sections."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from ...errors import InputError
from .context import Context


def fullPath(text: str) -> Path:
    """The path with `~` expanded. Raises `InputError` for a relative one: users do not know the working directory."""
    if not (folder := Path(os.path.expanduser(text))).is_absolute():  # noqa: PTH111 (Path's raises for `~nobody`)
        raise InputError(_("{folder}: give the folder's full path").format(folder=folder))
    return folder


class Section:
    """One part of the panel, with the widgets of `Resources/UI/<FORM>.ui` in `ui`.

    Widgets write to the settings or the scene, and `refresh` reads all of it back.
    """

    FORM: str

    def __init__(self, context: Context) -> None:
        self.context, self.settings = context, context.settings
        self.selection, self.activity = context.selection, context.activity
        self.ui = context.addForm(self.FORM)
        self._bound: list[tuple[Any, str, str]] = []

    def refresh(self) -> None:
        """Update the widgets from the settings and the scene."""
        for widget, attribute, key in self._bound:
            if (value := self.settings[key]) != getattr(widget, attribute):
                setattr(widget, attribute, value)

    def onUser(self, widget: Any, signal: str, handler: Callable[[], None]) -> None:
        """Call `handler()` and refresh whenever the user, and not a refresh, causes the signal."""

        def slot(*_arguments: Any) -> None:
            if self.context.listening:
                handler()
                self.context.refreshSoon()

        widget.connect(signal, slot)

    def onButton(self, button: Any, handler: Callable[[], None]) -> None:
        """Like `onUser` for a click, and moves the status below this section: the panel may not fit the screen."""

        def run() -> None:
            self.context.moveStatusBelow(self.ui.form)
            handler()

        self.onUser(button, "clicked()", run)

    def bind(self, widget: Any, attribute: str, signal: str, key: str) -> None:
        """Keep the widget's property `attribute`, whose changes emit `signal`, equal to the setting `key`."""

        def store() -> None:
            self.settings[key] = getattr(widget, attribute)

        self._bound.append((widget, attribute, key))
        self.onUser(widget, signal, store)

    def bindPath(self, field: Any, key: str, onEdit: Callable[[], None] = lambda: None) -> None:
        """Keep the text of a `ctkPathLineEdit` equal to the setting `key`, and call `onEdit` when the user changes it.

        The field's own signal is silent for an empty text and for one that fits no name filter, unlike its line edit's.
        """
        edit = slicer.util.findChildren(field, className="QLineEdit")[0]
        self.bind(edit, "text", "textChanged(QString)", key)
        self.onUser(edit, "textChanged(QString)", onEdit)
