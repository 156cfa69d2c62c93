"""Loading the panel's forms."""

from typing import Any

import slicer

from .. import ROOT


def loadForm(name: str) -> Any:
    """The widgets of `Resources/UI/<name>.ui` by name, with the outermost as `form`."""
    form = slicer.util.loadUI(str(ROOT / "Resources" / "UI" / f"{name}.ui"))
    ui = slicer.util.childWidgetVariables(form)
    ui.form = form  # PythonQt deletes the children of a widget that Python lets go of
    return ui
