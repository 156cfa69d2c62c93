"""A model of pictures with a known pixel size uses that of every volume, and the panel shows its lengths in mm."""

import shutil
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import slicer

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.scene.volumes import imagePayload
from LandmarkCRFLib.worker.inputs import scan_of
from Testing.data.makers import RADIOGRAPH, dicom
from Testing.scene.rig import nodes

TRAINED_MM, FINE_MM = 0.3, 0.1


@pytest.fixture(scope="module")
def measured_set(picture_set, tmp_path_factory):
    folder = shutil.copytree(picture_set, tmp_path_factory.mktemp("measured") / "set")
    rows = (f"p{number},p{number}.tif,{TRAINED_MM}" for number in range(8))
    (folder / "cases.csv").write_text("\n".join(["case,image,spacing_mm", *rows]))
    return folder


@pytest.fixture(scope="module")
def model(measured_set):
    lcrf.train(lcrf.read_dataset(measured_set), settings={"effort": 0.1}).save(measured_set.parent / "m.lcrf")
    return measured_set.parent / "m.lcrf"


def fine_volume(path):
    """Load a training phantom with a third of the pixel size. Returns its node, and its landmarks' RAS positions."""
    image, points = spine_phantom(1)
    coarse = PIL.Image.fromarray(sitk.GetArrayFromImage(image))
    fine = sitk.GetImageFromArray(np.array(coarse.resize((3 * coarse.width, 3 * coarse.height), PIL.Image.BICUBIC)))
    spacing = 1.0 if path.suffix == ".png" else FINE_MM
    fine.SetSpacing((spacing, spacing))
    sitk.WriteImage(fine, path)
    indices = nodes.mapped(image.TransformPhysicalPointToContinuousIndex, points)
    return nodes.load(path), nodes.mapped(lambda index: nodes.ras(spacing * (3 * np.array(index) + 1)), indices)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz", ".dcm"])
def test_a_volumes_own_pixel_size_is_used(logic, model, tmp_path, suffix):
    volume, truth = fine_volume(tmp_path / f"fine{suffix}")
    radius = logic.describeModel(model).radius * TRAINED_MM
    for entered in (None, 0.7):  # the Pixel size field is hidden for such a volume, whatever it holds
        nodes.assert_same(nodes.positions(logic.localize(volume, model, spacingMm=entered)), truth, radius)


def test_the_pixel_size_field_is_used_and_lengths_are_in_mm(user, logic, model, tmp_path):
    _, truth = fine_volume(tmp_path / "fine.png")
    user.open("modelList", model)
    user.enter("pixelSizeBox", FINE_MM)
    user.press("localizeButton")
    info, loaded = logic.describeModel(model), lcrf.load_model(model)
    nodes.assert_same(nodes.positions(user.points), truth, 3 * info.radius)
    assert (info.unit, info.radius, info.mmPerUnit) == ("px", loaded.plan.radius, TRAINED_MM)
    radius, error = loaded.plan.radius * TRAINED_MM, loaded.expected.mean_error * TRAINED_MM
    assert f"within {radius:.3g} mm or rightly absent. Mean error: {error:.3g} mm." in user["modelLabel"].text()


def test_lengths_are_in_pixels_where_their_size_is_unknown(user, picture_model):
    user.open("modelList", picture_model)
    assert f"within {lcrf.load_model(picture_model).plan.radius:.3g} px" in user["modelLabel"].text()


@pytest.mark.parametrize("suffix", [".png", ".nrrd"])
def test_a_case_keeps_its_pixel_size_in_a_set_of_pictures(trainer, picture_set, tmp_path, suffix):
    (folder := tmp_path / "set").mkdir()
    shutil.copy(picture_set / "p0.tif", folder)
    (folder / "cases.csv").write_text(f"case,image,spacing_mm\np0,p0.tif,{TRAINED_MM}")
    volume, _ = fine_volume(tmp_path / f"fine{suffix}")
    points = trainer.createPoints(volume, ["a"])
    points.SetNthControlPointPosition(0, -5, -5, 0)
    trainer.addCase(volume, points, folder, spacingMm=FINE_MM if suffix == ".png" else None)
    assert (folder / "cases.csv").read_text().endswith(f"\nfine,fine.png,{FINE_MM}\n")

    volume.SetSpacing(0.2, 0.2, 1)
    with pytest.raises(InputError, match="another pixel size"):
        trainer.addCase(volume, points, folder, spacingMm=0.2, replace=True)


