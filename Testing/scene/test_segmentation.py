"""The segmentation logic on Slicer's own nodes, against the library's masks for the same files."""

import shutil

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.scene.jobs import Cancelled
from LandmarkCRFLib.scene.training_set import CaseExists
from Testing.scene.rig import nodes
from Testing.scene.rig.application import run_until

TRUTH = spine_phantom(100, 3, crop=False)[1]


def placed(trainer, volume, positions):
    points = trainer.createPoints(volume, list(positions))
    for name, lps in positions.items():
        move(points, name, lps)
    return points


def move(points, name, lps):
    row = points.GetControlPointIndexByLabel(name)
    points.SetNthControlPointPosition(row, *nodes.ras(lps)) if lps else points.SetNthControlPointPositionMissing(row)


@pytest.fixture
def volume(scene, phantom):
    return nodes.load(phantom)


@pytest.fixture
def points(trainer, volume):
    return placed(trainer, volume, TRUTH)


@pytest.fixture
def segmentation(segmenting, volume, points, volume_segmenter):
    return segmenting.segment(volume, points, volume_segmenter)


@pytest.fixture
def library(volume_segmenter, phantom, volume):
    segmenter = lcrf.load_segmenter(volume_segmenter)
    return lambda positions: nodes.on_grid(segmenter.segment(phantom, positions), volume)


@pytest.mark.parametrize("left_handed", [False, True])
def test_an_oblique_volume_under_a_transform(segmenting, volume_model, volume_segmenter, phantom, left_handed):
    image = sitk.ReadImage(phantom)
    image.SetDirection(Rotation.from_rotvec([0.1, 0.05, -0.08]).as_matrix().ravel())
    sitk.WriteImage(image[:, :, ::-1] if left_handed else image, phantom)
    volume = nodes.load(phantom)
    nodes.put_under_transform(volume)

    points, segmentation = segmenting.localizeAndSegment(volume, volume_model, volume_segmenter)

    positions = lcrf.load_model(volume_model).predict(phantom).positions
    masks = lcrf.load_segmenter(volume_segmenter).segment(phantom, positions)
    nodes.assert_same_segments(nodes.segments(segmentation, volume), nodes.on_grid(masks, volume))
    held = segmentation.GetSegmentation()
    assert len({held.GetSegment(key).GetColor() for key in held.GetSegmentIDs()}) == len(masks)
    for key in held.GetSegmentIDs():  # the surface that the 3D view shows
        assert held.GetSegment(key).GetRepresentation("Closed surface").GetNumberOfCells()
        centre, name = segmentation.GetSegmentCenterRAS(key), held.GetSegment(key).GetName()
        assert np.linalg.norm(nodes.positions(points)[name] - centre) < 10


@pytest.mark.parametrize("kind", ["sagittal", "picture"])
def test_single_slices(segmenting, trainer, slice_segmenter, tmp_path, kind):
    image, truth = spine_phantom(100)
    indices = nodes.mapped(image.TransformPhysicalPointToContinuousIndex, truth)
    pixels = sitk.GetArrayFromImage(image)
    if kind == "picture":
        PIL.Image.fromarray(pixels).save(path := tmp_path / "new.tif", dpi=(254, 254))
        lps, positions, spacing = nodes.mapped(lambda xy: tuple(np.multiply(xy, 0.1)), indices), indices, 1.5
    else:
        upright = sitk.GetImageFromArray(pixels[::-1, :, None])
        upright.SetSpacing((4, 1.5, 1.5))
        sitk.WriteImage(upright, path := tmp_path / "new.nrrd")
        lps = positions = nodes.mapped(lambda xy: (0, 1.5 * xy[0], 1.5 * (len(pixels) - 1 - xy[1])), indices)
        spacing = None
    volume = nodes.load(path)
    points = placed(trainer, volume, lps)

    segmentation = segmenting.segment(volume, points, slice_segmenter, spacingMm=spacing)

    segmenter = lcrf.load_segmenter(slice_segmenter)
    masks = segmenter.segment(path, positions, spacing_mm=spacing)
    nodes.assert_same_segments(nodes.segments(segmentation, volume), nodes.on_grid(masks, volume))
    sizes = segmenting.measure(segmentation)
    for name, size in segmenter.measure(masks, positions).items():
        assert sizes[name] == (pytest.approx(size.volume), pytest.approx(size.mean_height), "mm")

    trainer.addCase(volume, points, tmp_path / "set", segmentation=segmentation)
    dataset = lcrf.read_dataset(tmp_path / "set")
    saved = dataset.masks(dataset.cases[0], dataset.geometry(dataset.cases[0]))
    assert {name: mask.indices().tolist() for name, mask in saved.items()} == {
        name: mask.indices().tolist() for name, mask in masks.items()
    }


