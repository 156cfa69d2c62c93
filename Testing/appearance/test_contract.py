"""What every localizer of the registry must do, in 2D and 3D."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.appearance.protocol import Localizer
from LandmarkCRFLib.appearance.registry import LOCALIZERS, localizer_named
from LandmarkCRFLib.data.phantoms import spine_phantom
from Testing.appearance.phantom_models import near, success

KINDS = [(name, dimension, True) for name in LOCALIZERS for dimension in (2, 3)]
KINDS += [("trees", 2, False), ("trees", 3, False), ("trees+unet", 2, False)]


@pytest.fixture(params=KINDS, ids=lambda kind: f"{kind[0]}-{kind[1]}D" + "-unchained" * (not kind[2]))
def model(request, trained):
    return trained(*request.param)


@pytest.fixture
def phantom(model):
    return spine_phantom(101, model.dimension, landmarks=4, crop=False)


def like(image, array):
    made = sitk.GetImageFromArray(array, isVector=False)
    made.CopyInformation(image)
    return made


def finds_all(model, image, truth):
    positions = model.predict(image).positions
    return all(near(positions[name], point, 6) for name, point in truth.items())


def test_it_is_of_its_registered_class(model):
    assert type(model.localizer) is localizer_named(
        model.plan.localizer, model.predictor.chains.config.pooled
    ) and isinstance(model.localizer, Localizer)


def test_it_learns_positions_and_absence(model):
    share, absent = success(model)
    assert share >= 0.9 and absent > 0


def test_hypotheses_have_a_logit_for_each_source_and_include_the_truth(model, phantom):
    image, truth = phantom
    positions, logits, _ = model.localizer.propose(model.predict(image).state.image)
    assert positions.shape == (4, model.plan.hypotheses, model.dimension)
    assert logits.shape == (4, model.plan.hypotheses, len(model.localizer.sources))
    assert (np.isnan(logits) == np.isnan(positions[..., :1])).all()
    distances = np.linalg.norm(positions - np.array(list(truth.values()))[:, None], axis=-1)
    assert np.nanmin(distances, 1).max() < model.plan.radius


def test_a_saved_model_answers_the_same_and_is_saved_the_same(model, phantom, tmp_path):
    model.save(tmp_path / "first")
    loaded = lcrf.load_model(tmp_path / "first")
    loaded.save(tmp_path / "second")
    found, expected = loaded.predict(phantom[0]), model.predict(phantom[0])
    assert (found.positions, found.confidence) == (expected.positions, expected.confidence)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_storage_order_changes_nothing(model):
    # With this spacing no grid point lies exactly on the image's border, where rounding would decide if it is inside.
    image = spine_phantom(101, model.dimension, landmarks=4, crop=False, spacing=1.47 * (model.dimension - 1))[0]
    axes = list(range(model.dimension))
    expected = model.predict(image).points
    for order, flipped in ((axes[::-1], [False] * 3), (axes, [True] * 3), (axes[1:] + axes[:1], [False, True, False])):
        stored = sitk.Flip(sitk.PermuteAxes(image, order), flipped[: model.dimension])
        # Rounding can change a byte of a patch, which the correlation filters pass on.
        assert model.predict(stored).points == pytest.approx(expected, abs=2e-3)


def test_the_origin_and_the_scale_of_intensities_change_nothing(model, phantom):
    image, shift = phantom[0], [5000.25, -3, 70][: model.dimension]
    moved = like(image, sitk.GetArrayFromImage(image).astype(np.int16) * 8 - 100)
    moved.SetOrigin(np.add(image.GetOrigin(), shift).tolist())
    assert model.predict(moved).points - shift == pytest.approx(model.predict(image).points, abs=0.1)


def test_an_oblique_grid_of_another_spacing_gives_the_same_places(model, phantom):
    (image, truth), dimension = phantom, model.dimension
    angles = [8, -5, 10] if dimension == 3 else [0, 0, 10]
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[:dimension, :dimension]
    spacing = np.array([2.0, 1.1, 1.4][:dimension])
    size = np.ceil(np.multiply(image.GetSize(), image.GetSpacing()) / spacing).astype(int)
    centre = image.TransformContinuousIndexToPhysicalPoint([(n - 1) / 2 for n in image.GetSize()])
    origin = centre - axes @ ((size - 1) / 2 * spacing)
    grid = origin.tolist(), spacing.tolist(), axes.ravel().tolist()
    assert finds_all(model, sitk.Resample(image, size.tolist(), sitk.Transform(), sitk.sitkLinear, *grid), truth)


def test_metal_padding_and_extreme_values_do_not_blind_it(model, phantom):
    image, truth = phantom
    array = sitk.GetArrayFromImage(image).astype(np.int16)
    metal, padded, corner = array.copy(), array.copy(), 15 if model.dimension == 2 else 6
    metal[(slice(corner),) * model.dimension] = 3000 + np.arange(corner)
    padded[..., :3] = -1024
    for changed in (metal, padded, array + np.uint32(2**31), array * 1e-38, array * 1e300):
        assert finds_all(model, like(image, changed), truth)


def test_a_wide_black_frame_costs_at_most_one_landmark_and_then_its_confidence(model, phantom):
    (image, truth), wide = phantom, [300 if model.dimension == 2 else 20] * model.dimension
    result = model.predict(sitk.ConstantPad(image, wide, wide))
    wrong = [name for name, point in truth.items() if not near(result.positions[name], point, 6)]
    assert len(wrong) <= 1 and all(result.confidence[name] < 0.5 for name in wrong)


@pytest.mark.parametrize("size", [(2, 2, 2), (3, 3, 400)])
def test_a_sliver_of_noise_shows_nothing(model, size):
    noise = sitk.GetImageFromArray(np.random.default_rng(0).normal(size=size[-model.dimension :]), isVector=False)
    assert set(model.predict(noise).positions.values()) == {None}


def test_a_blank_image_shows_nothing(model, phantom):
    assert set(model.predict(phantom[0] * 0).positions.values()) == {None}


def test_the_heatmap_peaks_at_the_landmark(model, phantom):
    image, truth = phantom
    heatmap = model.predict(sitk.PermuteAxes(image, list(range(model.dimension))[::-1])).heatmap("L5-S1")
    values = sitk.GetArrayFromImage(heatmap).T
    peak = heatmap.TransformIndexToPhysicalPoint([int(k) for k in np.unravel_index(values.argmax(), values.shape)])
    assert values.min() >= 0 and 0.3 < values.max() <= 1 and near(peak, truth["L5-S1"], 2 * model.dimension)
