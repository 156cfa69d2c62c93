"""Slicer's own readers and writers are the judges of our files and coordinates."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.io.annotations.markups import read_markups, write_markups
from Testing.data.makers import RADIOGRAPH, TILT, dicom, dicom_series, noise, volume

slicer = pytest.importorskip("slicer")
vtk = pytest.importorskip("vtk")

RAS = np.array([-1, -1, 1])


def nodes(kind, storage_kind, path):
    scene = slicer.vtkMRMLScene()
    node, storage = scene.AddNode(getattr(slicer, kind)()), scene.AddNode(getattr(slicer, storage_kind)())
    storage.SetFileName(str(path))
    return scene, node, storage


def test_slicer_reads_our_markups(tmp_path):
    geometry = read_scan(volume()).geometry
    names = ['Höhe, "links"', "=1+1"]
    write_markups(tmp_path / "a.mrk.json", names, np.array([(1.5, -2, 3), (np.nan,) * 3]), geometry)
    _scene, node, storage = nodes(
        "vtkMRMLMarkupsFiducialNode", "vtkMRMLMarkupsJsonStorageNode", tmp_path / "a.mrk.json"
    )
    assert storage.ReadData(node)
    assert [node.GetNthControlPointLabel(index) for index in range(node.GetNumberOfControlPoints())] == names
    assert tuple(node.GetNthControlPointPosition(0)) == (-1.5, 2, 3)
    assert [node.GetNthControlPointPositionStatus(index) for index in (0, 1)] == [
        node.PositionDefined,
        node.PositionMissing,
    ]


@pytest.mark.parametrize("system", ["RAS", "LPS"])
@pytest.mark.parametrize(
    ("name", "kind"), [("a.mrk.json", "vtkMRMLMarkupsJsonStorageNode"), ("a.fcsv", "vtkMRMLMarkupsFiducialStorageNode")]
)
def test_we_read_slicers_markups(tmp_path, name, kind, system):
    _scene, node, storage = nodes("vtkMRMLMarkupsFiducialNode", kind, tmp_path / name)
    for label in ('Höhe, "links"', "gone", "open"):
        node.AddControlPoint((-1.5, 2, 3), label)
    node.SetNthControlPointDescription(0, "seen, twice")
    node.SetNthControlPointPositionMissing(1)
    node.UnsetNthControlPointPosition(2)
    getattr(storage, f"Use{system}On")()
    assert storage.WriteData(node)
    listed = read_markups(tmp_path / name)
    assert list(listed.labels.values()) == ['Höhe, "links"', "gone", "open"]
    assert listed.positions == {'höhe, "links"': (1.5, -2, 3), "gone": None}


def assert_placed_as_in_slicer(source, *files):
    _scene, node, storage = nodes("vtkMRMLScalarVolumeNode", "vtkMRMLVolumeArchetypeStorageNode", files[0])
    storage.SetSingleFile(len(files) == 1)
    for file in files:  # in order, as the DICOM browser hands them over
        storage.AddFileName(str(file))
    assert storage.ReadData(node)
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    indices = np.indices(node.GetImageData().GetDimensions()).reshape(3, -1).T.tolist()
    scan = read_scan(source)
    physical = [RAS * matrix.MultiplyPoint((*index, 1))[:3] for index in indices]
    ours = scan.geometry.to_index(scan.geometry.from_physical(physical))
    np.testing.assert_allclose(ours, ours.round(), atol=1e-3)
    expected = [node.GetImageData().GetScalarComponentAsDouble(*index, 0) for index in indices]
    np.testing.assert_array_equal(scan.pixels[0][tuple(ours.round().astype(int).T)], expected)


@pytest.mark.parametrize(("sform_code", "qform_code"), [(1, 1), (2, 1), (2, 0), (0, 1), (0, 0), (4, 2)])
@pytest.mark.parametrize("skew", [0, 1e-5])
def test_nifti_whose_forms_differ(tmp_path, sform_code, qform_code, skew):
    image = nibabel.Nifti1Image(noise(4, 5, 6), None)
    image.set_qform(nibabel.affines.from_matvec(np.diag([-2, 3, 4]), (1, 2, 3)), qform_code)
    image.set_sform(nibabel.affines.from_matvec(TILT * (2, 3, 4) + skew, (10, 20, 30)), sform_code)
    nibabel.save(image, tmp_path / "a.nii.gz")
    assert_placed_as_in_slicer(tmp_path / "a.nii.gz", tmp_path / "a.nii.gz")


@pytest.mark.parametrize("image", [sitk.Flip(volume(), (True, False, False)), volume((6, 1, 8)), volume()[:, :, 2]])
def test_left_handed_volumes_and_slices(tmp_path, image):
    if image.GetDimension() == 2:
        image.SetDirection((0, 1, -1, 0))
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    assert_placed_as_in_slicer(tmp_path / "a.nrrd", tmp_path / "a.nrrd")


@pytest.mark.parametrize("tags", [["ImagerPixelSpacing"], ["PixelSpacing"], ["ImagerPixelSpacing", "PixelSpacing"], []])
def test_radiographs(tmp_path, tags):
    spacings = {tag: [0.1 * number, 0.3] for number, tag in enumerate(tags, 1)}
    path = dicom(tmp_path / "a.dcm", noise(5, 6), RADIOGRAPH, "MONOCHROME1", **spacings)
    assert_placed_as_in_slicer(path, path)


def test_a_dicom_series(tmp_path):
    assert_placed_as_in_slicer(tmp_path, *dicom_series(tmp_path, volume()))
