"""Masks in every form, judged by Slicer's own reader and writer where it has one."""

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.masks import Masks
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.geometry.masks import Mask, box_at
from LandmarkCRFLib.io.annotations.mask_files import read_masks

NAMES = ['Höhe: "links" := 1', "=1+1", "a\\n|b"]


def tilted(size=(12, 10, 8), mirrored=False):
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 200, size[::-1], dtype=np.uint8))
    dimension = len(size)
    turn = sitk.Euler3DTransform((0, 0, 0), 0.3, -0.2, 0.5) if dimension == 3 else sitk.Euler2DTransform((0, 0), 0.4)
    axes = np.reshape(turn.GetMatrix(), (dimension, dimension)) * (-1 if mirrored else 1, 1, 1)[:dimension]
    image.SetDirection(axes.ravel().tolist())
    image.SetSpacing((0.7, 1.1, 2.5)[:dimension])
    image.SetOrigin((5, -40, 17)[:dimension])
    return image


def blobs(size, overlapping):
    arrays = {name: np.zeros(size, bool) for name in NAMES}
    arrays[NAMES[0]][1:4, 2:6] = arrays[NAMES[1]][3 if overlapping else 4 : 8, 4:9] = True
    arrays[NAMES[2]][9:11, 1:3] = True
    return {name: array & (np.random.default_rng(1).random(size) < 0.8) for name, array in arrays.items()}


def masks_of(geometry, arrays):
    return Masks(geometry, {name: Mask.of(array) for name, array in arrays.items()})


def assert_same(masks, arrays):
    assert list(masks) == list(arrays)
    for name, array in arrays.items():
        assert np.array_equal(masks[name].within(box_at((0,) * array.ndim, array.shape)), array), name


def label_map(image, arrays):
    labels = sitk.GetImageFromArray(sum(n * array for n, array in enumerate(arrays.values(), 1)).astype("u1").T)
    labels.CopyInformation(image)
    return labels


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize("size", [(12, 10, 8), (12, 10), (12, 10, 1)])
def test_what_is_saved_is_read_again(tmp_path, size, overlapping):
    geometry = read_scan(tilted(size, mirrored=True)).geometry
    arrays = blobs(geometry.size, overlapping)
    masks_of(geometry, arrays).save(tmp_path / "a.seg.nrrd")
    assert_same(read_masks(tmp_path / "a.seg.nrrd", geometry), arrays)
    masks_of(geometry, {}).save(tmp_path / "a.seg.nrrd")
    assert not read_masks(tmp_path / "a.seg.nrrd", geometry)


@pytest.fixture
def slicer():
    return pytest.importorskip("slicer")


def slicer_node(slicer, path):
    scene = slicer.vtkMRMLScene()
    node, storage = scene.AddNode(slicer.vtkMRMLSegmentationNode()), slicer.vtkMRMLSegmentationStorageNode()
    scene.AddNode(storage).SetFileName(str(path))
    return scene, node, storage


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize(("size", "mirrored"), [((12, 10, 8), False), ((12, 10, 8), True), ((12, 10), False)])
def test_slicer_reads_ours_and_we_read_slicers(tmp_path, slicer, size, mirrored, overlapping, crop):
    import vtk
    from vtk.util.numpy_support import vtk_to_numpy

    geometry, arrays = read_scan(tilted(size, mirrored)).geometry, blobs(size, overlapping)
    masks_of(geometry, arrays).save(tmp_path / "ours.seg.nrrd")
    _scene, node, storage = slicer_node(slicer, tmp_path / "ours.seg.nrrd")
    assert storage.ReadData(node)
    segmentation = node.GetSegmentation()
    assert [segmentation.GetNthSegment(n).GetName() for n in range(segmentation.GetNumberOfSegments())] == NAMES
    for number, array in enumerate(arrays.values()):
        labelmap, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
        node.GetBinaryLabelmapRepresentation(segmentation.GetNthSegmentID(number), labelmap)
        labelmap.GetImageToWorldMatrix(matrix)
        voxels = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1]).T
        ras = [matrix.MultiplyPoint((*index, 1))[:3] for index in np.argwhere(voxels) + labelmap.GetExtent()[::2]]
        indices = geometry.to_index(geometry.from_physical(np.array(ras) * (-1, -1, 1)))
        assert sorted((indices.round(2) + 0.0).tolist()) == np.argwhere(array).tolist()

    segmentation.AddEmptySegment("empty", "nothing drawn")
    storage.SetCropToMinimumExtent(crop)
    storage.SetFileName(str(tmp_path / "slicers.seg.nrrd"))
    assert storage.WriteData(node)
    assert_same(read_masks(tmp_path / "slicers.seg.nrrd", geometry), arrays)


