"""Batches, their review and cross-validation, through the logic and the panel."""

import filecmp
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.scene.localization import recordOf
from LandmarkCRFLib.scene.segmented import isSegmented
from Testing.scene.rig import nodes
from Testing.scene.rig.application import run_until


@pytest.fixture
def images(slice_set, tmp_path):
    (folder := tmp_path / "Bilder").mkdir()
    for number in range(1, 5):
        shutil.copy(slice_set / f"phantom00{number}.nrrd", folder)
    return folder


def volume_names():
    return [volume.GetName() for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")]


def saved_positions(path):
    points = nodes.load_points(path)
    positions = nodes.positions(points)
    slicer.mrmlScene.RemoveNode(points)
    return positions


def test_a_cancelled_batch_goes_on_to_the_commands_table(studies, slice_model, images, tmp_path):
    for number in range(80):
        shutil.copy(images / "phantom001.nrrd", images / f"copy{number}.nrrd")
    job = studies.startPredictBatch(slice_model, images, output := tmp_path / "out")
    while not job.progress:
        studies.worker._advance(0.01)
    job.cancel()
    assert not (output / "landmarks.csv").exists()

    batch = studies.predictBatch(slice_model, [images], output)

    assert len(batch.finished) == 84 and 0 < batch.resumed < 84 and batch.failures == []
    assert main(["predict", str(slice_model), str(images), "-o", str(tmp_path / "command")]) == 0
    assert (output / "landmarks.csv").read_text() == (tmp_path / "command" / "landmarks.csv").read_text()


def test_stepping_through_a_batch(user, slice_model, images, tmp_path):
    (images / "torn.nrrd").write_text("NRRD")
    model = lcrf.load_model(slice_model)
    confidences = {path.stem: model.predict(path).confidence for path in sorted(images.glob("phantom*"))}
    order = sorted(confidences, key=lambda case: min(confidences[case].values()))
    user.expand("batch")
    user.open("modelList", slice_model)
    user.enter("imagesPath", images)
    user.enter("resultsPath", output := tmp_path / "out")
    assert not user["nextButton"].isEnabled()
    user.press("localizeAllButton")
    assert "Cases done: 4" in user.status and "Failed: 1" in user.status and "torn.nrrd" in user.status

    user.press("nextButton")
    assert user["reviewLabel"].text().startswith("Case 1 of 5: torn. It failed")
    for place, case in enumerate(order):
        user.press("nextButton")
        assert user["volumeSelector"].currentNode().GetName() == user["caseEdit"].text() == case
        nodes.assert_same(nodes.positions(user.points), saved_positions(output / f"{case}.mrk.json"))
        assert user.selected == min(confidences[case], key=confidences[case].get)
        assert volume_names() == ([case] if place < 2 else [order[1], case])
        if place == 1:
            user.select_row("L5-S1")
            user.press("absentButton")
    assert not user["nextButton"].isEnabled() and order[1] in user.status

    user.press("previousButton")
    user.press("previousButton")
    assert volume_names() == [order[1]] and user.rows["L5-S1"] == "Marked absent"


def test_a_review_shows_the_saved_result_whatever_the_model(studies, picture_set, picture_model, slice_model, tmp_path):
    studies.predictBatch(picture_model, picture_set / "p1.tif", tmp_path / "out")
    (item,) = studies.review(tmp_path / "out")
    for model in (picture_model, slice_model, None):
        case = studies.openCase(item, model)
        nodes.assert_same(nodes.positions(case.points), saved_positions(item.result))
        assert bool(recordOf(case.points)) == (model == picture_model)
        assert np.allclose(case.volumes[0].GetSpacing()[:2], nodes.load(item.images[0]).GetSpacing()[:2])
        assert studies.closeCase(case) and not slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")


def test_reviewing_the_segments_of_a_left_handed_volume(studies, volume_model, volume_segmenter, phantom, tmp_path):
    sitk.WriteImage(sitk.ReadImage(phantom)[:, :, ::-1], phantom)
    studies.segmentBatch(volume_segmenter, phantom, tmp_path / "out", model=volume_model)
    (item,) = studies.review(tmp_path / "out")
    for files in ((), (volume_model, volume_segmenter)):
        volumes, points, segmentation = case = studies.openCase(item, *files)
        assert np.array_equal(*map(slicer.util.arrayFromVolume, (volumes[0], nodes.load(phantom))))
        nodes.assert_same_segments(
            nodes.segments(segmentation, volumes[0]), nodes.read_segments(item.result, volumes[0])
        )
        assert isSegmented(segmentation) == bool(points) == bool(files)
        if files:
            nodes.paint(segmentation, "L5-S1", volumes[0])
        assert studies.closeCase(case) != bool(files)


def test_segmenting_a_folder_at_its_own_landmarks(user, slice_segmenter, tmp_path):
    user.expand("segment", "batch")
    user.open("segmenterList", slice_segmenter)
    user.enter("imagesPath", folder := slice_segmenter.parent / "masked")
    user.enter("resultsPath", folder)
    user.press("segmentAllButton")
    assert "choose another output folder" in user.dialogs.errors.pop()
    user.enter("resultsPath", tmp_path)
    user.press("segmentAllButton")
    assert len(list(tmp_path.glob("*.seg.nrrd"))) == 4 and "Cases done: 4" in user.status


def test_cross_validation_ends_in_a_report(user, slice_set, tmp_path):
    user.expand("advanced")
    user.enter("folderPath", folder := shutil.copytree(slice_set, tmp_path / "set"))
    user.enter("foldsBox", 2)
    user.enter("effortBox", 0.05)
    user.press("crossButton", True, wait=False)
    run_until(lambda: user["progressLabel"].text().startswith("Cross-validating"))
    user.wait()
    user.dialogs.answers.clear()

    user.press("reportButton")
    assert user.dialogs.opened == [str(folder / "crossval-1" / "report.html")]
    success = json.loads((folder / "crossval-1" / "metrics.json").read_text())["overall"]["success"]
    assert f"{success:.1f} %" in user.status and "<svg" in (folder / "crossval-1" / "report.html").read_text()
    assert len({line.split(",")[-1] for line in (folder / "crossval-1" / "folds.csv").read_text().split()[1:]}) == 2
    assert len(lcrf.read_dataset(folder)) == 8


def test_adding_a_reviewed_case_to_its_own_folder_keeps_the_image(
    studies, trainer, picture_set, picture_model, tmp_path
):
    (folder := tmp_path / "mine").mkdir()
    image = shutil.copy(picture_set / "p1.tif", folder)
    studies.predictBatch(picture_model, folder, tmp_path / "out")
    (item,) = studies.review(tmp_path / "out")
    case = studies.openCase(item, picture_model)

    saved = trainer.addCase(case.volumes, case.points, folder)

    assert sorted(path.name for path in folder.iterdir()) == ["p1.mrk.json", "p1.tif"]
    assert filecmp.cmp(image, picture_set / "p1.tif", shallow=False)
    nodes.assert_same(saved_positions(saved), saved_positions(item.result))
    slicer.util.updateVolumeFromArray(case.volumes[0], slicer.util.arrayFromVolume(case.volumes[0]) // 2)
    assert trainer.addCase(case.volumes, case.points, folder, "darker").name == "darker.mrk.json"


def test_cross_validating_a_segmenter_from_masks_alone(studies, tmp_path):
    folder = write_phantom_dataset(tmp_path / "set", 8, masks=True, landmarks=4)
    for markups in folder.glob("*.mrk.json"):
        markups.unlink()
    quick = {"settings": {"effort": 0.05}, "segmenterSettings": {"steps": 40, "widths": [8, 8]}}
    studies.crossValidate(folder, tmp_path / "out", folds=2, segmenter=True, **quick)
    means = json.loads((tmp_path / "out" / "overlap_metrics.json").read_text())["means"]
    dice = {mean["landmarks"]: mean["figures"]["dice"] for mean in means if mean["segment"] is None}
    assert dice.keys() == {"annotated", "predicted"} and min(dice.values()) > 0.8
