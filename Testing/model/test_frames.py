"""Models and segmenters see an image in the plane and at the pixel size of their training images."""

import math
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import segmented_phantom
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.geometry.grids import Grid
from LandmarkCRFLib.geometry.pixel_scale import PixelScale
from LandmarkCRFLib.geometry.planes import in_plane_axes, mean_plane

QUICK_SEGMENTER = {"steps": 120, "widths": [16, 16], "batch": 4}


def write_dataset(folder, cases, spacing_mm=""):
    """`cases` yields the image, the positions and the label map."""
    rows, table = ["case,landmark,x,y,z"], ["case,image,labels,spacing_mm"]
    for number, (image, positions, labels) in enumerate(cases):
        name = f"{number}.png" if spacing_mm else f"{number}.nrrd"
        sitk.WriteImage(image, folder / name)
        sitk.WriteImage(labels, folder / f"labels{name}")
        table.append(f"{number},{name},labels{name},{spacing_mm}")
        rows += [f"{number},{key},{','.join(map(str, (*at, '')[:3]))}" for key, at in positions.items()]
    (folder / "landmarks.csv").write_text("\n".join(rows))
    (folder / "cases.csv").write_text("\n".join(table))
    (folder / "labels.csv").write_text("\n".join(["value,name", *(f"{k},{key}" for k, key in enumerate(positions, 1))]))
    return lcrf.read_dataset(folder)


def label_map(masks):
    return sum(k * sitk.GetArrayFromImage(masks.image(name)) for k, name in enumerate(masks, 1)).astype(np.uint8)


def phantom(seed, spacing):
    """The pixels, each disc's index and the label map."""
    image, positions, masks = segmented_phantom(seed, spacing=spacing, landmarks=4, crop=False)
    labels = label_map(masks)
    indices = {name: image.TransformPhysicalPointToContinuousIndex(at) for name, at in positions.items()}
    return sitk.GetArrayFromImage(image), indices, labels


def picture(seed):
    pixels, indices, labels = phantom(seed, 1.5)
    return sitk.GetImageFromArray(pixels), indices, sitk.GetImageFromArray(labels)


def oblique(seed, degrees, flipped=False):
    """A slice that is turned from coronal towards sagittal, with its rows stored backwards if `flipped`."""
    pixels, indices, labels = phantom(seed, 1.5)
    turn = Rotation.from_euler("z", -degrees, degrees=True).as_matrix()
    image, labels = (sitk.GetImageFromArray(array[None]) for array in (pixels, labels))
    for each in (image, labels):
        each.SetSpacing((1.5, 1.5, 4))
        each.SetDirection((turn @ [[1, 0, 0], [0, 0, 1], [0, -1, 0]]).ravel())
    positions = {name: image.TransformContinuousIndexToPhysicalPoint((*at, 0)) for name, at in indices.items()}
    return (image[::-1], positions, labels[::-1]) if flipped else (image, positions, labels)


def medical(seed, spacing, header):
    pixels, indices, labels = phantom(seed, spacing)
    image = sitk.GetImageFromArray(pixels)
    image.SetSpacing(np.broadcast_to(header, 2).tolist())
    return image, {name: image.TransformContinuousIndexToPhysicalPoint(at) for name, at in indices.items()}, labels


def dice(masks, labels):
    found = label_map(masks).reshape(labels.shape)
    return 2 * ((found == labels) & (labels > 0)).sum() / ((found > 0).sum() + (labels > 0).sum())


@pytest.fixture(scope="module")
def slices(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("slices"), (oblique(k, 40 + 0.7 * k, k % 2) for k in range(10)))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("pictures"), map(picture, range(10)), spacing_mm=1.5)


@pytest.fixture(scope="module")
def picture_model(pictures):
    return lcrf.train(pictures, settings={"effort": 0.3})


@pytest.fixture(scope="module")
def picture_segmenter(pictures, tmp_path_factory):
    pytest.importorskip("torch")
    lcrf.train_segmenter(pictures, settings=QUICK_SEGMENTER).save(path := tmp_path_factory.mktemp("s") / "s.lcrf")
    return lcrf.load_segmenter(path)


