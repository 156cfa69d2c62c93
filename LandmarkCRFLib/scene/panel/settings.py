"""The panel's settings, kept in the module's parameter node so that they are saved with the scene."""

import qt
import slicer

from ..volumes import Node

MODULE = "LandmarkCRF"
# Users close the scene between cases.
_OUTLIVE_THE_SCENE = (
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


class Settings:
    def text(self, key: str) -> str:
        node = self._node()
        if key in node.GetParameterNames():
            return node.GetParameter(key)
        return slicer.util.settingsValue(f"{MODULE}/{key}", "") if key in _OUTLIVE_THE_SCENE else ""

    def setText(self, key: str, text: str) -> None:
        self._node().SetParameter(key, text)
        if key in _OUTLIVE_THE_SCENE:
            qt.QSettings().setValue(f"{MODULE}/{key}", text)

    def node(self, role: str) -> Node | None:
        return self._node().GetNodeReference(role)

    def setNode(self, role: str, node: Node | None) -> None:
        self._node().SetNodeReferenceID(role, node.GetID() if node else None)

    def keepWithScene(self) -> None:
        for key in _OUTLIVE_THE_SCENE:
            self._node().SetParameter(key, self.text(key))

    def _node(self) -> Node:
        node = slicer.mrmlScene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(MODULE)
            node.SetName(MODULE)
            node.SetAttribute("ModuleName", MODULE)
            node = slicer.mrmlScene.AddNode(node)
        return node
