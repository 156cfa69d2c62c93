"""Stand-ins for the Slicer and CTK widgets that the panel uses, with the defaults and signals of the real ones."""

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


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Lists the scene's nodes, and without `noneEnabled` picks one by itself."""

    api = ClassApi("qMRMLNodeComboBox")
    currentNodeChanged = Signal(object)
    nodeTypes = stored("QStringList", [], "fill")
    hideChildNodeTypes = stored("QStringList", [], "fill")
    noneEnabled = stored(bool, False, "fill")
    noneDisplay = stored(str, "None", "fill")
    addEnabled = stored(bool, True)
    removeEnabled = stored(bool, True)
    renameEnabled = stored(bool, False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.scene, self.nodes, self.current, self.tags = None, [], None, []
        self.box = QtWidgets.QComboBox()
        row(self, self.box)

    def setMRMLScene(self, scene):
        for tag in self.tags:
            self.scene.RemoveObserver(tag)
        self.scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ()
        self.tags = [scene.AddObserver(event, lambda *_: self.fill(), 10.0) for event in events]
        self.fill()

    def lists(self, node):
        wanted = any(map(node.IsA, self.nodeTypes)) and not any(map(node.IsA, self.hideChildNodeTypes))
        return wanted and not node.GetHideFromEditors()

    def fill(self):
        nodes = [self.scene.GetNthNode(n) for n in range(self.scene.GetNumberOfNodes())] if self.scene else []
        self.nodes = [None] * self.noneEnabled + list(filter(self.lists, nodes))
        self.setCurrentNode(self.current if self.current in self.nodes else next(iter(self.nodes), None))

    def currentNode(self):
        return self.current

    def setCurrentNode(self, node):
        assert node is None or isinstance(node, slicer.vtkMRMLNode | vtk.vtkObject)
        node = node if node in self.nodes else None
        self.box.clear()
        self.box.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self.current:
            self.current = node
            self.currentNodeChanged.emit(node)


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    api = ClassApi("ctkCollapsibleButton")
    text = Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = stored(bool, False, "fold")

    def fold(self):
        self.setMaximumHeight(22 if self.collapsed else 100_000)


class ctkPathLineEdit(QtWidgets.QWidget):
    api = ClassApi("ctkPathLineEdit")
    Dirs, Files, Writable = 0x1, 0x2, 0x20
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self.edit.text(), lambda self, path: self.edit.setText(path))
    filters = stored(int, 0)
    nameFilters = stored("QStringList", [])
    showHistoryButton = stored(bool, True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.edit = QtWidgets.QLineEdit()
        self.edit.textChanged.connect(self.currentPathChanged)
        row(self, self.edit, QtWidgets.QToolButton(text="..."))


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