def test_a_batch_takes_its_own_pixel_size(user, model, tmp_path):
    (images := tmp_path / "images").mkdir()
    fine_volume(images / "fine.png")
    user.expand("batch")
    user.open("modelList", model)
    for field, value in [("imagesPath", images), ("resultsPath", tmp_path / "out")]:
        user.enter(field, value)
    user.enter("pixelSizeBox", 0.7)
    user.enter("batchPixelSizeBox", FINE_MM)
    user.press("localizeAllButton")
    lcrf.predict_batch(model, images, tmp_path / "library", spacing_mm=FINE_MM)
    assert (tmp_path / "out/landmarks.csv").read_text() == (tmp_path / "library/landmarks.csv").read_text()


def calibrated_radiograph(path):
    """A file whose detector pixels, which Slicer shows, are 1.6 times its calibrated ones."""
    image, _ = spine_phantom(41, crop=False)
    rows = sitk.GetArrayFromImage(sitk.RescaleIntensity(image, 0, 4000))
    spacing = list(image.GetSpacing()[::-1])
    return dicom(path, rows, RADIOGRAPH, PixelSpacing=spacing, ImagerPixelSpacing=[1.6 * step for step in spacing])


def library_positions(model, path):
    result = lcrf.load_model(model).predict(path)
    assert all(result.positions.values())
    return dict(zip(result.positions, map(nodes.ras, result.geometry.to_physical(result.points)), strict=True))


def test_a_dicom_files_true_spacing_is_used_also_in_a_reopened_scene(logic, slice_model, tmp_path):
    volume = nodes.load(path := calibrated_radiograph(tmp_path / "a.dcm"))
    expected = library_positions(slice_model, path)
    nodes.assert_same(nodes.positions(logic.localize(volume, slice_model)), expected)

    assert slicer.mrmlScene.WriteToMRB(saved := str(tmp_path / "scene.mrb"))
    path.unlink()
    assert slicer.mrmlScene.ReadFromMRB(saved, True)
    nodes.assert_same(nodes.positions(logic.localize(slicer.util.getNode("a"), slice_model)), expected)


def test_the_dicom_browsers_volume_is_found_in_its_database(logic, slice_model, tmp_path, monkeypatch):
    volume = nodes.load(path := calibrated_radiograph(tmp_path / "a.dcm"))
    slicer.mrmlScene.RemoveNode(volume.GetStorageNode())
    volume.SetAttribute("DICOM.instanceUIDs", "1.2.3.4")
    database = SimpleNamespace(fileForInstance={"1.2.3.4": str(path)}.get)
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    nodes.assert_same(nodes.positions(logic.localize(volume, slice_model)), library_positions(slice_model, path))


def test_a_case_is_saved_with_the_true_spacing_unless_the_user_has_set_one(trainer, tmp_path):
    volume = nodes.load(path := calibrated_radiograph(tmp_path / "a.dcm"))
    points = trainer.createPoints(volume, ["a"])
    points.SetNthControlPointPosition(0, -16, -32, 0)
    trainer.addCase(volume, points, tmp_path / "true")
    dataset = lcrf.read_dataset(tmp_path / "true")
    geometry = dataset.geometry(dataset.cases[0])
    assert geometry.spacing == pytest.approx(read_scan(path).geometry.spacing)
    assert dataset.annotation(dataset.cases[0], geometry).points[0] == pytest.approx((10, 20))

    volume.SetSpacing(0.9, 0.9, 1)
    trainer.addCase(volume, points, tmp_path / "own")
    assert sitk.ReadImage(tmp_path / "own/a.nrrd").GetSpacing()[:2] == (0.9, 0.9)


def test_a_dicom_file_without_a_spacing_is_a_picture(logic, slice_model, tmp_path):
    volume = nodes.load(dicom(tmp_path / "a.dcm", np.arange(1200).reshape(30, 40), RADIOGRAPH))
    with pytest.raises(InputError, match="has no pixel size"):
        logic.localize(volume, slice_model)


def test_a_dicom_size_that_looks_like_dots_per_inch_is_a_measurement(scene, tmp_path):
    path = dicom(tmp_path / "a.dcm", np.arange(1200).reshape(30, 40), RADIOGRAPH, ImagerPixelSpacing=[0.127, 0.127])
    assert scan_of("px", **imagePayload([nodes.load(path)], None)).geometry.mm_per_unit == pytest.approx(0.127)
