"""Models and segmenters of middle slices or central slabs, on whole volumes."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.confidence.anchor import Anchor
from LandmarkCRFLib.data.phantoms import segmented_phantom
from LandmarkCRFLib.model.slice_search import SliceSearch
from LandmarkCRFLib.segmentation.schemas import GrowthConfig
from Testing.model.test_frames import QUICK_SEGMENTER, dice, label_map, write_dataset

V1 = Path(__file__).parents[1] / "compatibility" / "v1"


def volume(seed, sway=0.0, gap=1.5):
    """A spine whose lateral place varies by `sway` mm along it. Returns the image, the positions and the label map."""
    image, positions, masks = segmented_phantom(seed, 3, spacing=(gap, 1.5, 1.5), landmarks=4, crop=False)
    heights = image.GetOrigin()[2] + 1.5 * np.arange(image.GetSize()[2])
    shifts = sway * np.sin((heights - heights[0]) / 45)

    def swayed(array, order):
        rows = zip(array, shifts / gap, strict=True)
        moved = sitk.GetImageFromArray(
            np.array([ndimage.shift(row, (0, by), None, order, "nearest") for row, by in rows])
        )
        moved.CopyInformation(image)
        return moved

    positions = {name: (x + np.interp(z, heights, shifts), y, z) for name, (x, y, z) in positions.items()}
    return swayed(sitk.GetArrayFromImage(image), 1), positions, swayed(label_map(masks), 0)


def central(seed, half):
    image, positions, labels = volume(seed)
    middle = image.TransformPhysicalPointToIndex(positions["L5-S1"])[0]
    kept = slice(middle - half, middle + half + 1)
    return image[kept], positions, labels[kept]


@pytest.fixture(scope="module")
def slices(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("slices"), (central(seed, 0) for seed in range(10)))


@pytest.fixture(scope="module")
def model(slices, tmp_path_factory):
    lcrf.train(slices, settings={"effort": 0.15}).save(path := tmp_path_factory.mktemp("model") / "m.lcrf")
    return lcrf.load_model(path)


@pytest.fixture(scope="module")
def segmenter(slices, tmp_path_factory):
    lcrf.train_segmenter(slices, settings=QUICK_SEGMENTER).save(path := tmp_path_factory.mktemp("s") / "s.lcrf")
    return lcrf.load_segmenter(path)


def worst_error(found, truth):
    return max(math.dist(found[name], at) for name, at in truth.items())


@pytest.mark.parametrize(("sway", "gap"), [(0, 1.5), (0, 4.5), (14, 1.5), (14, 4.5)])
def test_each_landmark_finds_its_own_slice(model, sway, gap):
    image, truth, _ = volume(100, sway, gap)
    assert worst_error(model.predict(image).positions, truth) < 3


def test_neither_storage_order_nor_a_tilted_header_changes_the_voxels_found(model):
    image, _, _ = volume(101, 10, 3.0)
    expected = model.predict(image).positions
    assert worst_error(model.predict(sitk.DICOMOrient(image, "PIR")).positions, expected) < 0.5
    indices = {name: image.TransformPhysicalPointToContinuousIndex(at) for name, at in expected.items()}
    image.SetDirection(Rotation.from_euler("z", 25, degrees=True).as_matrix().ravel())
    moved = {name: image.TransformContinuousIndexToPhysicalPoint(at) for name, at in indices.items()}
    assert worst_error(model.predict(image).positions, moved) < 0.01


@pytest.mark.parametrize("degrees", [-40, 30])
def test_a_scan_that_is_tilted_within_the_plane_is_turned_upright(model, degrees):
    for image, truth, _ in (volume(100, gap=4.5), central(100, 0)):
        indices = {name: image.TransformPhysicalPointToContinuousIndex(at) for name, at in truth.items()}
        image.SetDirection(Rotation.from_euler("x", degrees, degrees=True).as_matrix().ravel())
        moved = {name: image.TransformContinuousIndexToPhysicalPoint(at) for name, at in indices.items()}
        assert worst_error(model.predict(image).positions, moved) < 3


def test_a_pin_keeps_its_depth_and_the_heatmap_peaks_at_a_disc(model):
    image, truth, _ = volume(100, 14, 3.0)
    result, pin = model.predict(image), tuple(np.add(truth["L4-L5"], (9, 0, 0)))
    pinned = result.resolve({"L4-L5": pin})
    assert pinned.geometry.to_user(pinned.points)[1] == pytest.approx(pin)
    assert worst_error(pinned.positions, truth | {"L4-L5": pin}) < 3
    heatmap = result.heatmap("L5-S1")
    values = sitk.GetArrayFromImage(heatmap).T
    peak = heatmap.TransformIndexToPhysicalPoint(np.argwhere(values == values.max())[0].tolist())
    assert math.dist(peak, truth["L5-S1"]) < 8


def test_the_confidence_is_capped_unless_the_anchor_is_well_in_view_or_a_pin_gives_the_count(model):
    confidence = replace(model.predictor.confidence, anchor=Anchor(0, margin=30))
    anchored = replace(model, predictor=replace(model.predictor, confidence=confidence))
    image, truth, _ = central(100, 0)
    assert anchored.predict(image).confidence == model.predict(image).confidence
    lowest = image.TransformPhysicalPointToIndex(truth["L5-S1"])[2]
    for start in (lowest - 14, lowest + 8):
        result = anchored.predict(image[:, :, start:])
        assert max(result.confidence.values()) <= 0.5
    pins = {"L4-L5": truth["L4-L5"]}
    assert result.resolve(pins).confidence == model.predict(image[:, :, start:]).resolve(pins).confidence


def test_tps_is_refused_for_a_volume(model, tmp_path):
    model.save(tmp_path / "m.lcrf")
    sitk.WriteImage(volume(100, gap=4.5)[0], tmp_path / "a.nrrd")
    (failure,) = lcrf.predict_batch(tmp_path / "m.lcrf", tmp_path / "a.nrrd", tmp_path / "out", tps=True).failures
    assert "is a volume, and TPS" in failure


def test_a_blank_volume_has_no_landmark(model):
    assert not any(model.predict(sitk.Image(2, 90, 120, sitk.sitkUInt8)).positions.values())


def test_a_model_of_the_first_release_tries_every_plane():
    image, truth, _ = segmented_phantom(100, 3, spacing=2.0, landmarks=4, crop=False)
    assert worst_error(lcrf.load_model(V1 / "models/trees.lcrf").predict(image).positions, truth) < 6


def test_the_depths_marginals_are_those_of_brute_force():
    random, search = np.random.default_rng(0), SliceSearch()
    points, offsets = np.array([[0, 0], [30, 0], [12, 0], [12, 15]]), np.arange(5.0) * 4
    logits, edges = random.normal(0, 2, (4, 5)), [(0, 2), (1, 2), (2, 3)]
    expected = np.zeros((4, 5))
    for labels in map(np.array, product(range(5), repeat=4)):
        slopes = [(offsets[labels[a]] - offsets[labels[b]]) / math.dist(points[a], points[b]) for a, b in edges]
        weight = np.exp(-search.bending_cost * np.square(slopes).sum()) / np.prod(1 + np.exp(-logits[range(4), labels]))
        expected[range(4), labels] += weight
    np.testing.assert_allclose(search.marginals(logits, points, offsets), expected / expected[0].sum(), atol=1e-9)


@pytest.mark.parametrize("gap", [1.5, 4.5])
def test_a_segmenter_of_slices_finds_whole_structures(segmenter, gap):
    image, truth, labels = volume(100, 8, gap)
    masks = segmenter.segment(image, truth)
    assert dice(masks, sitk.GetArrayFromImage(labels)) > 0.75
    assert segmenter.measure(masks, truth)["L4-L5"].mean_height == pytest.approx(4.7, abs=1.2)


def test_a_segmenter_of_slabs_does_not_cut_structures_off(tmp_path):
    slabs = write_dataset(tmp_path, (central(seed, 2) for seed in range(4)))
    segmenter = lcrf.train_segmenter(slabs, settings=QUICK_SEGMENTER | {"steps": 80})
    image, truth, labels = volume(100)
    labels = sitk.GetArrayFromImage(labels)
    whole, cut = (
        dice(one.segment(image, truth), labels)
        for one in (segmenter, replace(segmenter, sections=None, growth=GrowthConfig(steps=0)))
    )
    assert whole > 0.85 and cut < 0.75


def test_a_structure_larger_than_the_patch_is_not_cut_off(segmenter):
    image, truth, labels = central(100, 0)
    for each in (image, labels):
        each.SetOrigin((0, 0, 0))
        each.SetSpacing((1.5, 2.4, 1.5))
    centres = ndimage.center_of_mass(array := sitk.GetArrayFromImage(labels), array, range(1, 5))
    truth = {
        name: image.TransformContinuousIndexToPhysicalPoint(at[::-1]) for name, at in zip(truth, centres, strict=True)
    }
    length = 2.4 * np.mean([max(mask.voxels.shape) for mask in segmenter.segment(image, truth).values()])
    assert length > 2 * segmenter.patch.half_extent.max() + 2
