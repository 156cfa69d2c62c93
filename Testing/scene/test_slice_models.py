"""A model and a segmenter of sagittal slices on a volume, here the ready ones on their example."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.ready import READY_MODELS
from Testing.scene.rig import nodes


@pytest.fixture
def image(tmp_path):
    """The example, tilted, and stored with its slices across J."""
    image = sitk.DICOMOrient(sitk.ReadImage(READY_MODELS["lumbar-mr"].example), "SLP")
    tilt = Rotation.from_euler("yz", (6, 9), degrees=True).as_matrix()
    image.SetDirection((tilt @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
    sitk.WriteImage(image, path := tmp_path / "tilted.nrrd")
    return path


def normal_of(view):
    return slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2]


def across(volume):
    volume.GetJToRASDirection(direction := [0.0] * 3)
    return np.array(direction)


def shows(user, result):
    nodes.assert_same(nodes.positions(user.points), nodes.mapped(nodes.ras, result.positions))


def test_localizing_correcting_measuring_and_reopening(open_panel, image, tmp_path):
    user, result = open_panel(), lcrf.load_model("lumbar-mr").predict(image)
    volume = nodes.load(image)
    user.press("bothButton")
    shows(user, result)
    assert abs(normal_of(user.view.node) @ across(volume)) > 0.9999

    user.select_row("L3-L4")
    plain = user.view.picture()
    user.press("heatmapBox")
    middle = slice(user.view.SIZE // 2 - 5, user.view.SIZE // 2 + 5)
    changed = np.any(user.view.picture() != plain, axis=2)
    assert changed[middle, middle].any() and changed.mean() < 0.2
    user.press("heatmapBox")

    user.view.node.SetOrientation("Axial")  # where a point can be dragged out of the model's plane
    start = nodes.positions(user.points)["L3-L4"]
    user.view.node.JumpSliceByCentering(*start)
    user.drag(start, end := start + np.array([4, 3, 0]))
    dropped = nodes.positions(user.points)["L3-L4"]
    assert user.rows["L3-L4"] == "Pinned" and np.linalg.norm(dropped - end) < 1.5
    shows(user, pinned := result.resolve({"L3-L4": tuple(nodes.ras(dropped))}))

    nodes.reopen_scene(tmp_path)
    user.select_row("L1-L2")
    user.press("absentButton")
    shows(user, pinned := pinned.resolve({"L1-L2": None}))
    (volume,) = user.volumes
    found = nodes.segments(user["segmentsSelector"].currentNode(), volume)
    expected = nodes.on_grid(lcrf.load_segmenter("lumbar-mr").segment(image, pinned.positions), volume)
    assert set(found) == set(expected) and np.array_equal(found["L3-L4"], expected["L3-L4"])
    assert found["L3-L4"].any(axis=(0, 2)).sum() > 1
    user.press("measureButton")
    assert f"L3-L4: {found['L3-L4'].sum() * np.prod(volume.GetSpacing()):.5g} mm³, mean height" in user.status


def test_only_the_nearest_view_turns_and_it_follows_a_transform(open_panel, image, request):
    user, volume = open_panel(), nodes.load(image)
    move = nodes.put_under_transform(volume)
    wanted = move(across(volume)) - move(np.zeros(3))
    other = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceNode")
    request.addfinalizer(lambda: slicer.mrmlScene.RemoveNode(other))
    user.view.node.SetOrientation("Sagittal")
    other.SetOrientation("Coronal")
    before = normal_of(other)
    user.press("localizeButton")
    assert abs(normal_of(user.view.node) @ wanted) > 0.9999 and np.array_equal(normal_of(other), before)


def test_a_reviewed_case_is_shown_in_the_models_plane(open_panel, image, tmp_path):
    user = open_panel()
    user.expand("batch")
    user.enter("imagesPath", image.parent)
    user.enter("resultsPath", tmp_path / "out")
    user.press("localizeAllButton")
    user.press("nextButton")
    assert user["alternativeButton"].isVisible() and abs(normal_of(user.view.node) @ across(user.volumes[0])) > 0.9999
