import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, huber
from sklearn.neural_network import MLPRegressor

from LandmarkCRFLib.appearance.features.planes import FeaturePlanes
from LandmarkCRFLib.appearance.trees.classifier_training import input_offsets, loss_gradient
from LandmarkCRFLib.appearance.trees.localizer import best_candidates
from LandmarkCRFLib.appearance.trees.mlp import Layer, activations, fit_mlp, gradients, matmul


def test_matmul_equals_numpys_for_any_shape_and_layout():
    random = np.random.default_rng(0)
    for rows, inner, columns in [(0, 5, 3), *random.integers(1, 40, (30, 3))]:
        left, right = random.random((rows, inner), np.float32), random.random((inner, columns), np.float32)
        for laid_out in (left, np.asfortranarray(left)):
            np.testing.assert_allclose(matmul(laid_out, right), left @ right, rtol=1e-5)


def test_backpropagation_equals_finite_differences():
    random = np.random.default_rng(0)
    layers = [Layer(random.normal(size=shape), random.normal(size=shape[1])) for shape in ((4, 5), (5, 3), (3, 2))]
    inputs, slopes = random.normal(size=(6, 4)), random.normal(size=(6, 2))
    found = gradients(layers, activations(layers, inputs), slopes)
    for layer, slope in zip(layers, found, strict=True):
        for array, expected in zip(layer, slope, strict=True):

            def loss(flat, array=array):
                array.flat = flat
                return (activations(layers, inputs)[-1] * slopes).sum()

            start = array.ravel().copy()
            assert approx_fprime(start, loss) == pytest.approx(expected.ravel(), abs=1e-4)
            array.flat = start


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_fits_bytes_about_as_well_as_scikit_learn_and_only_from_its_rows():
    random = np.random.default_rng(1)
    inputs = random.integers(256, size=(3000, 6)).astype(np.uint8)
    scaled = inputs / 128 - 1
    truth = np.abs(scaled[:, :1]) + scaled[:, 1:2] * scaled[:, 2:3]
    targets = np.where(np.arange(3000)[:, None] < 2000, truth, np.nan).astype(np.float32)
    layers = fit_mlp(
        inputs, np.arange(2000), (32, 32), np.zeros(1), lambda rows, outputs: outputs - targets[rows], 600, random
    )
    oracle = MLPRegressor(hidden_layer_sizes=(32, 32), max_iter=60, random_state=0).fit(scaled[:2000], truth[:2000, 0])
    error = np.mean((activations(layers, inputs[2000:].astype(np.float32))[-1] - truth[2000:]) ** 2)
    assert error < max(2 * np.mean((oracle.predict(scaled[2000:]) - truth[2000:, 0]) ** 2), 0.02 * truth.var())


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_gradient_is_that_of_the_loss_and_zero_for_unusable_annotations(dimension):
    random = np.random.default_rng(dimension)
    points, indices = random.uniform(0, 3, (2, 3, dimension)), random.integers(3, size=(5, dimension))
    points[0, 1] = -1e4  # absent
    slots, usable = np.array([0, 0, 1, 1, 1]), np.array([[True, True, True], [True, False, True]])
    outputs = random.normal(size=(5, 3 * (1 + dimension)))

    def loss(flat):
        logits, *shifts = flat.reshape(5, 1 + dimension, 3).transpose(1, 0, 2)
        steps = (points[slots] - indices[:, None]).transpose(2, 0, 1)
        targets, nearness = (np.exp(-(steps**2).sum(0) / (2 * sigma**2)) for sigma in (1.2, 2))
        entropy = -targets * np.log(expit(logits)) - (1 - targets) * np.log(expit(-logits))
        return ((entropy + nearness * huber(1, shifts - steps).sum(0)) * usable[slots]).sum()

    slopes = loss_gradient(outputs, slots, indices, points, usable)
    assert slopes.ravel() == pytest.approx(approx_fprime(outputs.ravel(), loss), abs=1e-4)


@pytest.mark.parametrize(("places", "dimension"), [(0, 2), (3, 2), (80, 2), (80, 3)])
def test_best_candidates_equal_plain_greedy_suppression(places, dimension):
    random = np.random.default_rng(places)
    logits, indices = random.normal(size=(places, 4)), random.integers(20, size=(places, dimension))
    shifts = random.uniform(-2.5, 2.5, (places, 4, dimension))
    expected = np.full((4, 10, dimension), np.nan)
    for landmark in range(4):
        kept = []
        for position in (indices + shifts[:, landmark])[np.argsort(-logits[:, landmark])]:
            if len(kept) < 10 and all(np.linalg.norm(position - other) > 3 for other in kept):
                expected[landmark, len(kept)] = position
                kept.append(position)
    np.testing.assert_allclose(best_candidates(logits, indices, shifts, 2.5, 3.0, 10), expected)


@pytest.mark.parametrize(("channels", "reach"), [(1, (56, 56)), (3, (1, 9)), (1, (2, 40, 40)), (2, (1, 1, 1))])
def test_input_offsets_stay_within_the_reach_and_read_every_channel(channels, reach):
    config = FeaturePlanes.default(len(reach))
    offsets, planes = input_offsets(config, channels, reach), config.count(channels)
    assert (np.abs(offsets[:, 1:]) <= (0, *reach)[-3:]).all()
    assert set((offsets[:, 0] - 1) // ((planes - 1) // channels)) == set(range(-1, channels))
