import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.scene.training_set import CaseExists, requireChannelOrder
from Testing.scene.rig import nodes

NAMES = ["Köpfchen, 左", "<b>=1+1</b>", "gone", "later"]


def annotate(trainer, volumes, voxels=((10, 20, 0), (15.5, 12, 0))):
    """Two points on voxels of the first volume, one absent, and one left unplaced."""
    points = trainer.createPoints(volumes, NAMES)
    volume = volumes[0] if isinstance(volumes, list) else volumes
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    volume.GetIJKToRASMatrix(matrix)
    for row, voxel in enumerate(voxels):
        points.SetNthControlPointPosition(row, *matrix.MultiplyPoint([*voxel, 1])[:3])
    points.SetNthControlPointPositionMissing(2)
    return points


def voxels_in(folder, number=0):
    dataset = lcrf.read_dataset(folder)
    geometry = dataset.geometry(dataset.cases[number])
    return geometry.to_index(dataset.annotation(dataset.cases[number], geometry).points)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_slicer_reads_back_an_oblique_volume_under_a_transform(trainer, phantom, tmp_path):
    image = sitk.ReadImage(phantom)
    image.SetDirection([0, 0.6, 0.8, 0, -0.8, 0.6, -1, 0, 0])  # left-handed
    sitk.WriteImage(image, phantom)
    volume = nodes.load(phantom)
    points = annotate(trainer, volume, [(10, 20, 5), (3, 12, 40)])
    local = nodes.positions(points)
    move = nodes.put_under_transform(volume)
    for row in range(2):  # the points are in the world, where the user sees the volume
        points.SetNthControlPointPositionWorld(row, move(local[NAMES[row]]))

    saved = trainer.addCase(volume, points, tmp_path / "Übung", "3: T2 sag/ü")

    assert saved.name == "3%3A T2 sag%2Fü.mrk.json"
    nodes.assert_same(nodes.positions(nodes.load_points(saved)), local)
    again = nodes.load(saved.with_name("3%3A T2 sag%2Fü.nrrd"))
    assert np.array_equal(slicer.util.arrayFromVolume(again), slicer.util.arrayFromVolume(volume))
    assert np.allclose(voxels_in(saved.parent), [(10, 20, 5), (3, 12, 40), (np.nan,) * 3], equal_nan=True)
    assert lcrf.read_dataset(saved.parent).names == tuple(NAMES[:3])


@pytest.mark.parametrize("reopen", [False, True])
def test_a_300_dpi_picture_stays_a_picture(user, trainer, picture_set, tmp_path, reopen):
    volume = nodes.load(picture_set / "p0.tif")
    assert volume.GetSpacing()[0] == pytest.approx(25.4 / 300)
    if reopen:
        user.wait()
        volume.GetStorageNode().SetFileName(str(tmp_path / "p0.nrrd"))  # as saving a scene does
        nodes.reopen_scene(tmp_path)
        volume = slicer.util.getNode("p0")

    saved = trainer.addCase(volume, annotate(trainer, volume), tmp_path / "set")

    ours, theirs = lcrf.read_dataset(saved.parent), lcrf.read_dataset(picture_set)
    assert ours.unit == "px"
    assert np.array_equal(ours.cases[0].read_scan().pixels, theirs.cases[0].read_scan().pixels)
    assert np.allclose(voxels_in(saved.parent)[:2], [(10, 20), (15.5, 12)])
    assert nodes.load(saved.with_name("p0.png")).GetSpacing() == (1, 1, 1)
    assert np.allclose(nodes.positions(nodes.load_points(saved))[NAMES[0]], (-10, -20, 0))


