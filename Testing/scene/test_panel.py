"""Clicking through the panel and a real slice view."""

import shutil

import numpy as np
import pytest
import slicer
from PySide6 import QtWidgets

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.scene.points import CONFIDENT_COLOUR, DOUBTFUL_COLOUR
from Testing.scene.rig import nodes
from Testing.scene.rig.application import run_until


@pytest.fixture
def image(slice_set):
    return slice_set / "phantom002.nrrd"


@pytest.fixture
def expected(slice_model, image):
    result = lcrf.load_model(slice_model).predict(image)
    assert result.positions["L3-L4"], "these tests need a model that finds something"
    return result


@pytest.fixture
def localized(user, slice_model, image):
    nodes.load(image)
    user.open("modelList", slice_model)
    user.press("localizeButton")
    return user


def shows(user, result):
    nodes.assert_same(nodes.positions(user.points), nodes.mapped(nodes.ras, result.positions))


def drag_up_one_level(user, result):
    """Returns the result that the library gives for the place where the point was dropped."""
    start, end = (nodes.ras(result.positions[name]) for name in ("L4-L5", "L3-L4"))
    user.drag(start, end)
    dropped = nodes.positions(user.points)["L4-L5"]
    assert np.linalg.norm(dropped - end) < 1.5
    return result.resolve({"L4-L5": -dropped[:2]})


def open_advanced(user):
    user["advancedSection"].setProperty("collapsed", False)


def test_one_button_localizes(localized, expected):
    shows(localized, expected)
    assert {name: text.split(",")[0] for name, text in localized.rows.items()} == {
        name: "Found" if position else "Absent" for name, position in expected.positions.items()
    }
    assert localized.column(2) == {name: f"{int(100 * value)} %" for name, value in expected.confidence.items()}
    assert "7 landmarks in 2D" in localized["modelLabel"].text()


def test_nothing_can_be_pressed_too_early(user):
    enabled = [button.text() for button in user.window.findChildren(QtWidgets.QPushButton) if button.isEnabled()]
    assert [
        text for text in enabled if text not in ("Cancel", "Shift up", "Shift down", "Next alternative", "Close")
    ] == [
        "Try an example",
        "Reinstall packages",
    ]
    assert not user["cancelButton"].isVisible() and not user["modelFrame"].isVisible()


