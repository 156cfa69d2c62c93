"""Training and segmenting, on phantoms that the network has not seen."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.check import check_dataset
from LandmarkCRFLib.data.masks import Masks
from LandmarkCRFLib.data.phantoms import segmented_phantom, write_phantom_dataset
from LandmarkCRFLib.evaluation.overlap import overlap
from LandmarkCRFLib.geometry.masks import Mask, label_layers


@pytest.fixture(scope="module")
def phantom():
    return segmented_phantom(77, landmarks=4, crop=False)


def dices(found, true):
    return [overlap(found.get(name), true[name], true.geometry).dice for name in true]


def same(one, other):
    return one.corner == other.corner and np.array_equal(one.voxels, other.voxels)


def test_it_learns_in_2d(files, segmenter):
    assert lcrf.evaluate_segmenter(segmenter, lcrf.read_dataset(files / "new")).mean().dice > 0.9


def test_an_ensemble_learns_in_3d_from_masks_alone(tmp_path, quick):
    write_phantom_dataset(tmp_path, 4, 3, masks=True, landmarks=3, spacing=(4, 3, 2))
    for file in tmp_path.glob("*.mrk.json"):
        file.unlink()
    trained = lcrf.train_segmenter(lcrf.read_dataset(tmp_path), settings=quick | {"members": 2, "batch": 2})
    trained.save(tmp_path / "a.lcrf")
    image, positions, true = segmented_phantom(5, 3, landmarks=3, spacing=2.5, crop=False)
    image = sitk.DICOMOrient(image, "PIR")
    found = lcrf.load_segmenter(tmp_path / "a.lcrf").segment(image, positions)
    assert all(same(mask, found[name]) for name, mask in trained.segment(image, positions).items())
    for name in true:
        assert found.image(name).GetDirection() == image.GetDirection()
        measures = sitk.LabelOverlapMeasuresImageFilter()
        measures.Execute(sitk.DICOMOrient(found.image(name), "LPS"), true.image(name))
        assert measures.GetDiceCoefficient() > 0.8


def test_it_follows_the_image_and_not_only_the_landmark(segmenter, phantom):
    image, positions, true = phantom
    missed = {name: (x + 2.5, y - 2) for name, (x, y) in positions.items()}
    assert min(dices(segmenter.segment(image, missed), true)) > 0.85


@pytest.mark.parametrize("options", [{"rotation": 180}, {"spacing": (0.5, 0.9)}])
def test_any_pose_spacing_and_brightness(segmenter, options):
    image, positions, true = segmented_phantom(3, landmarks=4, **options)
    assert min(dices(segmenter.segment(sitk.Cast(image, sitk.sitkFloat32) * 37 - 900, positions), true)) > 0.85


def test_absent_landmarks_get_no_segment_and_a_patch_may_reach_outside(segmenter, phantom):
    image, positions, true = phantom
    row = image.TransformPhysicalPointToIndex(positions["L2-L3"])[1]
    found = segmenter.segment(image[:, row:], positions | {"L4-L5": None, "sacrum": (0, 0)})
    assert list(found) == ["L5-S1", "L3-L4", "L2-L3"]
    assert 0.35 < found["L2-L3"].count / true["L2-L3"].count < 0.8


def test_two_landmarks_on_one_disc_share_no_voxel(segmenter, phantom):
    image, positions, true = phantom
    x, y = positions["L5-S1"]
    found = segmenter.segment(image, {"L5-S1": (x - 1, y), "L4-L5": (x + 1, y)})
    assert len(label_layers(found, found.geometry.size)[0]) == 1
    assert sum(mask.count for mask in found.values()) == pytest.approx(true["L5-S1"].count, rel=0.3)


def test_segmenting_some_again_leaves_the_others_alone(segmenter, phantom):
    image, positions, _ = phantom
    first = segmenter.segment(image, positions)
    assert list(segmenter.segment(image, positions, only=["l4-l5"])) == ["L4-L5"]
    stolen = Mask(first["L4-L5"].corner, first["L4-L5"].voxels[:6])
    edited = Masks(first.geometry, {**first, "L5-S1": stolen, "drawn": Mask((0, 0), np.ones((2, 2), bool))})
    again = segmenter.segment(image, positions | {"L2-L3": None}, only=["L4-L5", "L2-L3"], keep=edited)
    assert list(again) == ["L5-S1", "L4-L5", "L3-L4", "drawn"]
    assert again["L5-S1"] is stolen and again["L3-L4"] is first["L3-L4"]
    assert again["L4-L5"].count == first["L4-L5"].count - stolen.count


def test_wrong_input_is_refused(segmenter, phantom):
    image, positions, true = phantom
    calls = {
        "the image is 3D, and the segmenter is 2D": (segmented_phantom(1, 3)[0], positions, None),
        r"needs 1 channel\(s\) \(image\), and the image has 2": ([image, image], positions, None),
        "and none of F-1": (image, {"F-1": (0, 0)}, None),
        "impossible position": (image, {"L5-S1": (np.nan, 0)}, None),
        "'L5-S1' lies outside the image": (image, {"L5-S1": (5000, 0)}, None),
        "grid of another image": (image[1:], positions, true),
    }
    for cause, (source, points, keep) in calls.items():
        with pytest.raises(lcrf.InputError, match=cause):
            segmenter.segment(source, points, keep=keep)


def test_an_interrupted_run_ends_where_an_unbroken_one_does(files, quick, tmp_path):
    dataset, settings = lcrf.read_dataset(files / "new"), quick | {"steps": 6}

    def interrupt(stage, done):
        if done > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lcrf.train_segmenter(dataset, settings=settings, progress=interrupt, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").exists()
    resumed = lcrf.train_segmenter(dataset, settings=settings, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").exists()
    resumed.save(tmp_path / "a.lcrf")
    lcrf.train_segmenter(dataset, settings=settings).save(tmp_path / "b.lcrf")
    assert (tmp_path / "a.lcrf").read_bytes() == (tmp_path / "b.lcrf").read_bytes()
    assert not (tmp_path / "state").exists()


def test_the_data_checks_warnings_come_before_the_plan(files, tmp_path):
    shutil.copytree(files / "new", tmp_path, dirs_exist_ok=True)
    for file in (files / "new").glob("phantom001.*"):
        shutil.copy(file, tmp_path / file.name.replace("phantom001", "twin"))
    dataset, shown = lcrf.read_dataset(tmp_path), []
    trained = lcrf.train_segmenter(dataset, settings={"steps": 1}, on_warning=shown.append, on_plan=shown.append)
    assert shown == [*map(str, check_dataset(dataset)), trained.plan]
    assert any("twin" in warning for warning in shown[:-1])


def test_effort_scales_the_budget_which_stays_below_five_minutes(files):
    def seconds(settings):
        def stop(plan):
            raise StopIteration(plan.seconds)

        with pytest.raises(StopIteration) as stopped:
            lcrf.train_segmenter(lcrf.read_dataset(files / "new"), settings=settings, on_plan=stop)
        return stopped.value.value

    assert 2 * seconds({"effort": 0.5}) == seconds(None) < 300