def test_a_picture_joins_a_set_in_millimetres_only_with_its_pixel_size(trainer, picture_set, slice_set, tmp_path):
    folder, volume = shutil.copytree(slice_set, tmp_path / "set"), nodes.load(picture_set / "p0.tif")
    points = annotate(trainer, volume)
    with pytest.raises(InputError, match="in millimetres; give this picture's pixel size"):
        trainer.addCase(volume, points, folder)
    saved = trainer.addCase(volume, points, folder, spacingMm=1.5)
    assert np.allclose(nodes.positions(nodes.load_points(saved))[NAMES[0]], (-15, -30, 0))
    assert nodes.load(folder / "p0.nrrd").GetSpacing() == (1.5, 1.5, 1)


def test_a_slice_joins_a_set_of_pictures_with_all_its_values(trainer, picture_set, tmp_path):
    picture = nodes.load(picture_set / "p0.tif")
    trainer.addCase(picture, annotate(trainer, picture), tmp_path)
    pixels = np.random.default_rng(0).integers(-1000, 3000, (1, 40, 50), dtype=np.int16)
    volume = slicer.util.addVolumeFromArray(pixels, np.diag([-0.2, -0.2, 1, 1]), "x-ray")
    trainer.addCase(volume, annotate(trainer, volume), tmp_path)
    assert np.array_equal(lcrf.read_dataset(tmp_path).cases[1].read_scan().pixels[0], pixels[0].T)
    assert np.allclose(voxels_in(tmp_path, 1)[:2], [(10, 20), (15.5, 12)])


def test_a_case_is_never_overwritten_unasked(trainer, phantom, tmp_path):
    volume, folder = nodes.load(phantom), tmp_path / "set"
    trainer.addCase(volume, annotate(trainer, volume), folder, "Case")
    before, moved = contents(folder), annotate(trainer, volume, [(1, 2, 3), (4, 5, 6)])
    for name in ("Case", "case "):
        with pytest.raises(CaseExists):
            trainer.addCase(volume, moved, folder, name)
    assert contents(folder) == before
    trainer.addCase(volume, moved, folder, "case", replace=True)
    assert len(contents(folder)) == 2 and np.allclose(voxels_in(folder)[0], (1, 2, 3))


@pytest.mark.parametrize("kind", ["picture", "left-handed"])
def test_a_folder_s_own_image_only_gains_its_points(trainer, picture_set, phantom, tmp_path, kind):
    (folder := tmp_path / "set").mkdir()
    if kind == "picture":
        path = shutil.copy(picture_set / "p0.tif", folder)
    else:
        image = sitk.ReadImage(phantom)
        image.SetDirection([1, 0, 0, 0, 1, 0, 0, 0, -1])
        sitk.WriteImage(image, path := folder / "p0.nii.gz")
    before, volume = contents(folder), nodes.load(path)
    points = annotate(trainer, volume)

    saved = trainer.addCase(volume, points, folder)

    assert contents(folder) == before | {"p0.mrk.json": saved.read_bytes()}
    nodes.assert_same(nodes.positions(nodes.load_points(saved)), nodes.positions(points))
    with pytest.raises(CaseExists):
        trainer.addCase(volume, points, folder)


def test_an_image_of_another_format_is_never_replaced(trainer, phantom, tmp_path):
    (folder := tmp_path / "set").mkdir()
    sitk.WriteImage(sitk.ReadImage(phantom), folder / "a.nii.gz")
    before, copy = contents(folder), nodes.load(phantom)
    with pytest.raises(InputError, match=r"a\.nii\.gz: would be lost"):
        trainer.addCase(copy, annotate(trainer, copy), folder, "a", replace=True)
    assert contents(folder) == before