def test_a_row_centres_the_views_and_shows_its_heatmap(localized, expected):
    view, position = localized.view, nodes.ras(expected.positions["L5-S1"])
    localized.select_row("L5-S1")
    assert np.allclose(view.pixel(position), view.SIZE / 2, atol=2)
    plain = view.picture()

    localized.press("heatmapBox")
    changed = np.any(view.picture() != plain, axis=2)
    assert changed[view.SIZE // 2 - 9 :, view.SIZE // 2 - 9 :][:18, :18].any() and changed.mean() < 0.2

    localized.select_row("L4-L5")
    assert [volume.GetName() for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")] == [
        "phantom002",
        "phantom002 heatmap L4-L5",
    ]
    localized.press("heatmapBox")
    localized.select_row("L5-S1")
    assert np.array_equal(view.picture(), plain)


def test_a_drag_pins_and_can_be_undone(localized, expected):
    shifted = drag_up_one_level(localized, expected)
    shows(localized, shifted)
    assert [name for name, status in localized.rows.items() if status == "Pinned"] == ["L4-L5"]

    localized.select_row("L2-L3")
    localized.press("absentButton")
    shows(localized, shifted.resolve({"L2-L3": None}))
    assert (localized.selected, localized.rows["L2-L3"]) == ("L2-L3", "Marked absent")
    localized.press("unpinButton")
    shows(localized, shifted)

    for _ in range(3):
        localized.press("undoButton")
    shows(localized, expected)
    assert not localized["undoButton"].isEnabled()


def test_a_click_on_a_point_pins_nothing(localized, expected):
    localized.click(nodes.ras(expected.positions["L4-L5"]))
    assert "Pinned" not in localized.rows.values()


def test_deleting_a_point_in_a_view_marks_it_absent(localized, expected):
    localized.points.UnsetNthControlPointPosition(1)  # what Delete does to a list of fixed length
    localized.wait()
    shows(localized, expected.resolve({"L4-L5": None}))


def test_place_pins_an_absent_landmark_unless_it_is_called_off(localized, expected):
    localized.select_row("L4-L5")
    localized.press("placeButton")
    localized.view.mouse((-30, -30, 0), "MouseMove")
    localized.wait()
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
    localized.wait()
    shows(localized, expected)

    localized.press("absentButton")
    localized.press("placeButton")
    localized.click(target := nodes.ras(np.add(expected.positions["L4-L5"], 4)))
    assert localized.rows["L4-L5"] == "Pinned"
    assert np.linalg.norm(nodes.positions(localized.points)["L4-L5"] - target) < 1


def test_doubtful_points_come_first_and_are_coloured(localized, expected):
    solutions = [expected, *expected.alternatives()]
    assert any(value < 0.8 for result in solutions for value in result.confidence.values())
    for result in solutions:
        shows(localized, result)
        doubtful = sorted((name for name, value in result.confidence.items() if value < 0.8), key=result.confidence.get)
        assert list(localized.rows)[: len(doubtful)] == doubtful
        assert [name for name, status in localized.rows.items() if "doubtful" in status] == doubtful
        localized.view.logic.FitSliceToAll()
        picture = localized.view.picture()
        for name, position in result.positions.items():
            if position:
                x, y = localized.view.pixel(nodes.ras(position))
                colour = DOUBTFUL_COLOUR if result.confidence[name] < 0.8 else CONFIDENT_COLOUR
                assert (
                    np.abs(picture[max(0, y - 3) : y + 4, max(0, x - 3) : x + 4] / 255 - colour).max(axis=2).min()
                    < 0.05
                ), name
        localized.press("alternativeButton")
    shows(localized, expected)
    assert localized["alternativeLabel"].text() == f"Solution 1 of {len(solutions)}"


def test_shifting_counts_the_chain_again_and_undo_takes_it_back(localized, expected):
    localized.press("shiftUpButton")
    shows(localized, expected.shift(1))
    localized.press("shiftDownButton")
    shows(localized, expected.shift(1).shift(-1))
    localized.press("undoButton")
    shows(localized, expected.shift(1))
    localized.press("undoButton")
    shows(localized, expected)


def test_everything_is_saved_with_the_scene(localized, expected, slice_model, tmp_path):
    user = localized
    for value in (0.9, 0.5, 0.2):  # as quickly as a hand moves the slider
        user["conservativeSlider"].setProperty("value", value)
    user.wait()
    careful = expected.resolve({}, conservative=0.2)
    shows(user, careful)
    user.press("alternativeButton")
    user.enter("folderPath", tmp_path / "Fälle")
    rows, confidences, label = user.rows, user.column(2), user["alternativeLabel"].text()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "s.mrb"))

    slicer.mrmlScene.Clear(0)
    user.wait()
    assert user.rows == {} and user.settings["Model"] == str(slice_model)
    user.pick("modelList", "None")
    user.enter("folderPath", "")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "s.mrb"), True)
    user.wait()

    assert (user.rows, user.column(2), user["alternativeLabel"].text()) == (rows, confidences, label)
    assert user["conservativeSlider"].property("value") == 0.2
    assert user["folderPath"].property("currentPath") == str(tmp_path / "Fälle")
    assert user.settings["Model"] == str(slice_model)
    user.press("undoButton")
    shows(user, careful)
    shows(user, drag_up_one_level(user, careful))


def test_a_lost_model_keeps_the_pin_and_says_so(user, slice_model, image, expected, tmp_path):
    nodes.load(image)
    user.open("modelList", model := shutil.copy(slice_model, tmp_path / "m.lcrf"))
    user.press("localizeButton")
    nodes.reopen_scene(tmp_path)
    model.unlink()
    user.wait()
    shifted = drag_up_one_level(user, expected)
    assert "m.lcrf" in user.status and "Localize" in user.status and user.rows["L4-L5"] == "Pinned"
    user.open("modelList", slice_model)
    user.press("localizeButton")
    shows(user, shifted)


def test_each_volume_has_its_own_points(localized, slice_set, expected):
    first, firstPoints = localized["volumeSelector"].currentNode(), localized.points
    localized.choose("volumeSelector", nodes.load(slice_set / "phantom003.nrrd"))
    assert localized.rows == {} and localized["caseEdit"].text() == "phantom003"
    localized.press("localizeButton")
    second = localized.points
    assert (firstPoints.GetDisplayVisibility(), second.GetDisplayVisibility()) == (0, 1)
    untouched = nodes.positions(second)

    localized.choose("volumeSelector", first)

    assert localized.points is firstPoints
    assert localized.view.logic.GetSliceCompositeNode().GetBackgroundVolumeID() == first.GetID()
    shows(localized, drag_up_one_level(localized, expected))
    nodes.assert_same(nodes.positions(second), untouched)