def test_only_what_has_moved_is_segmented_again(segmenting, segmentation, volume, points, library, tasks):
    before = nodes.segments(segmentation, volume)
    assert segmenting.update(segmentation) == [] and tasks == []

    corrections = {"L4-L5": tuple(np.add(TRUTH["L4-L5"], (0, 5, 2))), "L1-L2": None}
    for name, lps in corrections.items():
        move(points, name, lps)

    assert segmenting.update(segmentation) == ["L4-L5", "L1-L2"] and tasks == ["is_loaded", "segment"]
    del before["L1-L2"]
    expected = before | {"L4-L5": library(TRUTH | corrections)["L4-L5"]}
    assert not np.array_equal(expected["L4-L5"], before["L4-L5"])
    nodes.assert_same_segments(nodes.segments(segmentation, volume), expected)


def test_the_surfaces_follow(segmenting, segmentation, points):
    move(points, "L1-L2", None)
    segmenting.update(segmentation)
    move(points, "L1-L2", TRUTH["L4-L5"])
    move(points, "L4-L5", TRUTH["L1-L2"])
    segmenting.update(segmentation)
    held = segmentation.GetSegmentation()
    for name in TRUTH:
        surface = held.GetSegment(held.GetSegmentIdBySegmentName(name)).GetRepresentation("Closed surface")
        assert np.linalg.norm(nodes.positions(points)[name] - surface.GetCenter()) < 10, name


def test_a_segment_gets_back_the_voxels_that_a_neighbour_held(segmenting, segmentation, volume, points, library):
    move(points, "L4-L5", TRUTH["L3-L4"])
    segmenting.update(segmentation)
    assert np.sum(list(nodes.segments(segmentation, volume).values()), axis=0).max() == 1
    move(points, "L3-L4", None)
    assert segmenting.update(segmentation) == ["L4-L5", "L3-L4"]
    expected = library(TRUTH | {"L4-L5": TRUTH["L3-L4"], "L3-L4": None})
    assert np.array_equal(nodes.segments(segmentation, volume)["L4-L5"], expected["L4-L5"])


def test_edits_stay_until_they_are_given_up(segmenting, segmentation, volume, points, volume_segmenter, tmp_path):
    held, original = segmentation.GetSegmentation(), nodes.segments(segmentation, volume)
    nodes.paint(segmentation, "L4-L5", volume)
    held.GetSegment(held.GetSegmentIdBySegmentName("L3-L4")).SetName("herniated")
    held.RemoveSegment(held.GetSegmentIdBySegmentName("L2-L3"))
    body = held.AddEmptySegment("", "body")
    slicer.util.updateSegmentBinaryLabelmapFromArray(np.ones_like(original["L4-L5"], "u1"), segmentation, body, volume)
    edits = nodes.segments(segmentation, volume)

    nodes.reopen_scene(tmp_path)
    volume, points, segmentation = map(slicer.util.getNode, ("new", "new landmarks", "new segments"))
    assert segmenting.edited(segmentation) == ["L4-L5", "L3-L4"]
    move(points, "L4-L5", None)
    assert segmenting.update(segmentation) == []
    nodes.assert_same_segments(nodes.segments(segmentation, volume), edits)

    move(points, "L4-L5", TRUTH["L4-L5"])
    assert segmenting.segment(volume, points, volume_segmenter, previous=segmentation) is segmentation
    nodes.assert_same_segments(nodes.segments(segmentation, volume), edits | {"L2-L3": original["L2-L3"]})
    assert segmenting.update(segmentation, replace=["L4-L5", "L3-L4"]) == ["L4-L5", "L3-L4"]
    nodes.assert_same_segments(nodes.segments(segmentation, volume), original | {"body": edits["body"]})
    assert segmenting.edited(segmentation) == []


