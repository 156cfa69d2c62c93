"""The ready model: a new user's first press, the example, and what the preselection must leave alone."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.ready import READY_MODELS
from Testing.scene.rig import nodes

READY = READY_MODELS["lumbar-mr"]


@pytest.fixture(scope="module")
def expected():
    return lcrf.load_model("lumbar-mr").predict(READY.example)


def shows(points, result):
    nodes.assert_same(nodes.positions(points), nodes.mapped(nodes.ras, result.positions))


def segments(user):
    return nodes.segments(user["segmentsSelector"].currentNode(), user.volumes[0])


def placed(result):
    return [name for name, position in result.positions.items() if position]


def view_axes(user):
    return slicer.util.arrayFromVTKMatrix(user.view.node.GetSliceToRAS())[:3, :3].T


def test_one_press_is_the_whole_job(open_panel, expected):
    user = open_panel()
    volume = nodes.load(READY.example)
    user.press("bothButton")
    shows(user.points, expected)
    masks = lcrf.load_segmenter("lumbar-mr").segment(READY.example, expected.positions)
    nodes.assert_same_segments(segments(user), nodes.on_grid(masks, volume))
    assert abs(view_axes(user)[2, 0]) > 0.9 and not user["creditLabel"].isVisible()
    user.press("modelCardButton")
    assert "SPIDER" in user["cardText"].toPlainText()


def test_the_example_shows_at_once_and_ends_with_its_discs_segmented(user, expected, slice_model, tasks, tmp_path):
    user.open("modelList", slice_model)
    camera = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLCameraNode")
    user.press("exampleButton", wait=False)
    (volume,) = user.volumes
    assert user.points is None and "SPIDER" in user.reach("creditLabel").text()
    loaded = nodes.load(READY.example)
    assert np.array_equal(*map(slicer.util.arrayFromVolume, (volume, loaded)))
    assert abs(view_axes(user)[2, 0]) > 0.9 and volume.GetStorageNode() is None
    slicer.mrmlScene.RemoveNode(loaded)

    user.wait()
    shows(user.points, expected)
    assert list(segments(user)) == placed(expected) and user["segmentsSelector"].isVisible()
    assert np.linalg.norm(nodes.positions(user.points)["L2-L3"] - camera.GetFocalPoint()) < 40
    assert not {"model", "segmenter"} & set(tasks), "it trains nothing"
    nodes.reopen_scene(tmp_path)
    assert "CC BY 4.0" in user.reach("creditLabel").text()


def test_declining_torch_leaves_the_points(without_torch, open_panel, expected):
    user = open_panel()
    nodes.load(READY.example)
    user.press("segmenterCardButton")
    assert "SPIDER" in user["cardText"].toPlainText()
    user.press("bothButton", False)
    shows(user.points, expected)
    assert "PyTorch" in user.dialogs.questions[0] and user.status.startswith("Found") and without_torch == []
    user.press("bothButton", True)
    assert without_torch == ["cpu"] and list(segments(user)) == placed(expected)


@pytest.mark.parametrize("files", [("lumbar-mr", "lumbar-mr"), (READY.model, READY.segmenter)], ids=["name", "path"])
def test_a_scene_can_be_corrected_when_the_extension_has_moved(
    logic, segmenting, expected, monkeypatch, tmp_path, files
):
    segmenting.localizeAndSegment(logic.example()[0], *files)
    nodes.reopen_scene(tmp_path)
    points, segmentation = map(slicer.util.getNode, ("*landmarks", "*segments"))
    stored = points.GetAttribute("LandmarkCRF.Localization") + segmentation.GetAttribute("LandmarkCRF.Segmentation")
    assert ".lcrf" not in stored
    folder = shutil.copytree(READY.model.parent, tmp_path / "elsewhere")
    moved = replace(READY, model=folder / READY.model.name, segmenter=folder / READY.segmenter.name)
    monkeypatch.setitem(READY_MODELS, "lumbar-mr", moved)

    logic.resolve(points, {"L3-L4": None})

    shows(points, expected.resolve({"L3-L4": None}))
    assert "L3-L4" in segmenting.update(segmentation) and "L3-L4" not in segmenting.measure(segmentation)
    assert logic.describeModel("lumbar-mr").path == str(moved.model)


def test_the_self_test_passes_and_the_example_is_a_job_too(logic, segmenting):
    import LandmarkCRF

    LandmarkCRF.LandmarkCRFTest().test_example()
    assert slicer.util.getNode("*segments").GetSegmentation().GetNumberOfSegments() >= 4
    volume, model = logic.startExample().wait()
    assert (model, segmenting.startExample().wait()) == (str(READY.model), str(READY.segmenter)) and volume.GetScene()


def test_without_a_model_a_batch_is_segmented_at_its_own_landmarks(open_panel, tmp_path):
    user = open_panel()
    user.pick("modelList", "None")
    user.expand("batch")
    user.enter("imagesPath", READY.example)
    user.enter("resultsPath", tmp_path)
    user.press("segmentAllButton")
    assert "landmarks" in user.dialogs.errors.pop() and not list(tmp_path.glob("*.seg.nrrd"))


def test_batches_take_its_name(studies, expected, tmp_path):
    assert studies.predictBatch("lumbar-mr", READY.example, tmp_path / "points").failures == []
    studies.segmentBatch("lumbar-mr", READY.example, tmp_path / "masks")
    (item,) = studies.review(tmp_path / "masks")
    case = studies.openCase(item, "lumbar-mr", "lumbar-mr")
    shows(case.points, expected)


def test_it_is_not_run_on_the_cases_of_another_models_batch(open_panel, tasks, tmp_path):
    old = READY.model.parents[4] / "Testing" / "compatibility" / "v1"
    lcrf.predict_batch(old / "models" / "volume.lcrf", old / "images" / "volume-whole.nrrd", tmp_path / "out")
    user = open_panel()
    user.expand("batch")
    user.enter("resultsPath", tmp_path / "out")
    user.press("nextButton")
    assert len(user.rows) < 7 and "read_case" in tasks and "predict" not in tasks


def test_it_leaves_the_channels_of_a_training_set_alone(open_panel):
    user = open_panel()
    user.expand("advanced")
    user.enter("channelsBox", 2)
    user = open_panel()
    assert user.panel.context.files.model.info and len(user.volumes) == 2
    user.pick("modelList", READY.title)
    assert len(user.volumes) == 1


def test_annotating_another_anatomy_sets_it_and_its_segments_aside(open_panel, tmp_path):
    user = open_panel()
    user.press("exampleButton")
    user.enter("namesEdit", "L5-S1")
    user.press("startButton")
    assert user.settings["Segmenter"] == "lumbar-mr" and user["segmentsSelector"].currentNode()

    user.enter("namesEdit", "conus")
    user.press("startButton")
    assert (user.settings["Model"], user.settings["Segmenter"]) == ("", "")
    user.click(nodes.ras(sitk.ReadImage(READY.example).TransformContinuousIndexToPhysicalPoint([0.2] * 3)))
    user.enter("folderPath", tmp_path)
    user.press("addButton")
    assert not list(tmp_path.glob("*.seg.nrrd")) and list(lcrf.read_dataset(tmp_path).names) == ["conus"]


def test_a_trained_model_takes_its_place_and_not_its_segmenter(open_panel, slice_set, tmp_path):
    user = open_panel()
    user.expand("advanced")
    user.enter("folderPath", shutil.copytree(slice_set, tmp_path / "set"))
    user.enter("effortBox", 0.05)
    user.train()
    assert (user["modelList"].currentText(), user["segmenterList"].currentText()) == ("set-1.lcrf", "None")
