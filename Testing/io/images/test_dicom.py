import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.inputs import find_inputs
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import (
    CT,
    RADIOGRAPH,
    SCREENSHOT,
    assert_same_scan,
    dicom,
    dicom_series,
    markups,
    noise,
    states,
    volume,
)

ROWS = noise(30, 40, dtype="i4")


def edit(path, **tags):
    file = pydicom.dcmread(path)
    file.update(tags)
    file.save_as(path)


def test_a_series_equals_its_volume_whatever_else_the_folder_holds(tmp_path):
    folder = tmp_path / "scan 1.5T"
    dicom_series(folder, volume())
    dicom(folder / "scout.dcm", ROWS, SeriesInstanceUID="1.9", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    dicom(folder / "mask.dcm", ROWS, SeriesInstanceUID="1.8", Modality="SEG")
    (folder / "README").write_text("hello")
    assert_same_scan(read_scan(folder), read_scan(volume()))
    for path in (folder, tmp_path):
        assert [(case.name, case.images) for case in find_inputs([path])] == [("scan 1.5T", (folder,))]


def test_each_slice_has_its_own_slope(tmp_path):
    expected = sitk.GetArrayFromImage(volume()).astype(float)
    for index, path in enumerate(dicom_series(tmp_path, volume())):
        edit(path, RescaleSlope=1 + index / 4, RescaleIntercept=-1024)
        expected[index] = expected[index] * (1 + index / 4) - 1024
    np.testing.assert_array_equal(read_scan(tmp_path).pixels[0].T, expected)


def test_a_tilted_gantry_keeps_each_slice_at_its_place(tmp_path):
    dicom_series(tmp_path, volume(direction=np.eye(3)), drift=(0, 1, 0))
    np.testing.assert_allclose(read_scan(tmp_path).geometry.from_index([(0, 0, 7)]), [(10, -13, 51)])


def test_a_damaged_series_is_refused(tmp_path):
    files = dicom_series(tmp_path, volume())
    (tmp_path / "copy").write_bytes(files[2].read_bytes())
    with pytest.raises(InputError, match="same place"):
        read_scan(tmp_path)
    (tmp_path / "copy").unlink()
    files[3].unlink()
    with pytest.raises(InputError, match=f"missing after {files[2].name}"):
        read_scan(tmp_path)
    edit(files[4], PixelSpacing=[2, 2])
    with pytest.raises(InputError, match="differ in size, spacing or orientation"):
        read_scan(tmp_path)


@pytest.mark.parametrize("kept", [0, 140, 400, -500])
def test_a_truncated_file_is_refused(tmp_path, kept):
    path = dicom(tmp_path / "cut.dcm", ROWS, PixelSpacing=[1, 2])
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut\.dcm"):
        read_scan(path)


def test_several_series_in_one_folder_are_named(tmp_path):
    for series, description in (("1.1", "T1"), ("1.2", "T2")):
        for path in dicom_series(tmp_path, volume(), series):
            edit(path, SeriesDescription=description)
    for read in (read_scan, lambda folder: find_inputs([folder])):
        with pytest.raises(InputError, match=r"2 DICOM series .'T1' of 8 files, 'T2' of 8 files"):
            read(tmp_path)


@pytest.mark.parametrize("tag", ["ImagerPixelSpacing", "PixelSpacing"])
def test_a_radiograph_has_its_spacing_from_either_tag(tmp_path, tag):
    scan = read_scan(dicom(tmp_path / "IM1", 4095 - ROWS, RADIOGRAPH, "MONOCHROME1", **{tag: [0.1, 0.2]}))
    np.testing.assert_array_equal(scan.pixels[0].T, ROWS)
    point = scan.geometry.from_index([(10, 10)])
    np.testing.assert_allclose(point, [(2, 1)])
    np.testing.assert_allclose(scan.geometry.to_user(point), [(2, 1, 0)])
    shown = sitk.ReadImage(tmp_path / "IM1").TransformIndexToPhysicalPoint((10, 10, 0))
    np.testing.assert_allclose(scan.geometry.to_physical(point), [shown])


def test_a_compressed_file(tmp_path):
    file = pydicom.dcmread(dicom(tmp_path / "a.dcm", ROWS, PixelSpacing=[1, 2]))
    file.compress(pydicom.uid.RLELossless)
    file.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(read_scan(tmp_path / "a.dcm").pixels[0].T, ROWS)


def test_a_file_without_spacing_is_a_picture(tmp_path):
    path = dicom(tmp_path / "a.dcm", ROWS, SCREENSHOT)
    assert read_scan(path).geometry.unit == "px"
    with pytest.raises(InputError, match="spacing_mm"):
        read_scan(path, unit="mm")


def test_radiographs_in_one_folder_are_cases_of_their_own(tmp_path):
    for name in ("1.2.840.1", "1.2.840.2"):
        dicom(tmp_path / name, ROWS, RADIOGRAPH, ImagerPixelSpacing=[0.1, 0.2])
    assert [case.name for case in find_inputs([tmp_path])] == ["1.2.840.1", "1.2.840.2"]
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\n1.2.840.2,tip,2,1\n")
    assert states(read_dataset(tmp_path)) == {"tip": (2, 1, 0)}


def test_a_data_set_of_series_folders(tmp_path):
    dicom_series(tmp_path / "p.a", volume())
    markups(tmp_path / "p.a.mrk.json", {"tip": (10, -20, 30)})
    dataset = read_dataset(tmp_path)
    assert (dataset.unit, dataset.dimension, states(dataset)) == ("mm", 3, {"tip": (10, -20, 30)})


def test_a_calibrated_spacing_overrides_the_detectors_except_in_markups(tmp_path):
    path = dicom(tmp_path / "a.dcm", ROWS, RADIOGRAPH, PixelSpacing=[0.17, 0.16], ImagerPixelSpacing=[0.2, 0.2])
    geometry = read_scan(path).geometry
    point = geometry.from_index([(10, 20)])
    np.testing.assert_allclose(geometry.spacing, (0.16, 0.17))
    np.testing.assert_allclose(geometry.to_user(point), [(1.6, 3.4, 0)])
    shown = sitk.ReadImage(path).TransformIndexToPhysicalPoint((10, 20, 0))
    np.testing.assert_allclose(geometry.to_physical(point), [shown])
    edit(path, PixelSpacing=[0, 0])
    np.testing.assert_allclose(read_scan(path).geometry.spacing, (0.2, 0.2))


FRAMES = noise(5, 30, 40, dtype="i4")
AXIAL = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
ENHANCED_CT, MULTIFRAME_SCREENSHOT = f"{CT}.1", f"{SCREENSHOT}.3"


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return [dataset]


def enhanced(path, heights):
    shared = item(
        PixelMeasuresSequence=item(PixelSpacing=[0.4, 0.5], SliceThickness=2), PlaneOrientationSequence=item(**AXIAL)
    )
    frames = [item(PlanePositionSequence=item(ImagePositionPatient=[1, 2, z]))[0] for z in heights]
    return dicom(
        path, FRAMES, ENHANCED_CT, SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=frames
    )


@pytest.mark.parametrize("kind", [CT, ENHANCED_CT, SCREENSHOT, MULTIFRAME_SCREENSHOT])
@pytest.mark.parametrize("tags", [{"SliceThickness": 0.3}, {"SliceThickness": 2, "SpacingBetweenSlices": 0.3}])
def test_frames_are_as_far_apart_as_the_header_says(tmp_path, kind, tags):
    path = dicom(tmp_path / "a.dcm", FRAMES, kind, PixelSpacing=[0.4, 0.5], **AXIAL, **tags)
    geometry = read_scan(path).geometry
    point = geometry.from_index([(2, 3, 4)])
    np.testing.assert_allclose(geometry.to_user(point), [(1, 1.2, 1.2)])
    shown = sitk.ReadImage(path).TransformIndexToPhysicalPoint((2, 3, 4))
    np.testing.assert_allclose(geometry.to_physical(point), [shown])


@pytest.mark.parametrize("step", [0.7, -0.7])
def test_frames_with_positions_of_their_own_lie_there(tmp_path, step):
    scan = read_scan(enhanced(tmp_path / "a.dcm", [round(9 + step * frame, 3) for frame in range(5)]))
    np.testing.assert_array_equal(scan.pixels[0].T, FRAMES)
    np.testing.assert_allclose(scan.geometry.from_index([(2, 3, 4)]), [(2, 3.2, 9 + 4 * step)])


@pytest.mark.parametrize("heights", [[0, 1, 2, 4, 5], [0, 1, 2, 1, 0]])
def test_frames_that_are_no_even_stack_are_refused(tmp_path, heights):
    with pytest.raises(InputError, match="evenly spaced"):
        read_scan(enhanced(tmp_path / "a.dcm", heights))


def test_frames_of_unknown_distance_are_not_in_millimetres(tmp_path):
    assert read_scan(dicom(tmp_path / "a.dcm", FRAMES, PixelSpacing=[0.4, 0.5])).geometry.unit == "px"
