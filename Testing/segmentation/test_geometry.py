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
from LandmarkCRFLib.segmentation.layout import Structure, learn_layout
from LandmarkCRFLib.segmentation.measures import measure
from LandmarkCRFLib.segmentation.orientation import local_pose, mean_turn, principal_axes
from LandmarkCRFLib.segmentation.plan import make_plan

torch = pytest.importorskip("torch")

from LandmarkCRFLib.segmentation.patches import cut, patch_points  # noqa: E402
from LandmarkCRFLib.segmentation.projection import Claim, project, settle, vote  # noqa: E402
from LandmarkCRFLib.segmentation.vnet import VNet, generalized_dice_loss  # noqa: E402


def turn(axis, degrees):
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
    layout = learn_layout([structure])
    return structure, layout.place(structure.points, 0), make_plan([structure], layout, settings)


@pytest.mark.parametrize("lengths", [(9, 6, 2), (2, 9, 6), (6, 2, 9)])
def test_axes_follow_the_anatomy_wherever_the_shape_is_thinnest(lengths):
    truth = turn("xyz", (20, -12, 15))
    axes = principal_axes(truth @ np.diag(np.square(lengths)) @ truth.T)
    np.testing.assert_allclose(axes.turn, truth, atol=1e-9)
    np.testing.assert_allclose(axes.lengths, lengths)


def test_tilts_on_both_sides_of_45_degrees_average_to_45():
    lengths = np.array([9.0, 8, 2])
    found = [principal_axes(turn("x", a) @ np.diag(lengths**2) @ turn("x", a).T, lengths) for a in (38, 52)]
    np.testing.assert_allclose(mean_turn(found), turn("x", 45), atol=0.01)


def test_a_round_shape_is_not_turned():
    found = principal_axes(turn("z", 40) @ np.diag([81.0, 80, 4]) @ turn("z", 40).T)
    np.testing.assert_allclose(mean_turn([found]), np.eye(3), atol=0.01)


def test_neighbours_turn_the_patch_and_a_misplaced_one_does_not():
    shape = np.column_stack([np.zeros(6), np.zeros(6), 30.0 * np.arange(6)])
    bent = np.vstack([shape[:3] @ turn("x", 25).T, shape[3:]])
    np.testing.assert_allclose(local_pose(bent, shape, 1).rotation, turn("x", 25), atol=0.01)
    np.testing.assert_allclose(local_pose(bent, shape, 4).rotation, np.eye(3), atol=0.01)
    wrong = shape.copy()
    wrong[0] = (0, 90, 60)
    assert np.degrees(local_pose(wrong, shape, 1).angle) < 20


def test_patches_grow_with_the_case_only_if_the_structures_do():
    geometry, level = grid((120, 200), (1, 1)), np.eye(2)
    for grows in (False, True):
        structures = []
        for scale in (0.7, 1.0, 1.5):
            points, own = scale * np.array([(0.0, -40), (0, 0), (0, 40)]), scale if grows else 1
            masks = [puck(geometry, level, point, (20 * own,), 10 * own) for point in points]
            structures += [Structure(Case(str(scale), ()), geometry, points, *pair) for pair in enumerate(masks)]
        assert learn_layout(structures).follows_size == grows


@pytest.mark.parametrize("stored", [np.eye(3), turn("xyz", (10, 5, -8)) * (1, -1, 1)])
def test_a_patch_is_level_and_centred_and_comes_back_in_place(stored):
    geometry, tilt = grid(axes=stored), turn("x", 30)
    structure, placement, plan = one_structure(geometry, tilt)
    np.testing.assert_allclose(placement.axes, tilt, atol=0.05)
    np.testing.assert_allclose(placement.centre, 0, atol=0.2)
    assert np.all(plan.half_size > (22, 16, 4)) and np.all(plan.half_size < (30, 24, 11))

    ramps = Scan(np.moveaxis(voxels_of(geometry), -1, 0), geometry, "a")
    values, inside = cut(ramps, placement, plan, mask=structure.mask).sample(plan)
    wanted = patch_points(plan.patch, plan.spacing).numpy()[..., :3] @ placement.axes.T + placement.centre
    within = np.all(np.abs(geometry.to_index(wanted) - (np.array(geometry.size) - 1) / 2) < 14, axis=-1)
    np.testing.assert_allclose(values[:3].movedim(0, -1).numpy()[within], wanted[within], atol=1e-3)
    assert inside.numpy()[within].all()
    back = settle({"a": project(values[3].numpy(), placement, plan, geometry)})["a"]
    assert overlap(back, structure.mask, geometry).dice > 0.985