def test_in_plane_axes_turn_smoothly_with_the_slice_whatever_the_sign_of_its_normal():
    random = np.random.default_rng(0)
    for start in Rotation.random(50, random).as_matrix():
        normal, hinge, _ = start
        reference = mean_plane(np.array([normal, -normal]))
        tilted = Rotation.from_rotvec(np.arange(-75, 76)[:, None] * hinge, degrees=True).apply(normal)
        axes = np.array([in_plane_axes(each * random.choice([-1, 1]), reference) for each in tilted])
        assert np.allclose(axes[75], reference) and np.allclose(np.einsum("nij,nj->ni", axes, tilted), 0)
        assert np.abs(np.diff(axes, axis=0)).max() < 0.08


def test_a_model_has_no_seam_at_45_degrees(slices, tmp_path):
    lcrf.train(slices, settings={"effort": 0.3}).save(tmp_path / "model.lcrf")
    model = lcrf.load_model(tmp_path / "model.lcrf")
    assert model.expected.success > 90
    answers = []
    for degrees, flipped in ((20, False), (44, True), (46, False), (46, True), (80, False)):
        image, truth, _ = oblique(100, degrees, flipped)
        found = model.predict(image).positions
        answers.append([math.dist(found[name], at) for name, at in truth.items()])
    assert np.max(answers) < 3 and np.ptp(answers, axis=0).max() < 0.05


def test_a_segmenter_has_no_seam_at_45_degrees(slices, tmp_path):
    pytest.importorskip("torch")
    lcrf.train_segmenter(slices, settings=QUICK_SEGMENTER).save(tmp_path / "segmenter.lcrf")
    segmenter, scores = lcrf.load_segmenter(tmp_path / "segmenter.lcrf"), []
    for degrees in (44, 46, 80):
        image, truth, labels = oblique(100, degrees)
        masks = segmenter.segment(image, truth)
        scores.append(dice(masks, sitk.GetArrayFromImage(labels)))
        assert list(segmenter.segment(image, truth, only=[], keep=masks)) == list(truth)
    assert min(scores) > 0.8 and np.ptp(scores) < 1e-3


# The true pixel size, the header's, and the size that the result must report.
HEADERS = [
    (0.5, 0.5, 0.5),
    (1.5, 1.5, 1.5),
    (1.0, 1.0, 1.0),
    ((0.5, 1.5), (0.5, 1.5), 0.5),
    (1.5, 1.0, None),  # a converted picture
    (1.5, 25.4 / 72, None),
]


@pytest.mark.parametrize(("spacing", "header", "mm_per_unit"), HEADERS)
def test_a_model_of_pictures_uses_a_headers_pixel_size(picture_model, tmp_path, spacing, header, mm_per_unit):
    image, truth, _ = medical(100, spacing, header)
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    result = picture_model.predict(tmp_path / "scan.nrrd")
    errors = np.array([np.subtract(result.positions[name], at) for name, at in truth.items()]) / header * spacing
    assert np.abs(errors).max() < 3 and result.geometry.mm_per_unit == mm_per_unit


@pytest.mark.parametrize(("spacing", "header", "mm_per_unit"), HEADERS)
def test_a_segmenter_of_pictures_uses_a_headers_pixel_size(picture_segmenter, spacing, header, mm_per_unit):
    image, truth, labels = medical(100, spacing, header)
    masks = picture_segmenter.segment(image, truth)
    assert dice(masks, labels) > 0.8
    name = next(iter(truth))
    area, _, unit = picture_segmenter.measure(masks, truth)[name]
    pixel = np.prod(np.broadcast_to(spacing, 2)) if mm_per_unit else 1
    assert (area, unit) == (pytest.approx(masks[name].count * pixel), "mm" if mm_per_unit else "px")


def test_a_given_pixel_size_overrides_the_header(picture_model, tmp_path):
    image, truth, _ = medical(100, 0.5, 3.0)
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    found = picture_model.predict(tmp_path / "scan.nrrd", spacing_mm=0.5).positions
    assert max(math.dist(found[name], at) for name, at in truth.items()) / 6 < 3


