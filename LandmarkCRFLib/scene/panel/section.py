"""What the parts of the panel have in common."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

from ...errors import InputError
from .. import ROOT

if TYPE_CHECKING:
    from .main import Panel


def loadForm(name: str, layout: Any) -> Any:
    """Add `Resources/UI/<name>.ui` to the layout, and return its widgets by name."""
    form = slicer.util.loadUI(str(ROOT / "Resources" / "UI" / f"{name}.ui"))
    layout.addWidget(form)
    ui = slicer.util.childWidgetVariables(form)
    ui.form = form  # PythonQt deletes the children of a widget that Python lets go of
    return ui


def fullPath(text: str) -> Path:
    """Slicer's working directory is nowhere that a user would look."""
    if not (folder := Path(os.path.expanduser(text))).is_absolute():  # noqa: PTH111 (Path's raises for `~nobody`)
        raise InputError(_("{folder}: give the folder's full path").format(folder=folder))
    return folder


class Section:
    """Widgets write to the settings or the scene, and `refresh` reads all of it back."""

    FORM: str

    def __init__(self, panel: "Panel", layout: Any) -> None:
        self.panel, self.settings = panel, panel.settings
        self.ui = loadForm(self.FORM, layout)
        self._bound: list[tuple[Any, str, str, Callable[[str], Any]]] = []
        self.setup()

    def setup(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        for widget, attribute, key, parse in self._bound:
            if (value := parse(self.settings.text(key))) != getattr(widget, attribute):
                setattr(widget, attribute, value)

    def onUser(self, widget: Any, signal: str, handler: Callable[[], None]) -> None:
        """Connect a signal, without its arguments, for the times when the user causes it."""

        def slot(*_arguments: Any) -> None:
            if self.panel.listening:
                handler()
                self.panel.refreshSoon()

        widget.connect(signal, slot)

    def onButton(self, button: Any, handler: Callable[[], None]) -> None:
        """For work that reports back: the status moves next to the button, since the panel may not fit the screen."""

        def run() -> None:
            self.panel.moveStatusBelow(self.ui.form)
            handler()

        self.onUser(button, "clicked()", run)

    def bind(self, widget: Any, attribute: str, signal: str, key: str, parse: Callable[[str], Any] = str) -> None:
        """Keep a widget's property and a setting the same."""
        self._bound.append((widget, attribute, key, parse))
        self.onUser(widget, signal, lambda: self.settings.setText(key, str(getattr(widget, attribute))))