def test_a_patch_may_reach_outside_and_be_coarser_than_the_image():
    geometry = grid((11, 64, 50), (2, 1, 1))
    _, placement, plan = one_structure(geometry, np.eye(3), spacing=(2.0, 3.0, 3.0), patch=(20, 10, 8))
    ramps = Scan(np.moveaxis(voxels_of(geometry), -1, 0), geometry, "a")
    around = cut(ramps, placement, plan, room=6)
    values, inside = around.sample(plan)
    assert around.values.shape[2] < 20
    assert inside[5:15].all() and not inside[:4].any() and not inside[16:].any()
    np.testing.assert_allclose(values[1, 10, :, 4], 3 * (np.arange(10) - 4.5), atol=0.1)
    assert cut(ramps, placement._replace(centre=np.array([99.0, 0, 0])), plan) is None


def test_matching_gives_each_channel_the_reference_quantiles():
    geometry = grid()
    _, placement, plan = one_structure(geometry, np.eye(3))
    ramp = voxels_of(geometry)[..., 1]
    around = cut(Scan(np.stack([np.exp(ramp / 20), 500 * ramp, 0 * ramp]), geometry, "a"), placement, plan)
    reference = np.tile(np.linspace(-2, 2, plan.quantiles), (3, 1))
    matched = around.matched(around.quantiles(plan, 3), reference).quantiles(plan, 3)
    np.testing.assert_allclose(matched, reference * [[1], [1], [0]], atol=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_each_voxel_goes_to_the_likeliest_claim_unless_it_is_taken(seed):
    random = np.random.default_rng(seed)
    whole, claims = np.zeros((5, 12, 12)), {}
    for number in range(1, 5):
        box = box_at(tuple(random.integers(0, 6, 2).tolist()), (6, 6))
        whole[number][box] = random.choice([0, 0.6, 0.8, 1.0], (6, 6))
        claims[str(number)] = Claim(box, whole[number][box])
    taken = Mask((4, 4), np.ones((2, 3), bool))
    whole[0][taken.box] = 2
    for name, mask in settle(claims, [taken]).items():
        assert np.array_equal(mask.within(box_at((0, 0), (12, 12))), whole.argmax(0) == int(name))


def test_the_vote_is_the_majority():
    chances = np.random.default_rng(0).random((5, 200))
    assert np.array_equal(vote(chances) > 0.5, (chances > 0.5).sum(0) >= 3)


def test_volume_and_height_of_a_tilted_puck():
    geometry = grid((70, 70, 60), (0.8, 0.8, 0.8))
    found = measure(puck(geometry, turn("x", 25)), geometry, turn("x", 15))
    assert found == (pytest.approx(np.pi * 22 * 16 * 8, rel=0.01), pytest.approx(8, rel=0.04), "mm")
    picture = grid_of(sitk.Image(50, 50, sitk.sitkUInt8), "a").geometry("a", "px", spacing_mm=0.5)
    assert measure(Mask((3, 3), np.ones((30, 6), bool)), picture, np.eye(2)) == (45, pytest.approx(3), "mm")


def test_the_loss_is_that_of_its_definition():
    chance, target, counted = torch.rand(3, 1, 40, generator=torch.Generator().manual_seed(0)).double()
    target, counted = (target > 0.7).double(), (counted > 0.2).double()
    found, true = (torch.stack([some[counted > 0], 1 - some[counted > 0]]) for some in (chance, target))
    weights = true.sum(1) ** -2
    wanted = 1 - 2 * (weights @ (found * true).sum(1)) / (weights @ (found + true).sum(1))
    assert float(generalized_dice_loss(chance, target, counted)) == pytest.approx(float(wanted))


@pytest.mark.parametrize("patch", [(5, 21, 12), (16, 16, 16)])
def test_the_network_answers_every_voxel_of_thick_slices(patch):
    plan = one_structure(grid(), np.eye(3), spacing=(5.0, 1.0, 1.0), patch=patch, widths=(4, 4, 4))[2]
    network = VNet(plan, 2)
    assert network.cell == (1, 2, 2)
    assert network(torch.zeros(2, 6, *patch)).shape == (2, *patch)
