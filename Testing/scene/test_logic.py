"""The logic on Slicer's own nodes, with the real worker, against the library's answers for the same files."""

import shutil

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.scene.jobs import Cancelled
from Testing.scene.rig import nodes
from Testing.scene.rig.application import run_until


def in_ras(result):
    return nodes.mapped(nodes.ras, result.positions)


def voxel_of(volume, world):
    local, matrix = [0.0] * 3, slicer.util.vtkMatrixFromArray(np.eye(4))
    volume.TransformPointFromWorld(list(world), local)
    volume.GetRASToIJKMatrix(matrix)
    return np.array(matrix.MultiplyPoint([*local, 1])[:3])


@pytest.fixture
def expected(volume_model, phantom):
    result = lcrf.load_model(volume_model).predict(phantom)
    assert result.positions["L3-L4"], "these tests need a model that finds something"
    return result


@pytest.fixture
def points(logic, volume_model, phantom):
    return logic.localize(nodes.load(phantom), volume_model)


@pytest.fixture
def shift(expected):
    """A pin that moves the chain by one level, in LPS."""
    return {"L4-L5": expected.positions["L3-L4"]}


@pytest.mark.parametrize("left_handed", [False, True])
def test_points_land_on_the_voxels_of_an_oblique_volume(logic, volume_model, phantom, left_handed):
    image = sitk.ReadImage(phantom)
    image.SetDirection(Rotation.from_rotvec([0.1, 0.05, -0.08]).as_matrix().ravel())
    image.SetOrigin((-31, 80, 412))
    sitk.WriteImage(image[:, :, ::-1] if left_handed else image, phantom)
    result, volume = lcrf.load_model(volume_model).predict(phantom), nodes.load(phantom)

    found = nodes.positions(logic.localize(volume, volume_model))

    nodes.assert_same(found, in_ras(result))
    assert found["L5-S1"] is not None
    for name, lps in result.positions.items():
        if lps:
            voxel = tuple(voxel_of(volume, found[name]).round().astype(int)[::-1])
            assert slicer.util.arrayFromVolume(volume)[voxel] == image[image.TransformPhysicalPointToIndex(lps)]


def test_points_and_pins_follow_a_parent_transform(logic, volume_model, phantom, expected, shift):
    volume = nodes.load(phantom)
    move = nodes.put_under_transform(volume)
    points = logic.localize(volume, volume_model)
    nodes.assert_same(nodes.positions(points), nodes.mapped(move, in_ras(expected)))
    logic.resolve(points, nodes.mapped(lambda lps: move(nodes.ras(lps)), shift))
    nodes.assert_same(nodes.positions(points), nodes.mapped(move, in_ras(expected.resolve(shift))))


@pytest.mark.parametrize("suffix", [".tif", ".jpg"])
def test_a_300_dpi_picture_gives_the_command_line_s_pixels(logic, picture_set, picture_model, tmp_path, suffix):
    with PIL.Image.open(picture_set / "p1.tif") as picture:
        # ITK and pillow decode a colour JPEG a grey level apart here and there.
        picture.convert("L" if suffix == ".jpg" else "RGB").save(path := tmp_path / f"new{suffix}", dpi=(300, 300))
    volume, result = nodes.load(path), lcrf.load_model(picture_model).predict(path)
    assert volume.IsA("vtkMRMLVectorVolumeNode") == (suffix == ".tif") and volume.GetSpacing()[0] < 0.1

    points = logic.localize(volume, picture_model)

    pixels = nodes.mapped(lambda world: voxel_of(volume, world)[:2], nodes.positions(points))
    nodes.assert_same(pixels, result.positions)
    assert pixels["L5-S1"] is not None
    logic.resolve(points, {"L4-L5": (-40 * 25.4 / 300, -70 * 25.4 / 300, 0)})
    pixels = nodes.mapped(lambda world: voxel_of(volume, world)[:2], nodes.positions(points))
    nodes.assert_same(pixels, result.resolve({"L4-L5": (40, 70)}).positions)