@pytest.mark.parametrize(
    "stored",
    [
        lambda labels: labels,
        lambda labels: sitk.Cast(labels, sitk.sitkFloat32),
        lambda labels: sitk.PermuteAxes(sitk.Flip(labels, (True, False, True)), (2, 0, 1)),
        lambda labels: sitk.Flip(labels, (False, True, False)),
        lambda labels: labels[1:11, 1:, :],
        lambda labels: sitk.Expand(labels, (3, 1, 3), sitk.sitkNearestNeighbor),
    ],
)
def test_a_label_map_is_matched_by_position(tmp_path, stored):
    image = tilted()
    arrays = blobs(image.GetSize(), False)
    sitk.WriteImage(stored(label_map(image, arrays)), tmp_path / "a.nii.gz")
    geometry = read_scan(image).geometry
    assert_same(read_masks(tmp_path / "a.nii.gz", geometry, dict(enumerate(NAMES, 1))), arrays)
    assert list(read_masks(tmp_path / "a.nii.gz", geometry)) == ["1", "2", "3"]
    assert list(read_masks(tmp_path / "a.nii.gz", geometry, {2: "kept", 7: "absent"})) == ["kept"]


def test_a_palette_picture_keeps_its_indices_whatever_the_dpi(tmp_path):
    arrays = blobs((12, 10), False)
    PIL.Image.fromarray(sitk.GetArrayFromImage(tilted((12, 10)))).save(tmp_path / "a.jpg", dpi=(300, 300))
    picture = PIL.Image.fromarray(sitk.GetArrayFromImage(label_map(tilted((12, 10)), arrays)))
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255])
    picture.save(tmp_path / "a_mask.png")
    geometry = read_scan(tmp_path / "a.jpg").geometry
    masks = read_masks(tmp_path / "a_mask.png", geometry, dict(enumerate(NAMES, 1)))
    assert_same(masks, arrays)
    Masks(geometry, masks).save(tmp_path / "b.seg.nrrd")
    assert_same(read_masks(tmp_path / "b.seg.nrrd", geometry), arrays)
    assert sitk.ReadImage(tmp_path / "b.seg.nrrd").GetSpacing()[0] == pytest.approx(25.4 / 300)
    assert read_dataset(tmp_path).names == ("1", "2", "3")

    for name, cause in (("colours.png", "has colours"), ("lossy.jpg", "JPEG changes")):
        picture.convert("RGB").save(tmp_path / name)
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            read_masks(tmp_path / name, geometry)


def test_doubtful_masks_are_refused(tmp_path):
    image = tilted()
    geometry, labels = read_scan(image).geometry, label_map(image, blobs(image.GetSize(), False))
    far = labels[1:]
    far.SetOrigin((900, 0, 0))
    files = {
        "headless.nrrd": (sitk.GetImageFromArray(sitk.GetArrayFromImage(labels)), "another origin"),
        "far.nrrd": (far, "outside the image"),
        "smoothed.nrrd": (sitk.Cast(labels, sitk.sitkFloat32) * 0.3, "whole numbers"),
        "flat.nrrd": (labels[:, :, 2], "12 x 10 pixels"),
        "nameless.seg.nrrd": (labels, "names no segments"),
    }
    for name, (content, cause) in files.items():
        sitk.WriteImage(content, tmp_path / name)
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_masks(tmp_path / name, geometry)
    masks_of(geometry, dict(zip(["L1", "l1 "], blobs(geometry.size, False).values(), strict=False))).save(
        tmp_path / "twice.seg.nrrd"
    )
    (tmp_path / "cut.seg.nrrd").write_bytes((tmp_path / "twice.seg.nrrd").read_bytes()[:-60])
    for name, cause in (("twice", "two structures"), ("cut", "cannot be read"), ("none", "no such file")):
        with pytest.raises(InputError, match=cause):
            read_masks(tmp_path / f"{name}.seg.nrrd", geometry)