def test_a_pose_search_reaches_a_pixel_size_beyond_its_range(pictures, tmp_path):
    model = lcrf.train(pictures, settings={"effort": 0.3, "search_scaling": 1.3})
    pixels, truth, _ = phantom(100, 0.5)
    Image.fromarray(pixels).save(tmp_path / "fine.png")
    found = model.predict(tmp_path / "fine.png", spacing_mm=0.5).positions
    assert max(math.dist(found[name], at) for name, at in truth.items()) * 0.5 < 3


def test_the_models_radius_is_the_same_length_at_every_pixel_size(picture_model, tmp_path):
    pixels, indices, labels = phantom(100, 0.5)
    fine = write_dataset(tmp_path, [(sitk.GetImageFromArray(pixels), indices, sitk.GetImageFromArray(labels))], 0.5)
    assert lcrf.evaluate(picture_model, fine).outcomes.radii.item() == pytest.approx(picture_model.plan.radius * 1.5)


@pytest.mark.parametrize(("zoomed", "expected"), [(True, [1, 1, 1, 0.125]), (False, [2, 1, 0.5, 0.125])])
def test_pictures_are_rescaled_only_if_that_makes_the_training_shapes_more_alike(zoomed, expected):
    sizes, grid = np.array([0.5, 1, 2, 8]), Grid((9, 9), np.eye(2, 3), "px")
    geometries = [grid.geometry("", spacing_mm=size) for size in sizes]
    shapes = np.random.default_rng(0).normal(size=(4, 2)) / sizes[:3, None, None] ** (not zoomed)
    assert list(map(PixelScale.fit(geometries[:3], shapes).magnification, geometries)) == expected


@pytest.mark.parametrize(("header", "expected"), [(1.0, 0.1), (25.4 / 96, 0.1), (0.5, 0.5)])
def test_a_given_pixel_size_replaces_a_placeholder_for_a_model_in_millimetres(tmp_path, header, expected):
    sitk.WriteImage(medical(0, 3, header)[0], tmp_path / "scan.nrrd")
    geometry = read_scan(tmp_path / "scan.nrrd", unit="mm", spacing_mm=0.1).geometry
    assert geometry.spacing == pytest.approx([expected] * 2)
    assert geometry.to_user(geometry.from_index([[1, 2]]))[0] == pytest.approx([header, 2 * header])


def test_a_sagittal_slice_of_one_millimetre_keeps_its_spacing(tmp_path):
    sitk.WriteImage(sitk.Image(1, 20, 30, sitk.sitkUInt8), tmp_path / "scan.nrrd")
    assert read_scan(tmp_path / "scan.nrrd", unit="mm", spacing_mm=0.1).geometry.spacing == pytest.approx([1, 1])


def test_converted_pictures_with_a_pixel_size_are_a_data_set_of_pictures(tmp_path):
    image, positions, _ = medical(0, 1.5, 1.0)
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\na,tip,{},{}".format(*positions["L5-S1"]))
    found = []
    for size in ("", 1, 0.2):
        (tmp_path / "cases.csv").write_text(f"case,image,spacing_mm\na,a.nrrd,{size}")
        dataset = lcrf.read_dataset(tmp_path)
        found.append((dataset.unit, dataset.pixel_scale().mm_per_unit))
    assert found == [("mm", 1), ("mm", 1), ("px", 0.2)]


def test_a_model_of_the_first_release_keeps_ignoring_a_pixel_size_beside_a_header(tmp_path):
    """Its training ignored it too."""
    model = lcrf.load_model(Path(__file__).parents[1] / "compatibility/v1/models/trees.lcrf")
    sitk.WriteImage(medical(0, 1.0, 1.0)[0], path := tmp_path / "a.nrrd")
    assert any((positions := model.predict(path).positions).values())
    assert model.predict(path, spacing_mm=0.2).positions == positions


def test_a_second_channel_from_a_distant_slice_is_refused():
    first, second = oblique(0, 0)[0], oblique(0, 0)[0]
    second.SetOrigin((0, 3, 0))
    assert len(read_scan([first, second]).pixels) == 2
    second.SetOrigin((0, 80, 0))
    with pytest.raises(lcrf.InputError, match="does not cover the same place"):
        read_scan([first, second])