def test_points_stay_on_a_volume_that_is_moved_and_hardened(localized, expected):
    volume = localized["volumeSelector"].currentNode()
    move = nodes.put_under_transform(volume)
    moved = nodes.mapped(lambda lps: move(nodes.ras(lps)), expected.positions)
    for harden in (None, localized.points, volume):
        harden and harden.HardenTransform()
        localized.wait()
        nodes.assert_same(nodes.positions(localized.points), moved)
        assert "Pinned" not in localized.rows.values()


def test_a_refusal_is_one_dialog(user, volume_model, image):
    nodes.load(image)
    user.open("modelList", volume_model)
    user.press("localizeButton")
    assert user.dialogs.errors.pop() == "phantom002: the image is 2D, and the model is 3D"
    assert user["localizeButton"].isEnabled()


def test_annotating_from_nothing(user, image, tmp_path):
    nodes.load(image).SetOrigin(0, 0, 0)
    user.enter("namesEdit", "Spitze, <b>山</b>, fehlt, Ende")
    user.press("startButton")
    user.click((-20, -30, 0))
    assert user.selected == "<b>山</b>"
    user.click((-40, -60, 0))
    user.press("absentButton")
    user.click((-50, -90, 0))
    assert list(user.rows.values()) == ["Placed", "Placed", "Marked absent", "Placed"]

    user.enter("folderPath", folder := tmp_path / "Fälle")
    user.press("addButton")
    placed = {"Spitze": (-20, -30, 0), "<b>山</b>": (-40, -60, 0), "fehlt": None, "Ende": (-50, -90, 0)}
    saved = folder / "phantom002.mrk.json"
    assert user.status == "Saved phantom002.mrk.json. Cases in the training set: 1."
    before = saved.read_bytes()

    user.drag((-20, -30, 0), (-25, -45, 0))
    user.press("addButton", False)
    assert saved.read_bytes() == before and "already has a case" in user.dialogs.questions[0]
    user.press("addButton", True)
    nodes.assert_same(nodes.positions(nodes.load_points(saved)), placed | {"Spitze": (-25, -45, 0)}, tolerance=1)


def test_training_warns_shows_progress_and_can_be_cancelled(user, slice_set, tmp_path):
    folder = shutil.copytree(slice_set, tmp_path / "set")
    (folder / "phantom008.mrk.json").unlink()
    user.enter("folderPath", folder)
    user.press("trainButton", False)
    assert "phantom008: left out" in user.dialogs.questions[0] and not list(folder.glob("*.lcrf"))

    open_advanced(user)
    user.enter("effortBox", 4)
    user.press("trainButton", True, wait=False)
    run_until(lambda: "left" in user["progressLabel"].text() and user["progressBar"].value() > 0)
    assert not user["trainButton"].isEnabled()
    slicer.mrmlScene.Clear(0)  # which training does not need
    user.press("cancelButton")
    assert user.status == "Cancelled." and user["trainButton"].isEnabled() and not list(folder.glob("*.lcrf"))


def test_the_loop_with_two_channels(user, slice_set, tmp_path):
    def open_case(number):
        first, second = (nodes.load(slice_set / f"phantom00{number}.nrrd") for _ in range(2))
        slicer.util.updateVolumeFromArray(second, 255 - slicer.util.arrayFromVolume(first))
        user.choose("volumeSelector", first)
        assert not user["addButton"].isEnabled()
        user.panel.inputs.selectors[1].widget.setCurrentNode(second)

    open_advanced(user)
    user.enter("channelsBox", 2)
    user.enter("effortBox", 0.1)
    user.enter("folderPath", folder := tmp_path / "dual")
    for number in range(1, 6):
        open_case(number)
        user.choose("pointsSelector", nodes.load_points(slice_set / f"phantom00{number}.mrk.json"))
        user.press("addButton")
    user.train()
    assert "Trained dual-1.lcrf" in user.status and "Expected from 5 cases" in user.status

    slicer.mrmlScene.Clear(0)
    open_case(6)
    user.press("localizeButton")
    user.press("addButton")
    dataset = lcrf.read_dataset(folder)
    shows(user, lcrf.load_model(folder / "dual-1.lcrf").predict(dataset.cases[5].images))
    user.train()
    assert user.settings["Model"] == str(folder / "dual-2.lcrf")
    assert "6 cases" in user["modelLabel"].text()
