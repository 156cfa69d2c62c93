from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from LandmarkCRFLib.appearance.augmentation import Augmentation
from LandmarkCRFLib.appearance.examples import Example
from LandmarkCRFLib.appearance.precision import filter_training
from LandmarkCRFLib.appearance.precision.filter_training import Spectra, train_filters
from LandmarkCRFLib.appearance.working_image import WHITE, Level, WorkingImage
from LandmarkCRFLib.progress import silent

SIDE = 56


def example(seed, dimension, fold=0):
    """One noisy texture, moved by a known vector. The second landmark is never placed."""
    random, shape = np.random.default_rng(seed), (SIDE,) * dimension
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.5)
    shift = random.uniform(-4, 4, dimension)
    values = ndimage.shift(texture / texture.std(), shift, mode="wrap") + random.normal(0, 0.3, shape)
    pixels = ((0.5 + values.T / 10).clip(0, 1) * (WHITE - 1)).astype(np.uint16)
    level = Level(np.ascontiguousarray(pixels).reshape(1, -1, SIDE, SIDE), np.array(shape))
    image = WorkingImage((level, level), np.zeros(dimension), SIDE * np.eye(dimension))
    return Example(image, np.array([SIDE / 2 + shift, np.nan * shift]), np.ones(2, bool), seed, fold)


def trained(examples):
    return train_filters(examples, (1.0,), Augmentation(0.05, 0.03, 0.2, 0), 12, 2, 0, silent)


@pytest.fixture(scope="module", params=[2, 3])
def examples(request):
    return [example(seed, request.param, seed % 2) for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def filters(examples):
    return trained(examples)[-1]


def test_they_undo_a_shift_and_leave_an_unseen_landmark(filters, examples):
    dimension = examples[0].points.shape[1]
    for seed in range(10, 14):
        new = example(seed, dimension)
        start = new.points[0] + np.random.default_rng(seed).uniform(-2.5, 2.5, dimension)
        offsets = filters.offsets(new.image, np.arange(2), np.array([start, start]))
        assert start + offsets[0] == pytest.approx(new.points[0], abs=0.5)
        assert offsets[1] == pytest.approx(0, abs=1e-6)


def test_the_offset_is_the_posterior_mean_of_direct_correlations(filters, examples):
    image, start, config = examples[0].image, examples[0].points[:1] + 2, filters.config
    reach, dimension = int(config.search * config.side), start.shape[1]
    offsets = config.spacings[1] * (np.indices((2 * reach + 1,) * dimension).reshape(dimension, -1) - reach)
    logs, axes = 0, tuple(range(1, dimension + 1))
    for number, grid in enumerate(config.grids(filters.planes)):
        patch = config.inputs(grid.read(image, start))[0].astype(float)
        weights = filters.weights[0, number] * filters.scales[0, number]
        shifts = np.ndindex((2 * reach + 1,) * dimension)
        responses = [np.vdot(np.roll(patch, np.subtract(reach, shift), axes), weights) for shift in shifts]
        responses = np.reshape(responses, (2 * reach + 1,) * dimension)
        logs += config.sharpness * ndimage.map_coordinates(
            responses, reach + offsets / grid.spacing, order=1, mode="nearest"
        )
    expected = np.average(offsets, 1, np.exp(logs))
    assert filters.offsets(image, np.array([0]), start)[0] == pytest.approx(expected, abs=1e-3)


def test_a_fold_s_filter_has_not_seen_that_fold():
    examples = [example(seed, 2, seed % 2) for seed in range(1, 5)]
    moved = [replace(each, points=each.points + 5 * each.fold) for each in examples]
    same = [
        np.array_equal(one.weights, other.weights) for one, other in zip(trained(examples), trained(moved), strict=True)
    ]
    assert same == [False, True, False]


def test_a_filter_is_the_ridge_regression_over_all_cyclic_shifts(monkeypatch):
    monkeypatch.setattr(filter_training, "_RIDGE", 0)
    monkeypatch.setattr(filter_training, "_TARGET_SIGMA", 0)
    patches = np.random.default_rng(0).normal(size=(5, 2, 6, 6)).astype(np.float32)
    spectra = Spectra.of(patches, np.zeros(5, int), 2)
    windowed, shifts = patches * spectra.window, list(np.ndindex(6, 6))
    inputs = np.array([np.roll(patch, shift, (1, 2)).ravel() for patch in windowed for shift in shifts], float)
    targets = np.tile(np.arange(len(shifts)) == 0, len(patches))
    weights = np.linalg.solve(inputs.T @ inputs + len(patches) * np.eye(72), inputs.T @ targets).reshape(2, 6, 6)
    expected = weights * spectra.window / np.vdot(weights, windowed.mean(0))
    assert spectra.filters(spectra.powers)[-1] == pytest.approx(expected, abs=1e-5)
