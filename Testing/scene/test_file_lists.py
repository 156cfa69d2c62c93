"""The lists of models and segmenters, and their cards."""

import shutil

import numpy as np
import PIL.Image
import pytest
import slicer
from PySide6 import QtCore, QtWidgets

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.ready import READY_MODELS
from Testing.scene.rig import nodes

READY = READY_MODELS["lumbar-mr"]


def chosen(user):
    return user["modelList"].currentText(), user["segmenterList"].currentText()


def copy(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(model, path)


def test_recent_files_outlast_the_session_and_are_told_apart(user, open_panel, slice_model, tmp_path):
    files = [copy(slice_model, tmp_path / name) for name in ("a/set/m.lcrf", "b/set/m.lcrf", "b/Zoë, <b>山\n.lcrf")]
    for file in files:
        user.open("modelList", file)
    user.open("modelList", "")
    user = open_panel()
    names = [repr("Zoë, <b>山\n.lcrf"), "b/set/m.lcrf", "a/set/m.lcrf"]
    assert user.entries("modelList") == ["None", READY.title, *names, "Open..."] and chosen(user)[0] == names[0]
    assert user.entries("segmenterList") == ["None", READY.title, "Open..."]

    user.pick("modelList", "a/set/m.lcrf")
    assert user.settings["Model"] == str(files[0]) and "7 landmarks" in user["modelLabel"].text()
    user.pick("modelList", "None")
    assert chosen(open_panel()) == ("None", "None")


def test_only_the_last_eight_files_are_kept(user, tmp_path):
    for number in range(10):
        (tmp_path / f"{number}.lcrf").touch()
        user.open("modelList", tmp_path / f"{number}.lcrf")
    assert user.entries("modelList")[2:-1] == [f"{number}.lcrf" for number in range(9, 1, -1)]
    assert "9.lcrf: not a landmarkcrf-model file" in user.status


def test_a_missing_file_is_marked_if_chosen_and_else_hidden_until_it_is_back(user, open_panel, slice_model, tmp_path):
    for name in ("old.lcrf", "new.lcrf"):
        user.open("modelList", copy(slice_model, tmp_path / "drive" / name))
    (tmp_path / "drive").rename(tmp_path / "away")
    user = open_panel()
    assert user.entries("modelList")[2:-1] == ["new.lcrf (missing)"] and not user["modelLabel"].isVisible()
    nodes.load(slice_model.with_suffix("") / "phantom001.nrrd")
    user.press("localizeButton")
    assert "new.lcrf" in user.dialogs.errors.pop()

    (tmp_path / "away").rename(tmp_path / "drive")
    user.widget.enter()
    assert user.entries("modelList")[2:-1] == ["new.lcrf", "old.lcrf"]


@pytest.mark.parametrize("typed", ["spine", "~nobody-at-all/m.lcrf"])
def test_whatever_the_first_release_stored_is_shown(open_panel, typed):
    QtCore.QSettings().setValue("LandmarkCRF/Model", typed)
    QtCore.QSettings().setValue("LandmarkCRF/RecentModels", "[1")
    user = open_panel()
    assert chosen(user) == (f"{typed.rpartition('/')[2]} (missing)", "None")
    user.pick("modelList", chosen(user)[0])
    user.pick("modelList", "None")
    assert user.entries("modelList") == ["None", READY.title, "Open..."]


def test_a_card_is_shown_as_plain_text(user, slice_model, slice_segmenter, tmp_path):
    PIL.Image.fromarray(np.full((40, 20, 3), (200, 0, 0), np.uint8)).save(tmp_path / "red.png")
    card = {"title": "<b>Discs</b>", "licence": "<a href=x>MIT", "definitions": {"L4-L5": "<img src=x> its centre"}}
    lcrf.load_model(slice_model).with_card(card, picture=tmp_path / "red.png").save(tmp_path / "m.lcrf")
    lcrf.load_segmenter(slice_segmenter).with_card(title="<i>Masks").save(tmp_path / "s.lcrf")
    user.open("modelList", tmp_path / "m.lcrf")
    user.open("segmenterList", tmp_path / "s.lcrf")
    assert user["modelLabel"].text().startswith("<b>Discs</b>\n7 landmarks")
    assert user["segmenterLabel"].text() == "<i>Masks" and not user["cardText"].isVisible()
    assert user["modelLabel"].textFormat() == user["segmenterLabel"].textFormat() == QtCore.Qt.PlainText

    user.press("modelCardButton")
    lines = user["cardText"].toPlainText().splitlines()
    rows = [f"{label}: {text}" for label, text in lcrf.load_model(tmp_path / "m.lcrf").card.rows()]
    assert {*rows, "Licence: <a href=x>MIT", "L4-L5: <img src=x> its centre"} <= set(lines)
    picture = user.reach("cardPicture").pixmap().toImage()
    assert picture.height() == 2 * picture.width() and picture.pixelColor(9, 9).getRgb() == (200, 0, 0, 255)
    assert isinstance(user["cardText"].window(), QtWidgets.QDialog)

    user.press("segmenterCardButton")
    assert user["cardText"].toPlainText().startswith("Title: <i>Masks") and not user["cardPicture"].isVisible()
    user.press("closeButton")
    assert not user["cardText"].isVisible()


def test_a_ready_model_and_the_users_own_files_are_paired_only_on_purpose(open_panel, slice_model, slice_segmenter):
    user = open_panel()
    assert chosen(user) == (READY.title, READY.title)
    user.open("modelList", slice_model)
    assert chosen(user) == ("slices.lcrf", "None")
    user.pick("segmenterList", READY.title)
    assert chosen(user) == ("slices.lcrf", READY.title)
    user.pick("segmenterList", "None")
    user.open("modelList", READY.model)
    assert (user.settings["Model"], user.settings["Segmenter"]) == ("lumbar-mr", "lumbar-mr")

    user.open("segmenterList", slice_segmenter)
    assert chosen(user) == ("None", "discs.lcrf")
    user.pick("modelList", READY.title)
    assert chosen(user) == (READY.title, "discs.lcrf")


@pytest.mark.parametrize("key", ["Model", "Segmenter", "TrainingSet", "LandmarkNames"])
def test_nothing_is_preselected_for_a_user_of_the_first_release(open_panel, tmp_path, key):
    QtCore.QSettings().setValue(f"LandmarkCRF/{key}", str(tmp_path / "mine"))
    assert READY.title not in chosen(open_panel())


def test_a_scene_of_the_first_release_keeps_its_model_and_gets_no_segmenter(open_panel, slice_model, tmp_path):
    user = open_panel()
    node = slicer.mrmlScene.GetSingletonNode("LandmarkCRF", "vtkMRMLScriptedModuleNode")
    node.UnsetAllParameters()
    node.SetParameter("Model", str(slice_model))
    node.SetParameter("Segmenter", "")
    assert slicer.mrmlScene.WriteToMRB(saved := str(tmp_path / "old.mrb"))
    slicer.mrmlScene.Clear(0)
    user.wait()
    assert chosen(user) == (READY.title, READY.title)
    assert slicer.mrmlScene.ReadFromMRB(saved, True)
    user.wait()
    assert chosen(user) == ("slices.lcrf", "None")

    user.pick("modelList", "slices.lcrf")
    assert chosen(open_panel()) == ("slices.lcrf", "None")