def test_an_edit_during_the_work_stays_too(segmenting, segmentation, volume, points, tasks):
    move(points, "L4-L5", tuple(np.add(TRUTH["L4-L5"], 3)))
    job = segmenting.startUpdate(segmentation)
    while "segment" not in tasks:
        segmenting.worker._advance(0.01)
    painted = nodes.paint(segmentation, "L4-L5", volume)
    assert job.wait() == [] and np.array_equal(nodes.segments(segmentation, volume)["L4-L5"], painted)


def test_moving_and_hardening_the_volume_is_no_edit(segmenting, segmentation, volume, points):
    before = nodes.segments(segmentation, volume)
    nodes.put_under_transform(volume)
    points.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    for node in (None, volume, segmentation):
        node and node.HardenTransform()
        assert segmenting.edited(segmentation) == []
        assert segmenting.update(segmentation, replace="L5-S1") == ["L5-S1"]
        found = nodes.segments(segmentation, volume)
        assert np.array_equal(found["L4-L5"], before["L4-L5"]) and (found["L5-S1"] & before["L5-S1"]).any()


def test_a_misfit_is_refused_before_any_work(
    segmenting, volume, volume_model, volume_segmenter, slice_segmenter, tasks
):
    with pytest.raises(InputError, match="the model is 3D, and the segmenter is 2D"):
        segmenting.localizeAndSegment(volume, volume_model, slice_segmenter)
    with pytest.raises(InputError, match=r"new: the segmenter needs 1 channel\(s\)"):
        segmenting.localizeAndSegment([volume, volume], volume_model, volume_segmenter)
    with pytest.raises(InputError, match="not a 'landmarkcrf-segmenter'"):
        segmenting.localizeAndSegment(volume, volume_model, volume_model)
    assert not {"predict", "segment"} & set(tasks) and not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_a_lost_segmenter_and_a_closed_scene(segmenting, volume, points, volume_segmenter, tmp_path):
    segmentation = segmenting.segment(volume, points, copy := shutil.copy(volume_segmenter, tmp_path))
    (tmp_path / "discs.lcrf").unlink()
    volume.GetImageData().Modified()
    with pytest.raises(InputError, match="has changed or gone") as refusal:
        segmenting.update(segmentation, replace="L5-S1")
    assert copy in str(refusal.value)

    job = segmenting.startSegment(volume, points, volume_segmenter)
    slicer.mrmlScene.Clear(0)
    run_until(lambda: job.done)
    assert isinstance(job.error, Cancelled) and not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_masks_are_saved_with_a_case_and_go_with_its_image(trainer, segmentation, volume, points, tmp_path):
    folder = tmp_path / "set"
    trainer.addCase(volume, points, folder, "a", segmentation=segmentation)
    nodes.assert_same_segments(nodes.read_segments(folder / "a.seg.nrrd", volume), nodes.segments(segmentation, volume))
    with pytest.raises(InputError, match="needs some too"):
        trainer.addCase(volume, None, folder, "b", segmentation=segmentation)
    with pytest.raises(CaseExists):
        trainer.addCase(volume, points, folder, "a")
    trainer.addCase(volume, points, folder, "a", replace=True)
    assert sorted(path.name for path in folder.iterdir()) == ["a.mrk.json", "a.nrrd"]

    assert trainer.addCase(volume, None, tmp_path / "masks", segmentation=segmentation).name == "new.seg.nrrd"
    assert lcrf.read_dataset(tmp_path / "masks").names == tuple(TRUTH)


def test_masks_beside_a_left_handed_image_of_the_folder(trainer, segmenting, volume_segmenter, phantom):
    sitk.WriteImage(sitk.ReadImage(phantom)[:, :, ::-1], phantom)
    volume = nodes.load(phantom)
    points = placed(trainer, volume, TRUTH)
    trainer.addCase(volume, points, phantom.parent, segmentation=segmenting.segment(volume, points, volume_segmenter))
    dataset = lcrf.read_dataset(phantom.parent)
    saved = dataset.masks(dataset.cases[0], dataset.geometry(dataset.cases[0]))
    for name, mask in lcrf.load_segmenter(volume_segmenter).segment(phantom, TRUTH).items():
        assert np.array_equal(saved[name].indices(), mask.indices())