def test_channels_are_listed_in_a_table(trainer, phantom, tmp_path):
    volumes, folder = [nodes.load(phantom), nodes.load(phantom)], tmp_path / "set"
    slicer.util.arrayFromVolume(volumes[1])[:] //= 2
    for name in ("a", "-b"):
        trainer.addCase(volumes, annotate(trainer, volumes), folder, name)
    trainer.addCase(volumes, annotate(trainer, volumes), folder, "a", replace=True)
    dataset = lcrf.read_dataset(folder)
    assert len(dataset) == 2 and dataset.channels == ("channel1", "channel2")
    pixels = dataset.cases[1].read_scan().pixels
    assert np.array_equal(pixels[0] // 2, pixels[1])
    requireChannelOrder(folder, ("channel1", "channel2"))
    with pytest.raises(InputError, match="in the model's order"):
        requireChannelOrder(folder, ("channel2", "channel1"))
    with pytest.raises(InputError, match="2 channel"):
        trainer.addCase(volumes[0], annotate(trainer, volumes[0]), folder, "c")


def test_a_user_s_table_gains_one_row(trainer, volume_set, phantom, tmp_path):
    folder, volume = shutil.copytree(volume_set, tmp_path / "set"), nodes.load(phantom)
    (folder / "cases.csv").write_text(table := "Case;Note;Image;Split\nphantom001;1,5;phantom001.nrrd;test")
    trainer.addCase(volume, annotate(trainer, volume), folder)
    assert (folder / "cases.csv").read_text() == f"{table}\nnew;;new.nrrd;train\n"
    assert [case.name for case in lcrf.read_dataset(folder, "train").cases] == ["new"]


def test_a_full_disk_changes_no_file_of_a_case(trainer, phantom, full_disk, tmp_path):
    volume, folder = nodes.load(phantom), tmp_path / "set"
    trainer.addCase(volume, annotate(trainer, volume), folder)
    before, moved = contents(folder), annotate(trainer, volume, [(1, 2, 3), (4, 5, 6)])
    for room in (100, len(before["new.nrrd"]) // 2, len(before["new.nrrd"]) - 10):
        with pytest.raises(InputError, match="cannot be written"), full_disk(room):
            trainer.addCase(volume, moved, folder, replace=True)
        assert contents(folder) == before


def test_a_case_whose_row_cannot_be_written_leaves_no_file(trainer, slice_set, full_disk, tmp_path):
    folder, volume = shutil.copytree(slice_set, tmp_path / "set"), nodes.load(slice_set / "phantom001.nrrd")
    rows = (f"phantom00{number},phantom00{number}.nrrd,{'x' * 20_000}" for number in range(1, 9))
    (folder / "cases.csv").write_text("\n".join(["case,image,note", *rows]))
    before, points = contents(folder), annotate(trainer, volume)
    with pytest.raises(InputError, match=r"cases\.csv: cannot be written"), full_disk(100_000):
        trainer.addCase(volume, points, folder, "new")
    assert contents(folder) == before


def test_what_would_spoil_the_set_is_refused(trainer, phantom, picture_set, slice_set, tmp_path):
    volume, other = nodes.load(phantom), nodes.load(phantom)
    for points, folder, cause in [
        (annotate(trainer, other), tmp_path / "set", "belong to new"),
        (annotate(trainer, volume, [(900, 0, 0)]), tmp_path / "set", "lies outside"),
        (trainer.createPoints(volume, NAMES), tmp_path / "set", "no landmark is placed"),
        (annotate(trainer, volume), picture_set, "keeps its landmarks in one table"),
        (annotate(trainer, volume), slice_set, "its images are 2D"),
    ]:
        with pytest.raises(InputError, match=cause):
            trainer.addCase(volume, points, folder)
    assert not (tmp_path / "set").exists()
    with pytest.raises(InputError, match="'L5' is named twice"):
        trainer.createPoints(volume, ["L5", "l5 "])


def test_an_unusable_model_path_is_refused_before_training(trainer, slice_set, tmp_path):
    with pytest.raises(InputError, match="cannot be saved here"):
        trainer.train(slice_set, tmp_path / "nowhere" / "m.lcrf")
    with pytest.raises(InputError, match=r"ends in \.lcrf"):
        trainer.train(slice_set, slice_set / "phantom001.nrrd")
