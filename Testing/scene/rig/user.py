"""Working the panel as a user does: with the mouse and keyboard, and only where that is possible."""

from PySide6 import QtCore, QtTest, QtWidgets

from Testing.scene.rig.application import run_until
from Testing.scene.rig.pythonqt import native
from Testing.scene.rig.widgets import qMRMLNodeComboBox


class User:
    def __init__(self, widget, dialogs, view):
        self.widget, self.panel, self.dialogs, self.view = widget, widget.panel, dialogs, view
        self.settings = widget.panel.context.settings
        self.window = native(widget.parent)
        self.window.resize(480, 760)
        self.wait()

    def __getitem__(self, name):
        return self.window.findChild(QtWidgets.QWidget, name)

    def reach(self, name):
        self.wait(jobs=False)
        assert self[name].isVisible() and self[name].isEnabled(), f"{name} is out of reach"
        return self[name]

    def wait(self, jobs=True):
        """One event leads to another, so the queue has to be empty several times in a row."""
        for _ in range(4):
            run_until(lambda: not (jobs and self.panel.context.logic.worker.jobs))

    def press(self, name, *answers, wait=True):
        self.dialogs.answers += answers
        QtTest.QTest.mouseClick(self.reach(name), QtCore.Qt.LeftButton, pos=QtCore.QPoint(8, self[name].height() // 2))
        self.wait(wait)

    def train(self):
        """Whatever the data check says."""
        self.press("trainButton", True)
        self.dialogs.answers.clear()

    def expand(self, *sections):
        for section in sections:
            self[f"{section}Section"].setProperty("collapsed", False)

    def enter(self, name, value):
        field = self.reach(name)
        key = next(key for key in ("currentPath", "value", "text") if field.metaObject().indexOfProperty(key) >= 0)
        field.setProperty(key, value if key == "value" else str(value))
        self.wait()

    def type(self, name, text):
        """Replace a path field's text key by key, with a refresh of the panel after each."""
        edit = self.reach(name).findChild(QtWidgets.QLineEdit)
        edit.selectAll()
        for key in (QtCore.Qt.Key_Backspace, *text):
            QtTest.QTest.keyClick(edit, key)
            self.panel.refresh()
        self.wait()

    def choose(self, name, node):
        self.reach(name).setCurrentNode(node)
        self.wait()

    def entries(self, name):
        return [self[name].itemText(index) for index in range(self[name].count())]

    def pick(self, name, text):
        """Open a list, and take the entry with that text."""
        box = self.reach(name)
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(self.entries(name).index(text), 0))
        QtTest.QTest.keyClick(box.view(), QtCore.Qt.Key_Enter)
        self.wait()

    def open(self, name, path):
        """Choose a file through a list's file dialog; an empty path cancels that."""
        self.dialogs.answers.append(str(path))
        self.pick(name, "Open...")

    def select_row(self, landmark):
        table = self.reach("table")
        item = table.item(list(self.rows).index(landmark), 0)
        table.scrollToItem(item)
        QtTest.QTest.mouseClick(table.viewport(), QtCore.Qt.LeftButton, pos=table.visualItemRect(item).center())
        self.wait()

    def click(self, ras):
        self.view.node.JumpSliceByOffsetting(*ras)
        self.view.click(ras)
        self.wait()

    def drag(self, start, end, wait=True):
        self.view.node.JumpSliceByOffsetting(*start)
        self.view.drag(start, end)
        self.wait(wait)

    def column(self, column):
        table = self["table"]
        return {table.item(row, 0).text(): table.item(row, column).text() for row in range(table.rowCount())}

    @property
    def rows(self):
        return self.column(1)

    @property
    def selected(self):
        return list(self.rows)[self["table"].currentRow()]

    @property
    def volumes(self):
        """What the visible volume selectors show."""
        selectors = native(self.panel.inputs.ui.form).findChildren(qMRMLNodeComboBox)
        return [selector.currentNode() for selector in selectors if selector.isVisible()]

    @property
    def points(self):
        return self["pointsSelector"].currentNode()

    @property
    def status(self):
        return self["statusLabel"].text()
