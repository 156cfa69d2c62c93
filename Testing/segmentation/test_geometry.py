"""Orientation, patches, projection and measures, on shapes whose answers are known."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.data.cases import Case
from LandmarkCRFLib.data.scan import Scan
from LandmarkCRFLib.evaluation.overlap import overlap
from LandmarkCRFLib.geometry.masks import Mask, box_at
from LandmarkCRFLib.io.images.itk import grid_of
from LandmarkCRFLib.segmentation.measures import measure
from LandmarkCRFLib.segmentation.orientation import mean_rotation, principal_axes
from LandmarkCRFLib.segmentation.placement import fit_placement, local_pose
from LandmarkCRFLib.segmentation.plan import make_plan
from LandmarkCRFLib.segmentation.schemas import HistogramConfig, MeasureConfig, PlacementConfig, ProjectionConfig
from LandmarkCRFLib.segmentation.structures import Structure

torch = pytest.importorskip("torch")

from LandmarkCRFLib.segmentation.intensity import HistogramMatcher, patch_quantiles  # noqa: E402
from LandmarkCRFLib.segmentation.loss import generalized_dice_loss  # noqa: E402
from LandmarkCRFLib.segmentation.patches import crop_around, patch_coordinates  # noqa: E402
from LandmarkCRFLib.segmentation.projection import ProbabilityMap, project, resolve_overlaps  # noqa: E402
from LandmarkCRFLib.segmentation.vnet import VNet, majority_vote  # noqa: E402


def rotation(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True).as_matrix()


def grid(size=(30, 64, 50), spacing=(2, 1, 1.2), axes=None):
    """Centred on the origin."""
    image, axes = sitk.Image(size, sitk.sitkUInt8), np.eye(len(size)) if axes is None else axes
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel().tolist())
    image.SetOrigin((-axes @ ((np.array(size) - 1) / 2 * spacing)).tolist())
    return grid_of(image, "a").geometry("a")


def voxels_of(geometry):
    return geometry.from_index(np.moveaxis(np.indices(geometry.size), 0, -1))


def puck(geometry, axes, centre=0, radii=(22, 16), height=8):
    level = (voxels_of(geometry) - centre) @ axes
    return Mask.of((np.linalg.norm(level[..., :-1] / radii, axis=-1) < 1) & (np.abs(level[..., -1]) < height / 2))


def one_structure(geometry, axes, **settings):
    structure = Structure(Case("a", ()), geometry, np.array([(3.0, -2, 1)]), 0, puck(geometry, axes))
    model = fit_placement([structure])
    return structure, model.place(structure.points, 0), make_plan([structure], model, settings)


@pytest.mark.parametrize("lengths", [(9, 6, 2), (2, 9, 6), (6, 2, 9)])
def test_axes_follow_the_anatomy_wherever_the_shape_is_thinnest(lengths):
    truth = rotation("xyz", (20, -12, 15))
    axes = principal_axes(truth @ np.diag(np.square(lengths)) @ truth.T)
    np.testing.assert_allclose(axes.rotation, truth, atol=1e-9)
    np.testing.assert_allclose(axes.lengths, lengths)


def test_tilts_on_both_sides_of_45_degrees_average_to_45():
    lengths = np.array([9.0, 8, 2])
    found = [principal_axes(rotation("x", a) @ np.diag(lengths**2) @ rotation("x", a).T, lengths) for a in (38, 52)]
    np.testing.assert_allclose(mean_rotation(found, 0.25), rotation("x", 45), atol=0.01)


def test_a_round_shape_is_not_rotated():
    found = principal_axes(rotation("z", 40) @ np.diag([81.0, 80, 4]) @ rotation("z", 40).T)
    np.testing.assert_allclose(mean_rotation([found], 0.25), np.eye(3), atol=0.01)


def test_neighbours_rotate_the_patch_and_a_misplaced_one_does_not():
    shape = np.column_stack([np.zeros(6), np.zeros(6), 30.0 * np.arange(6)])
    config = PlacementConfig(scale_with_landmarks=False)
    bent = np.vstack([shape[:3] @ rotation("x", 25).T, shape[3:]])
    np.testing.assert_allclose(local_pose(bent, shape, 1, config).rotation, rotation("x", 25), atol=0.01)
    np.testing.assert_allclose(local_pose(bent, shape, 4, config).rotation, np.eye(3), atol=0.01)
    wrong = shape.copy()
    wrong[0] = (0, 90, 60)
    assert np.degrees(local_pose(wrong, shape, 1, config).angle) < 20


@pytest.mark.parametrize(("ratio", "degrees"), [(0.0499, 0), (0.0501, 40)])
def test_neighbours_on_a_line_give_no_rotation_around_it(ratio, degrees):
    offset = 30 * np.sqrt(3 * ratio)  # gives the covariance's second eigenvalue that ratio to its first
    shape = np.array([(0, 0, -30), (offset, 0, 0), (0, 0, 30)])
    pose = local_pose(shape @ rotation("z", 40).T, shape, 1, PlacementConfig(False, collinear=0.05))
    np.testing.assert_allclose(pose.rotation, rotation("z", degrees), atol=1e-6)


def test_patches_grow_with_the_case_only_if_the_structures_do():
    geometry, level = grid((120, 200), (1, 1)), np.eye(2)
    for grows in (False, True):
        structures = []
        for scale in (0.7, 1.0, 1.5):
            points, own = scale * np.array([(0.0, -40), (0, 0), (0, 40)]), scale if grows else 1
            masks = [puck(geometry, level, point, (20 * own,), 10 * own) for point in points]
            structures += [Structure(Case(str(scale), ()), geometry, points, *pair) for pair in enumerate(masks)]
        assert fit_placement(structures).config.scale_with_landmarks == grows


@pytest.mark.parametrize("stored", [np.eye(3), rotation("xyz", (10, 5, -8)) * (1, -1, 1)])
def test_a_patch_is_aligned_and_centred_and_comes_back_in_place(stored):
    geometry, tilt = grid(axes=stored), rotation("x", 30)
    structure, placement, plan = one_structure(geometry, tilt)
    patch = plan.patch_config()
    np.testing.assert_allclose(placement.axes, tilt, atol=0.05)
    np.testing.assert_allclose(placement.centre, 0, atol=0.2)
    assert np.all(patch.half_extent > (22, 16, 4)) and np.all(patch.half_extent < (30, 24, 11))

    ramps = Scan(np.moveaxis(voxels_of(geometry), -1, 0), geometry, "a")
    values, inside = crop_around(ramps, placement, patch, mask=structure.mask).resample()
    wanted = patch_coordinates(patch).numpy()[..., :3] @ placement.axes.T + placement.centre
    within = np.all(np.abs(geometry.to_index(wanted) - (np.array(geometry.size) - 1) / 2) < 14, axis=-1)
    np.testing.assert_allclose(values[:3].movedim(0, -1).numpy()[within], wanted[within], atol=1e-3)
    assert inside.numpy()[within].all()
    back = resolve_overlaps({"a": project(values[3].numpy(), placement, patch, geometry, ProjectionConfig(True))})["a"]
    assert overlap(back, structure.mask, geometry).dice > 0.985


def test_a_patch_may_reach_outside_and_be_coarser_than_the_image():
    geometry = grid((11, 64, 50), (2, 1, 1))
    _, placement, plan = one_structure(geometry, np.eye(3), spacing=(2.0, 3.0, 3.0), patch=(20, 10, 8))
    patch = plan.patch_config()
    ramps = Scan(np.moveaxis(voxels_of(geometry), -1, 0), geometry, "a")
    crop = crop_around(ramps, placement, patch, margin=6)
    values, inside = crop.resample()
    assert crop.values.shape[2] < 20
    assert inside[5:15].all() and not inside[:4].any() and not inside[16:].any()
    np.testing.assert_allclose(values[1, 10, :, 4], 3 * (np.arange(10) - 4.5), atol=0.1)
    assert crop_around(ramps, placement._replace(centre=np.array([99.0, 0, 0])), patch) is None


def test_matching_gives_each_channel_the_reference_quantiles():
    geometry = grid()
    _, placement, plan = one_structure(geometry, np.eye(3))
    ramp = voxels_of(geometry)[..., 1]
    scan = Scan(np.stack([np.exp(ramp / 20), 500 * ramp, 0 * ramp]), geometry, "a")
    crop, config = crop_around(scan, placement, plan.patch_config()), HistogramConfig(plan.quantiles)
    reference = np.tile(np.linspace(-2, 2, plan.quantiles), (3, 1))
    matched = patch_quantiles(HistogramMatcher(config, reference).match(crop), 3, config)
    np.testing.assert_allclose(matched, reference * [[1], [1], [0]], atol=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_each_voxel_goes_to_the_most_probable_structure_unless_it_is_fixed(seed):
    random = np.random.default_rng(seed)
    whole, maps = np.zeros((5, 12, 12)), {}
    for number in range(1, 5):
        box = box_at(tuple(random.integers(0, 6, 2).tolist()), (6, 6))
        whole[number][box] = random.choice([0, 0.6, 0.8, 1.0], (6, 6))
        maps[str(number)] = ProbabilityMap(box, whole[number][box])
    fixed = Mask((4, 4), np.ones((2, 3), bool))
    whole[0][fixed.box] = 2
    for name, mask in resolve_overlaps(maps, [fixed]).items():
        assert np.array_equal(mask.within(box_at((0, 0), (12, 12))), whole.argmax(0) == int(name))


def test_the_vote_is_the_majority():
    probabilities = np.random.default_rng(0).random((5, 200))
    assert np.array_equal(majority_vote(probabilities) > 0.5, (probabilities > 0.5).sum(0) >= 3)


def test_volume_and_height_of_a_tilted_puck():
    geometry = grid((70, 70, 60), (0.8, 0.8, 0.8))
    found = measure(puck(geometry, rotation("x", 25)), geometry, rotation("x", 15), MeasureConfig())
    assert found == (pytest.approx(np.pi * 22 * 16 * 8, rel=0.01), pytest.approx(8, rel=0.04), "mm")
    picture = grid_of(sitk.Image(50, 50, sitk.sitkUInt8), "a").geometry("a", "px", spacing_mm=0.5)
    bar = Mask((3, 3), np.ones((30, 6), bool))
    assert measure(bar, picture, np.eye(2), MeasureConfig()) == (45, pytest.approx(3), "mm")


def test_the_loss_is_that_of_its_definition():
    probability, target, valid = torch.rand(3, 1, 40, generator=torch.Generator().manual_seed(0)).double()
    target, valid = (target > 0.7).double(), (valid > 0.2).double()
    found, true = (torch.stack([some[valid > 0], 1 - some[valid > 0]]) for some in (probability, target))
    weights = true.sum(1) ** -2
    wanted = 1 - 2 * (weights @ (found * true).sum(1)) / (weights @ (found + true).sum(1))
    assert float(generalized_dice_loss(probability, target, valid)) == pytest.approx(float(wanted))


@pytest.mark.parametrize("patch", [(5, 21, 12), (16, 16, 16)])
def test_the_network_answers_every_voxel_of_thick_slices(patch):
    plan = one_structure(grid(), np.eye(3), spacing=(5.0, 1.0, 1.0), patch=patch, widths=(4, 4, 4))[2]
    network = VNet(plan.vnet_config(()), 2)
    assert network.upscale == (1, 2, 2)
    assert network(torch.zeros(2, 6, *patch)).shape == (2, *patch)
