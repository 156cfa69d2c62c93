"""The panel's settings, kept in the module's parameter node so that they are saved with the scene."""

from functools import lru_cache
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from ..state.records import PanelRecord
from ..state.schema import RecordError
from ..state.storage import headerOf, panelSettings, parseSetting
from ..volumes import Node

MODULE = "LandmarkCRF"
# These are also kept in the application's settings, because users close the scene between cases.
_PERSISTENT = (
    "Channels",
    "Model",
    "Segmenter",
    "TrainingSet",
    "LandmarkNames",
    "Localizer",
    "BatchImages",
    "BatchResults",
    "ReviewNumber",
)
_OWN_WORK = ("Model", "Segmenter", "TrainingSet", "LandmarkNames")  # whoever has set one of these is no new user


class Settings:
    """Values by the keys of `PanelRecord.DEFAULTS`, and nodes by their reference roles.

    A parameter node that cannot be read is left untouched, and one that is not saved takes its place.
    """

    def __getitem__(self, key: str) -> Any:
        values = self._load()[1]
        return values[key] if key in values else _initial(key)

    def __setitem__(self, key: str, value: object) -> None:
        self._store({key: value})
        if key in _PERSISTENT:
            qt.QSettings().setValue(f"{MODULE}/{key}", str(value))

    def node(self, role: str) -> Node | None:
        """The node that is chosen for that role, or None."""
        return self._load()[0].GetNodeReference(role)

    def setNode(self, role: str, node: Node | None) -> None:
        """Choose a node for that role, or none."""
        self._load()[0].SetNodeReferenceID(role, node.GetID() if node else None)

    def roles(self) -> list[str]:
        """The roles that have been given a node at some time."""
        node = self._load()[0]
        return [node.GetNthNodeReferenceRole(number) for number in range(node.GetNumberOfNodeReferenceRoles())]

    def preselect(self, ready: str) -> None:
        """Start a new user with this ready model and its segmenter. A scene's own choice still comes first."""
        stored = qt.QSettings()
        if not any(stored.contains(f"{MODULE}/{key}") for key in _OWN_WORK):
            for key in ("Model", "Segmenter"):
                stored.setValue(f"{MODULE}/{key}", ready)

    def keepWithScene(self) -> None:
        """Copy the persistent settings into the parameter node, so that a saved scene has them."""
        self._store({key: self[key] for key in _PERSISTENT})

    def requireReadable(self) -> None:
        """Raise `RecordError` if the scene's parameter node is damaged or from a newer release."""
        _valuesOf(_singleton(MODULE))

    def _load(self) -> tuple[Node, dict[str, Any]]:
        try:
            return (node := _singleton(MODULE)), _valuesOf(node)
        except RecordError:
            node = _singleton(f"{MODULE}Unsaved")
            node.SetSaveWithScene(False)
            return node, _valuesOf(node)

    def _store(self, changes: dict[str, Any]) -> None:
        node, values = self._load()
        for key, value in (headerOf(PanelRecord) | values | changes).items():
            node.SetParameter(key, str(value))


def _initial(key: str) -> Any:
    """The value of a setting that the scene does not hold."""
    try:
        return parseSetting(key, slicer.util.settingsValue(f"{MODULE}/{key}", "") if key in _PERSISTENT else "")
    except ValueError:
        return PanelRecord.DEFAULTS[key]


def _valuesOf(node: Node) -> dict[str, Any]:
    return _parsed(tuple((name, node.GetParameter(name)) for name in node.GetParameterNames()))


@lru_cache(maxsize=2)  # one refresh reads the same parameters many times
def _parsed(parameters: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    return panelSettings(dict(parameters), _("The panel's settings"))


def _singleton(tag: str) -> Node:
    node = slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLScriptedModuleNode")
    if node is None:
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(tag)
        node.SetName(tag)
        node.SetAttribute("ModuleName", MODULE)
        node = slicer.mrmlScene.AddNode(node)
    return node
