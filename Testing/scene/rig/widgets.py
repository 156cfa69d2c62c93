"""Stand-ins for the Slicer and CTK widgets that the panel uses, with the defaults and signals of the real ones."""

import re

import slicer
import vtk
from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal

from Testing.scene.rig.api import ClassApi


def stored(kind, default, then=None):
    """A property that holds a value, and calls the method named `then` when it is set."""
    key = object()

    def write(self, value):
        self.__dict__.setdefault("values", {})[key] = value
        if then:
            getattr(self, then)()

    return Property(kind, lambda self: self.__dict__.get("values", {}).get(key, default), write)


def row(parent, *widgets):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)


class qMRMLWidget(QtWidgets.QWidget):
    api = ClassApi("qMRMLWidget")

    def setMRMLScene(self, scene):
        self.scene = scene


class qMRMLSortFilterProxyModel(QtCore.QObject):
    hiddenNodeIDs = stored("QStringList", [], "refilter")

    def refilter(self):
        self.parent().fill()


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Lists the scene's nodes, and without `noneEnabled` picks one by itself.

    Like the real one, it moves to a neighbour when its node leaves the list, and emits `currentNodeChanged` whenever
    the current node, its row or its name changes, whoever has caused that.
    """

    api = ClassApi("qMRMLNodeComboBox")
    currentNodeChanged = Signal(object)
    nodeAboutToBeRemoved = Signal(object)
    nodeTypes = stored("QStringList", [], "fill")
    hideChildNodeTypes = stored("QStringList", [], "fill")
    noneEnabled = stored(bool, False, "fill")
    noneDisplay = stored(str, "None", "fill")
    addEnabled = stored(bool, True)
    removeEnabled = stored(bool, True)
    renameEnabled = stored(bool, False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.scene, self.nodes, self.current, self.shown, self.tags = None, [], None, None, []
        self.box, self.proxy = QtWidgets.QComboBox(), qMRMLSortFilterProxyModel(self)
        row(self, self.box)

    def setMRMLScene(self, scene):
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_removal(_scene, _event, node):
            self.fill(leaving=node)

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_addition(_scene, _event, node):
            self.observe(node)
            self.fill()

        for observed, tag in self.tags:
            observed.RemoveObserver(tag)
        self.scene, self.tags = scene, []
        if scene:
            self.tags.append((scene, scene.AddObserver(scene.NodeAboutToBeRemovedEvent, on_removal, -10.0)))
            self.tags.append((scene, scene.AddObserver(scene.NodeAddedEvent, on_addition, 10.0)))
            self.tags.append((scene, scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self.fill(), 10.0)))
            for node in scene.GetNodes():
                self.observe(node)
        self.fill()

    def observe(self, node):
        if any(map(node.IsA, self.nodeTypes)):
            tag = node.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self.setCurrentNode(self.current))
            self.tags.append((node, tag))

    def sortFilterProxyModel(self):
        return self.proxy

    def lists(self, node):
        wanted = any(map(node.IsA, self.nodeTypes)) and not any(map(node.IsA, self.hideChildNodeTypes))
        return wanted and not node.GetHideFromEditors() and node.GetID() not in self.proxy.hiddenNodeIDs

    def fill(self, leaving=None):
        nodes = [self.scene.GetNthNode(n) for n in range(self.scene.GetNumberOfNodes())] if self.scene else []
        listed = [None] * self.noneEnabled + [node for node in nodes if node is not leaving and self.lists(node)]
        for node in self.nodes:
            if node and node not in listed:
                self.nodeAboutToBeRemoved.emit(node)
        place = self.nodes.index(self.current) if self.current in self.nodes else 0
        neighbour = listed[min(place, len(listed) - 1)] if listed else None
        self.nodes = listed
        self.setCurrentNode(self.current if self.current in listed else neighbour)

    def currentNode(self):
        return self.current

    def setCurrentNode(self, node):
        assert node is None or isinstance(node, slicer.vtkMRMLNode | vtk.vtkObject)
        self.current = node = node if node in self.nodes else None
        self.box.clear()
        self.box.addItem(node.GetName() if node else self.noneDisplay)
        shown, self.shown = self.shown, node and (node, self.nodes.index(node), node.GetName())
        if shown != self.shown:
            self.currentNodeChanged.emit(node)


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    api = ClassApi("ctkCollapsibleButton")
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = stored(bool, False, "fold")

    def fold(self):
        self.setMaximumHeight(22 if self.collapsed else 100_000)


class ctkPathLineEdit(QtWidgets.QWidget):
    """Like the real one, it emits `currentPathChanged` only for a text that is not empty and fits `nameFilters`."""

    api = ClassApi("ctkPathLineEdit")
    Dirs, Files, Writable = 0x1, 0x2, 0x20
    currentPathChanged = Signal(str)
    validInputChanged = Signal(bool)
    currentPath = Property(str, lambda self: self.edit.text(), lambda self, path: self.edit.setText(path))
    filters = stored(int, 0)
    nameFilters = stored("QStringList", [])
    showHistoryButton = stored(bool, True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.edit, self.valid = QtWidgets.QLineEdit(), False
        self.edit.textChanged.connect(self.validate)
        row(self, self.edit, QtWidgets.QToolButton(text="..."))

    def validate(self, text):
        suffixes = tuple(re.findall(r"\*(\.\w+)", " ".join(self.nameFilters)))
        was_valid, self.valid = self.valid, bool(text) and text.endswith(suffixes or "")
        if self.valid:
            self.currentPathChanged.emit(text)
        if self.valid != was_valid:
            self.validInputChanged.emit(self.valid)


class ctkSliderWidget(QtWidgets.QWidget):
    api = ClassApi("ctkSliderWidget")
    valueChanged = Signal(float)
    value = Property(float, lambda self: self.spin.value(), lambda self, value: self.spin.setValue(value))
    minimum = Property(float, lambda self: self.spin.minimum(), lambda self, value: self.spin.setMinimum(value))
    maximum = Property(float, lambda self: self.spin.maximum(), lambda self, value: self.spin.setMaximum(value))
    singleStep = stored(float, 1.0)
    pageStep = stored(float, 10.0)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.spin, slider = QtWidgets.QDoubleSpinBox(), QtWidgets.QSlider(QtCore.Qt.Horizontal)
        self.spin.valueChanged.connect(self.valueChanged)
        self.spin.valueChanged.connect(lambda value: slider.setValue(round(99 * value / self.maximum)))
        row(self, slider, self.spin)


SLICER = (qMRMLWidget, qMRMLNodeComboBox)
CTK = (ctkCollapsibleButton, ctkPathLineEdit, ctkSliderWidget)


class UiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        for widget in SLICER + CTK:
            self.registerCustomWidget(widget)
