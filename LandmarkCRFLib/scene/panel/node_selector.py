"""Telling the user's choice in a node selector from the selector's own changes."""

from collections.abc import Callable
from typing import Any

import slicer

from ..volumes import Node
from .context import Context


class NodeSelector:
    """Connects a `qMRMLNodeComboBox` to the scene, and calls `onChosen(node)` when the user chooses another node.

    The widget emits `currentNodeChanged` also when its node is renamed, when a node above it is removed, and when its
    own node is removed, which makes it move to a neighbour. None of these is passed on.
    """

    def __init__(self, widget: Any, context: Context, onChosen: Callable[[Node | None], None]) -> None:
        self.widget, self._context, self._onChosen = widget, context, onChosen
        self._shown: Node | None = None
        self._hasLostNode = False
        widget.setMRMLScene(slicer.mrmlScene)
        widget.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", self._onRemoval)
        widget.connect("currentNodeChanged(vtkMRMLNode*)", self._onChanged)

    def show(self, node: Node | None) -> None:
        """Make `node` the current one. Call it within a refresh."""
        self.widget.setCurrentNode(node)
        self._shown, self._hasLostNode = self.widget.currentNode(), False

    def exclude(self, nodes: list[Node]) -> None:
        """Leave these nodes out of the list, in place of the earlier ones."""
        model, identifiers = self.widget.sortFilterProxyModel(), [node.GetID() for node in nodes]
        if list(model.hiddenNodeIDs) != identifiers:
            model.hiddenNodeIDs = identifiers

    def _onRemoval(self, node: Node) -> None:
        if node == self._shown:
            self._hasLostNode = True
            self._context.refreshSoon()

    def _onChanged(self, node: Node | None) -> None:
        if self._context.listening and not self._hasLostNode and node != self._shown:
            self._shown = node
            self._onChosen(node)
            self._context.refreshSoon()
