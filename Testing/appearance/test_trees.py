import numpy as np
import pytest
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from LandmarkCRFLib.appearance import boosting
from LandmarkCRFLib.appearance.canvas import Canvas
from LandmarkCRFLib.appearance.peaks import (
    find_peaks,
    neighbourhood,
    polynomial_peaks,
    promising_places,
    responses_by_fold,
)
from LandmarkCRFLib.appearance.trees import Trees, mean_response, stack


def random_canvas(random, shape, reach):
    canvas = Canvas(1, 1, shape, tuple(steps + 1 for steps in reach))
    planes = ndimage.gaussian_filter(random.normal(size=(canvas.planes, *shape)), (0, *[2] * len(shape)))
    planes = (128 + 30 * planes / planes.std()).clip(1, 255).astype(np.uint8)
    drawn = canvas.buffer[canvas.margin :].reshape(canvas.planes, *canvas.padded[-len(shape) :])
    drawn[:, *map(slice, shape)] = planes
    return canvas, planes


def random_trees(random, count, depth, planes, reach):
    probes = np.zeros((count, 2**depth - 1, 2, 4), np.int8)
    probes[..., 0] = random.integers(planes, size=probes.shape[:-1])
    probes[..., -len(reach) :] = random.integers(np.negative(reach), np.add(reach, 1), (*probes.shape[:-1], len(reach)))
    thresholds = random.integers(-20, 20, probes.shape[:2]).astype(np.int8)
    return Trees(probes, thresholds, random.normal(size=(count, 2**depth, 1)).astype(np.float32))


def walk(trees, planes, index):
    def read(probe):
        at = index + probe[-len(index) :]
        return int(planes[probe[0], *at]) if (at >= 0).all() and (at < planes.shape[1:]).all() else 0

    total = 0.0
    for probes, thresholds, leaves in zip(*trees, strict=True):
        node = 0
        while node < len(probes):
            node = 2 * node + (2 if read(probes[node, 0]) - read(probes[node, 1]) > thresholds[node] else 1)
        total += leaves[node - len(probes), 0]
    return total


@pytest.mark.parametrize(("shape", "reach"), [((23, 17), (9, 20)), ((3, 11, 9), (2, 6, 7))])
def test_kernel_agrees_with_a_plain_walk_and_reads_zero_outside(shape, reach):
    random = np.random.default_rng(0)
    canvas, planes = random_canvas(random, shape, reach)
    trees, places = random_trees(random, 5, 3, canvas.planes, reach), canvas.lattice(0, 1)
    assert len(places) == np.prod(shape)
    expected = [walk(trees, planes, index) for index in canvas.locate(places)[1]]
    assert mean_response(canvas.buffer, canvas.strides, stack([trees], 1), places)[:, 0] == pytest.approx(
        expected, abs=1e-4
    )


def grown(features, targets, count, depth, rate):
    sums = np.zeros((len(targets), 1), np.float32)
    targets = targets[:, None].astype(np.float32)
    return (
        *boosting._grow(features, targets, sums, False, count, depth, features.shape[1], 10**6, rate, 1e-6, 0),
        sums,
    )


def test_a_tree_equals_scikit_learns_where_thresholds_leave_no_choice():
    random = np.random.default_rng(1)
    bits = random.integers(2, size=(3000, 4))
    targets = 8 * bits[:, 2] + 4 * bits[:, 0] + 2 * bits[:, 3] * bits[:, 2] + bits[:, 1] + random.normal(0, 0.1, 3000)
    # A threshold is drawn from two samples, so each feature is offered mirrored too: one of the two always splits.
    features = np.column_stack([bits, 1 - bits]).astype(np.int8)
    oracle = DecisionTreeRegressor(max_depth=3).fit(bits, targets).predict(bits)
    assert grown(features, targets, 1, 3, 1.0)[-1][:, 0] == pytest.approx(oracle, abs=1e-3)


def test_boosting_fits_about_as_well_as_scikit_learn():
    random = np.random.default_rng(2)
    features = random.integers(-100, 100, (3000, 12)).astype(np.int8)
    targets = np.sin(features[:, 0] / 30) + features[:, 1] / 100 * (features[:, 2] > 0)
    oracle = HistGradientBoostingRegressor(max_iter=60, max_depth=4, learning_rate=0.1).fit(features, targets)
    error = np.mean((grown(features, targets, 120, 4, 0.3)[-1][:, 0] - targets) ** 2)
    assert error < max(2 * np.mean((oracle.predict(features) - targets) ** 2), 0.02 * targets.var())


def test_peaks_are_apart_and_led_by_the_maximum():
    random = np.random.default_rng(3)
    canvas, _ = random_canvas(random, (14, 14), (5, 5))
    folds, places = stack([random_trees(random, 4, 4, canvas.planes, (5, 5))], 1), canvas.lattice(0, 1)
    dense = mean_response(canvas.buffer, canvas.strides, folds, places)[:, 0]
    peaks = find_peaks(canvas.buffer, canvas.strides, stack([folds], 1), (0, 1), canvas.margin, places, 2.9, 6)
    indices = canvas.locate(peaks[0])[1]
    assert responses_by_fold(canvas.buffer, canvas.strides, stack([folds], 1), (0, 1), peaks)[0, 0, 0] == dense.max()
    assert np.sort(np.linalg.norm(indices[:, None] - indices, axis=-1), 1)[:, 1].min() > 2.9


def test_cascade_keeps_its_quota_when_all_scores_tie():
    canvas, _ = random_canvas(np.random.default_rng(4), (60, 60), (1, 1))
    trees = random_trees(np.random.default_rng(4), 50, 2, canvas.planes, (1, 1))
    trees.leaves[:] = 0
    assert len(promising_places(canvas.buffer, canvas.strides, trees, canvas.lattice(0, 1), 30)) == 30


@pytest.mark.parametrize("dimension", [2, 3])
def test_polynomial_refinement_finds_a_quadratics_top_and_rejects_a_saddle(dimension):
    random, steps = np.random.default_rng(5), neighbourhood(dimension)
    tops, root = (
        random.uniform(-0.9, 0.9, (20, dimension)),
        random.normal(size=(dimension, dimension)) + 2 * np.eye(dimension),
    )
    values = -(((steps - tops[:, None]) @ root) ** 2).sum(-1)
    assert polynomial_peaks(values, dimension) == pytest.approx(tops)
    saddle = steps[:, 0] ** 2 + 0.1 * steps[:, 0] - (steps[:, 1:] ** 2).sum(1)
    assert polynomial_peaks(saddle[None], dimension)[0].tolist() == [1, *[0] * (dimension - 1)]