def test_a_model_in_millimetres_never_takes_dpi_for_a_pixel_size(logic, picture_set, slice_model):
    volume = nodes.load(path := picture_set / "p1.tif")
    with pytest.raises(InputError, match="p1: this picture has no pixel size"):
        logic.localize(volume, slice_model)
    assert slicer.util.getNodesByClass("vtkMRMLMarkupsNode") == []
    found = nodes.positions(logic.localize(volume, slice_model, spacingMm=1.5))
    expected = lcrf.load_model(slice_model).predict(path, spacing_mm=1.5).positions
    nodes.assert_same(nodes.mapped(lambda world: voxel_of(volume, world)[:2], found), expected)


def test_a_sagittal_slice_keeps_its_plane(logic, slice_set, slice_model, tmp_path):
    image = sitk.JoinSeries(sitk.ReadImage(slice_set / "phantom002.nrrd"))
    image.SetDirection([0, 0, -1, 1, 0, 0, 0, -1, 0])
    image.SetOrigin((12, -40, 200))
    sitk.WriteImage(image, path := tmp_path / "sagittal.nrrd")
    found = nodes.positions(logic.localize(nodes.load(path), slice_model))
    nodes.assert_same(found, in_ras(lcrf.load_model(slice_model).predict(path)))
    assert found["L5-S1"][0] == pytest.approx(-12)


