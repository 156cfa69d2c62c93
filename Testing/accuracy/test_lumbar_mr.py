"""The shipped `lumbar-mr` on scans of other sites. benchmarks/lumbar.py measures it in full."""

from pathlib import Path

import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from benchmarks.lumbar import lies_between_bodies, thick_slices
from recipes.lumbar_labels import is_counted_right, reference_points
from Testing.data.makers import dicom_series

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture(scope="module")
def model():
    return lcrf.load_model("lumbar-mr")


@pytest.mark.needs_shared("data/vertebrae")
def test_every_volume_is_counted_right(model):
    dataset = lcrf.read_dataset(DATA / "vertebrae")
    found = {case: model.predict(case.images).positions for case in dataset.cases}
    assert [case.name for case in found if not lies_between_bodies(found[case], reference_points(dataset, case))] == []


@pytest.mark.needs_shared("data/whole")
def test_whole_discs_are_found_and_outlined(model):
    dataset = lcrf.read_dataset(DATA / "whole")
    report = lcrf.evaluate(model, dataset, 10)
    assert report.overall.success == 100 and report.overall.mean_error < 1.8
    assert lcrf.evaluate_segmenter(lcrf.load_segmenter("lumbar-mr"), dataset, report).mean("predicted").dice > 0.87


@pytest.mark.needs_shared("data/whole")
def test_a_dicom_series_of_thick_slices_in_a_black_frame_gives_the_same_discs(model, tmp_path):
    image = sitk.ReadImage(DATA / "whole/images/c11.nii.gz")
    dicom_series(tmp_path, sitk.DICOMOrient(sitk.ConstantPad(thick_slices(image), (0, 20, 20), (0, 20, 40)), "PIR"))
    found, expected = (model.predict(source).positions for source in (tmp_path, image))
    assert found == {name: at and pytest.approx(at, abs=4) for name, at in expected.items()}


def test_a_scan_without_the_sacrum_is_doubtful_also_above_a_black_border(model):
    image = sitk.ReadImage(lcrf.READY_MODELS["lumbar-mr"].example)
    whole = model.predict(image)
    row = image.TransformPhysicalPointToIndex(whole.positions["L4-L5"])[2] - 18
    assert min(whole.confidence.values()) > 0.8
    just_below = image[:, :, image.TransformPhysicalPointToIndex(whole.positions["L5-S1"])[2] - 18 :]
    for cut in (image[:, :, row:], sitk.ConstantPad(just_below, (0, 0, 50))):
        assert max(model.predict(cut).confidence.values()) <= 0.5


@pytest.mark.parametrize(("shift", "expected"), [(0, True), (1, False), (-1, False)])
def test_the_recipe_notices_a_miscount(shift, expected):
    names = ["L5-S1", "L4-L5", "L3-L4", "L2-L3", "L1-L2"]
    edges = {name: (0, 18, 28 * level) for level, name in enumerate(names)}
    assert is_counted_right({name: (0, 0, z + 28 * shift) for name, (_, _, z) in edges.items()}, edges) == expected
