"""Choosing a model and a segmenter, and showing their cards."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from ..base_logic import ModelInfo
from .card_window import CardWindow
from .chosen_file import ChosenFile
from .context import Context
from .file_list import FileList
from .section import Section


def accuracyText(model: ModelInfo) -> str:
    """The model's expected accuracy in a sentence or two, in millimetres where its pixel size is known."""
    scale, unit = (model.mmPerUnit, "mm") if model.mmPerUnit else (1.0, model.unit)
    text = _("Expected from {cases} cases: {success:.0f} % of landmarks within {radius:.3g} {unit} or rightly absent.")
    if model.meanError is not None:
        text += " " + _("Mean error: {meanError:.3g} {unit}.")
    radius, meanError = model.radius * scale, (model.meanError or 0) * scale
    return text.format(cases=model.cases, success=model.success, radius=radius, meanError=meanError, unit=unit)


class ModelsSection(Section):
    """The lists of models and segmenters. A ready one is listed by its title, and a file has its title below."""

    FORM = "Models"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        ui, self._files = self.ui, context.files
        self.cardWindow = CardWindow(ui.form)
        self._rows = [
            self._connectRow(self._files.model, ui.modelList, ui.modelCardButton, ui.modelLabel),
            self._connectRow(self._files.segmenter, ui.segmenterList, ui.segmenterCardButton, ui.segmenterLabel),
        ]

    def refresh(self) -> None:
        """Update the lists and the descriptions."""
        super().refresh()
        self._files.follow(self.activity)
        for chosen, fileList, button, label in self._rows:
            fileList.show(chosen.reference)
            button.enabled = bool(chosen.reference) and not self.activity.busy
            label.text = text = "" if chosen.isReady else _summary(chosen)
            label.visible = bool(text)

    def _connectRow(self, chosen: ChosenFile[Any], box: Any, button: Any, label: Any) -> tuple[Any, FileList, Any, Any]:
        self.onUser(button, "clicked()", partial(self._showCard, chosen))
        return chosen, FileList(box, chosen.recent, partial(self._choose, chosen)), button, label

    def _choose(self, chosen: ChosenFile[Any], file: str) -> None:
        self._files.choose(chosen, file)
        self.context.refreshSoon()

    def _showCard(self, chosen: ChosenFile[Any]) -> None:
        self.activity.run(_("Reading the card"), partial(chosen.startDescribe, chosen.reference), self.cardWindow.show)


def _summary(chosen: ChosenFile[Any]) -> str:
    info = chosen.info
    lines = [info.title if info else ""]
    if isinstance(info, ModelInfo):
        size = _("{count} landmarks in {dimension}D.").format(count=len(info.names), dimension=info.dimension)
        lines.append(f"{size} {accuracyText(info)}")
    return "\n".join(filter(None, lines))