def test_wrong_inputs_are_named(logic, slice_model, volume_model, phantom, tmp_path):
    volume, moved = nodes.load(phantom), nodes.load(phantom)
    nodes.put_under_transform(moved)
    for volumes, model, cause in [
        (volume, slice_model, "new: the image is 3D, and the model is 2D"),
        ([volume, volume], volume_model, "needs 1 channel"),
        ([volume, moved], volume_model, "not under the same transform"),
        (volume, tmp_path / "none.lcrf", "none.lcrf: No such file"),
        (volume, phantom, "new.nrrd"),
        (None, volume_model, "Choose a volume"),
        (slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "V"), volume_model, "V: the volume is empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            logic.localize(volumes, model)


def test_corrections_do_not_look_at_the_image_again(logic, points, expected, shift, tasks):
    logic.resolve(points, nodes.mapped(nodes.ras, shift))
    shifted = expected.resolve(shift)
    nodes.assert_same(nodes.positions(points), in_ras(shifted))
    logic.resolve(points, {"L1-L2": None})
    nodes.assert_same(nodes.positions(points), in_ras(shifted.resolve({"L1-L2": None})))
    assert [logic.landmarks(points)[name].status for name in ("L4-L5", "L1-L2")] == ["pinned", "marked absent"]
    logic.resolve(points, undo=True)
    nodes.assert_same(nodes.positions(points), in_ras(shifted))
    logic.resolve(points, unpin=["L4-L5"])
    nodes.assert_same(nodes.positions(points), in_ras(expected))
    assert tasks == ["solve"] * 4


def test_a_bad_choice_changes_nothing(logic, points):
    before = logic.landmarks(points)
    for choice in ({"pins": {"L9": None}}, {"pins": {"L4-L5": (1, np.nan, 2)}}, {"conservative": 2}, {"unpin": ["x"]}):
        with pytest.raises(InputError):
            logic.resolve(points, **choice)
    logic.resolve(points)
    assert logic.landmarks(points) == before


def test_confidence_alternatives_and_the_conservative_factor(logic, points, expected):
    assert {name: one.confidence for name, one in logic.landmarks(points).items()} == pytest.approx(expected.confidence)
    pins = {"L5-S1": None}
    unsure = expected.resolve(pins)  # a plain phantom may leave no doubt, but a chain without its anchor does
    assert unsure.alternatives()
    logic.resolve(points, pins)
    for number, alternative in enumerate(unsure.alternatives(), 1):
        logic.resolve(points, alternative=number)
        nodes.assert_same(nodes.positions(points), in_ras(alternative))
    logic.resolve(points, unpin=pins, conservative=1)
    assert list(nodes.positions(points).values()) == [None] * 7


def test_a_point_moved_during_a_solve_stays_and_is_pinned(logic, points, expected, shift):
    job = logic.startResolve(points, {"L1-L2": None})
    logic.worker._advance(0)
    points.SetNthControlPointPosition(1, *nodes.ras(shift["L4-L5"]))
    job.wait()
    logic.resolve(points)
    nodes.assert_same(nodes.positions(points), in_ras(expected.resolve(shift | {"L1-L2": None})))


def test_a_reopened_scene_is_corrected_by_a_new_worker(logic, points, expected, shift, tmp_path):
    logic.resolve(points, {"L1-L2": None}, conservative=0.1)
    before = nodes.mapped(lambda one: (one.status, one.confidence), logic.landmarks(points))
    nodes.reopen_scene(tmp_path)
    logic.worker.stop()
    points = slicer.util.getNode("new landmarks")
    assert nodes.mapped(lambda one: (one.status, one.confidence), logic.landmarks(points)) == before

    points.SetNthControlPointPosition(1, *nodes.ras(shift["L4-L5"]))
    logic.resolve(points)

    nodes.assert_same(nodes.positions(points), in_ras(expected.resolve(shift | {"L1-L2": None}, conservative=0.1)))


def test_a_model_that_changed_on_disk_is_never_mixed_in(logic, volume_set, volume_model, phantom, shift, tmp_path):
    model, volume = shutil.copy(volume_model, tmp_path / "m.lcrf"), nodes.load(phantom)
    points = logic.localize(volume, model)
    other = lcrf.train(lcrf.read_dataset(volume_set).first(4), settings={"effort": 0.05}, seed=1)
    other.save(model)
    volume.GetImageData().Modified()  # so that the worker has no result either

    with pytest.raises(InputError, match=r"this model has changed .* the pins are kept"):
        logic.resolve(points, nodes.mapped(nodes.ras, shift))

    assert logic.localize(volume, model, previous=points) is points
    nodes.assert_same(nodes.positions(points), in_ras(other.predict(phantom).resolve(shift)))


def test_more_volumes_than_the_worker_keeps(logic, volume_set, volume_model):
    paths, model = sorted(volume_set.glob("*.nrrd"))[:6], lcrf.load_model(volume_model)
    lists = [logic.localize(nodes.load(path), volume_model) for path in paths]
    for path, points in zip(paths, lists, strict=True):
        logic.resolve(points, {"L4-L5": None})
        nodes.assert_same(nodes.positions(points), in_ras(model.predict(path).resolve({"L4-L5": None})))


def test_a_heatmap_lies_on_its_landmark(logic, volume_model, phantom, expected):
    volume = nodes.load(phantom)
    move = nodes.put_under_transform(volume)
    heatmap = logic.heatmap(logic.localize(volume, volume_model), "L5-S1")
    image, values = expected.heatmap("L5-S1"), slicer.util.arrayFromVolume(heatmap)
    assert np.array_equal(values, sitk.GetArrayFromImage(image))
    peak = [int(index) for index in np.unravel_index(values.argmax(), values.shape)[::-1]]
    assert np.allclose(voxel_of(heatmap, move(nodes.ras(image.TransformIndexToPhysicalPoint(peak)))), peak)
    assert np.linalg.norm(voxel_of(heatmap, move(nodes.ras(expected.positions["L5-S1"]))) - peak) < 3
    assert heatmap.GetDisplayNode().GetApplyThreshold()


def test_closing_the_scene_during_a_run_adds_nothing_to_the_next(logic, volume_model, phantom, tasks):
    job = logic.startLocalize(nodes.load(phantom), volume_model)
    while "predict" not in tasks:
        logic.worker._advance(0.01)
    slicer.mrmlScene.Clear(0)
    nodes.load(phantom)  # it gets the old volume's ID
    run_until(lambda: job.done)
    assert isinstance(job.error, Cancelled) and slicer.util.getNodesByClass("vtkMRMLMarkupsNode") == []


def test_slicer_opens_what_the_command_writes(scene, volume_model, phantom, expected, tmp_path):
    from LandmarkCRFLib.cli.main import main

    arguments = ["predict", volume_model, phantom, "-o", tmp_path / "out", "--heatmaps"]
    assert main(list(map(str, arguments))) == 0
    nodes.assert_same(nodes.positions(nodes.load_points(tmp_path / "out" / "new.mrk.json")), in_ras(expected))
    heatmaps = [nodes.load(path) for path in (tmp_path / "out").rglob("*.n*")]
    assert len(heatmaps) == 7 and all(heatmaps)
