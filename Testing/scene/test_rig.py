"""The stand-in is only worth something if it rejects what the application rejects."""

import pytest
import slicer


@pytest.fixture
def qt(scene):
    import qt

    return qt


def test_properties_are_values(qt):
    edit = qt.QLineEdit()
    edit.text = "b"
    assert edit.text == "b"
    with pytest.raises(TypeError):
        edit.text()
    with pytest.raises(AttributeError):
        edit.txet = "c"


def test_qt6_and_pyside_spellings_are_rejected(qt):
    assert qt.Qt.PlainText == 0
    with pytest.raises(AttributeError):
        qt.Qt.TextFormat.PlainText  # noqa: B018
    with pytest.raises(TypeError):
        qt.QLabel(text="a")
    with pytest.raises(AssertionError):
        qt.QPushButton().connect("clikced()", print)


def test_a_signal_overrides_a_default_argument(qt):
    button, seen = qt.QPushButton(), []
    button.connect("clicked(bool)", lambda x=5: seen.append(x))
    button.click()
    assert seen == [False]


@pytest.mark.needs_shared("slicer/api.json")
def test_stand_ins_hide_what_the_real_classes_lack(qt):
    selector = slicer.qMRMLNodeComboBox()
    assert selector.currentNode() is None
    with pytest.raises(AttributeError):
        selector.fill()
    with pytest.raises(AssertionError):
        selector.connect("currentNodeChanged(vtkObject*)", print)
