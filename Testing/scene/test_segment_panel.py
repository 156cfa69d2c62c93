"""Segmenting through the panel and a real slice view."""

import shutil

import numpy as np
import pytest
import slicer

import LandmarkCRFLib as lcrf
from Testing.scene.rig import nodes


@pytest.fixture
def image(slice_set):
    return slice_set / "phantom002.nrrd"


@pytest.fixture
def segmented(user, slice_model, slice_segmenter, image):
    nodes.load(image)
    user.expand("segment")
    user.open("modelList", slice_model)
    user.open("segmenterList", slice_segmenter)
    user.press("bothButton")
    return user


def shown(user):
    return nodes.segments(user["segmentsSelector"].currentNode(), user["volumeSelector"].currentNode())


def from_library(user, segmenter, image):
    positions = nodes.mapped(lambda ras: tuple(-ras[:2]), nodes.positions(user.points))
    return nodes.on_grid(lcrf.load_segmenter(segmenter).segment(image, positions), user["volumeSelector"].currentNode())


def test_one_button_then_the_segments_follow_a_drag(segmented, slice_segmenter, image):
    user, before = segmented, shown(segmented)
    nodes.assert_same_segments(before, from_library(user, slice_segmenter, image))
    segmentation, found = user["segmentsSelector"].currentNode(), nodes.positions(user.points)
    drawn = user.view.picture()
    segmentation.SetDisplayVisibility(False)
    x, y = user.view.pixel(found["L4-L5"] + (8, 0, 0))
    assert np.any(drawn[y, x] != user.view.picture()[y, x])

    user.drag(found["L4-L5"], found["L3-L4"])

    after, expected = shown(user), from_library(user, slice_segmenter, image)
    assert set(after) == set(expected) and np.array_equal(after["L4-L5"], expected["L4-L5"])
    assert (after["L4-L5"] & before["L3-L4"]).sum() > 0.8 * before["L3-L4"].sum()
    user.press("measureButton")
    assert f"L4-L5: {after['L4-L5'].sum() * 1.5**2:.5g} mm², mean height" in user.status


def test_an_edited_segment_is_replaced_only_when_asked(segmented):
    user, volume = segmented, segmented["volumeSelector"].currentNode()
    user.press("editorButton")
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    assert user.dialogs.opened == ["SegmentEditor"] and editor.GetSourceVolumeNode() is volume
    painted = nodes.paint(editor.GetSegmentationNode(), "L4-L5", volume)
    assert not user["replaceButton"].isVisible()

    user.select_row("L4-L5")
    user.press("absentButton")
    assert np.array_equal(shown(user)["L4-L5"], painted) and user["keptLabel"].text().endswith(": L4-L5")
    user.press("undoButton")
    assert not user["replaceButton"].isVisible()
    user.press("absentButton")
    user.press("replaceButton", False)
    assert np.array_equal(shown(user)["L4-L5"], painted)
    user.press("replaceButton", True)
    assert "L4-L5" not in shown(user) and not user["replaceButton"].isVisible()


def test_each_volume_has_its_own_segments(segmented, slice_set, tmp_path):
    user, first = segmented, segmented["segmentsSelector"].currentNode()
    second = nodes.load(slice_set / "phantom003.nrrd")
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode").SetReferenceImageGeometryParameterFromVolumeNode(
        second
    )
    user.choose("volumeSelector", second)
    assert user["segmentsSelector"].currentNode() is None and not first.GetDisplayVisibility()
    user.press("bothButton")
    user.choose("segmentsSelector", first)
    assert user["volumeSelector"].currentNode().GetName() == "phantom002" and first.GetDisplayVisibility()

    nodes.reopen_scene(tmp_path)
    user.wait()
    user.select_row("L4-L5")
    user.press("absentButton")
    assert "L4-L5" not in shown(user) and "L5-S1" in shown(user)


def test_drawing_a_case_and_training_a_segmenter(user, slice_segmenter, slice_set, tmp_path):
    user.expand("segment", "advanced")
    user.enter("folderPath", slice_set)
    user.press("trainSegmenterButton")
    assert "slices: has no masks" in user.dialogs.errors.pop()

    user.enter("folderPath", folder := shutil.copytree(slice_segmenter.parent / "masked", tmp_path / "set"))
    volume = nodes.load(slice_set / "phantom005.nrrd")
    user.choose("pointsSelector", nodes.load_points(slice_set / "phantom005.mrk.json"))
    user.press("editorButton")
    assert list(shown(user)) == list(user.rows)
    painted = nodes.paint(user["segmentsSelector"].currentNode(), "L5-S1", volume)
    user.press("addButton")
    assert "and the segments" in user.status
    nodes.assert_same_segments(nodes.read_segments(folder / "phantom005.seg.nrrd", volume), {"L5-S1": painted})

    (folder / "phantom005.seg.nrrd").unlink()
    user["effortBox"].setMinimum(0.01)
    user.enter("effortBox", 0.01)
    user.press("trainSegmenterButton", True)
    assert "phantom005: has no masks" in user.dialogs.questions[0]
    assert user.settings["Segmenter"] == str(folder / "set-segmenter-1.lcrf")
    assert "Structures: 7" in user.status and user["segmentButton"].isEnabled()


def test_segmenting_a_slice_again_logs_no_error(segmented, capfd):
    before = shown(segmented)
    capfd.readouterr()
    segmented.press("segmentButton")
    assert capfd.readouterr().err == ""
    nodes.assert_same_segments(shown(segmented), before)
    held = segmented["segmentsSelector"].currentNode().GetSegmentation()
    assert held.GetNumberOfLayers() == 1
    for key in held.GetSegmentIDs():
        assert held.GetSegment(key).GetRepresentation("Closed surface").GetNumberOfCells()
