"""Stand-ins for the parts of the application that slicer-core lacks."""

import os
import sys
import time
import types
import unittest

import slicer
from PySide6 import QtCore, QtGui, QtWidgets

from Testing.scene.rig import mrml, pythonqt, widgets
from Testing.scene.rig.api import ClassApi


class Application(QtCore.QObject):
    api = ClassApi("qSlicerApplication")
    applicationName = widgets.stored(str, "Slicer")
    majorVersion = widgets.stored(int, 5)
    minorVersion = widgets.stored(int, 12)

    def __init__(self, logic):
        super().__init__()
        self.logic = logic

    def applicationLogic(self):
        return self.logic

    def testingEnabled(self):
        return False

    def processEvents(self):
        QtWidgets.QApplication.processEvents()


class Dialogs:
    """Records message boxes, and answers each question and file dialog with the next of `answers`."""

    def __init__(self):
        self.errors, self.questions, self.answers = [], [], []
        self.opened = []  # other modules, and files in the browser

    def show(self, text, parent=None, **options):
        box = QtWidgets.QMessageBox
        assert options["textFormat"] == QtCore.Qt.PlainText.value, "names in a message must not be read as HTML"
        if options["icon"] == box.Critical.value:
            self.errors.append(text)
            return box.Ok.value
        self.questions.append(text)
        assert self.answers, f"unexpected question: {text}"
        yes, no = (box.Yes, box.No) if options["standardButtons"] & box.Yes.value else (box.Ok, box.Cancel)
        return (yes if self.answers.pop(0) else no).value

    def choose_file(self, parent, caption, folder, name_filter):
        """PythonQt returns the path alone, without the filter."""
        assert isinstance(self.answers[0], str), "unexpected file dialog"
        return self.answers.pop(0)


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        self.parent = parent or slicer.qMRMLWidget()
        if not parent:
            self.parent.setLayout(sys.modules["qt"].QVBoxLayout())
        self.layout = self.parent.layout()
        if not parent:
            self.setup()
            self.parent.show()

    def setup(self):
        pass

    def cleanup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        pass


class ModuleDescription:
    """The `parent` of a scripted module."""

    __slots__ = ("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "icon", "title")


def _add_module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    vars(module).update(members)
    if name.startswith("slicer."):
        setattr(slicer, name.removeprefix("slicer."), module)


def start(settings_folder):
    """Make `slicer`, `qt` and `ctk` look as they do in the application. Returns the record of dialogs."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
    QtCore.qInstallMessageHandler(lambda *message: "propagateSizeHints" in message[2] or print(message[2]))
    application.setOrganizationName("rig")
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
    QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, str(settings_folder))
    sys.modules["qt"] = pythonqt.make_module(widgets.UiLoader)
    _add_module("ctk", **{kind.__name__: pythonqt.Class(kind) for kind in widgets.CTK})
    for kind in widgets.SLICER:
        setattr(slicer, kind.__name__, pythonqt.Class(kind))
    _add_module("slicer.i18n", tr=lambda text: text, translate=lambda context, text: text)
    bases = (ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest)
    _add_module("slicer.ScriptedLoadableModule", **{base.__name__: base for base in bases})
    slicer.app = pythonqt.wrap(Application(mrml.start_scene()))
    dialogs = Dialogs()
    slicer.util.messageBox = dialogs.show
    QtWidgets.QFileDialog.getOpenFileName = dialogs.choose_file
    slicer.util.selectModule = dialogs.opened.append
    QtGui.QDesktopServices.openUrl = lambda url: dialogs.opened.append(url.toLocalFile())
    slicer.util.mainWindow = lambda: application
    return dialogs


def run_until(condition, seconds=600):
    """Run Qt's event loop until `condition()` holds."""
    deadline = time.monotonic() + seconds
    while True:
        QtWidgets.QApplication.processEvents()
        if pythonqt.slot_errors:
            raise pythonqt.slot_errors.pop()
        if condition():
            return
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
