import numpy as np
import pytest
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from LandmarkCRFLib.appearance.boosting import booster
from LandmarkCRFLib.appearance.boosting.ensemble import Trees, mean_response, responses_by_fold, stack
from LandmarkCRFLib.appearance.features.buffer import FeatureBuffer
from LandmarkCRFLib.appearance.features.planes import FeaturePlanes
from LandmarkCRFLib.appearance.subpixel import neighbourhood, quadratic_peaks
from LandmarkCRFLib.appearance.trees.cascade import find_peaks, run_cascade
from LandmarkCRFLib.appearance.trees.detector import DetectorConfig

CASCADE = DetectorConfig(1, (5, 5), 6).cascade_array()


def random_buffer(random, shape, reach):
    buffer = FeatureBuffer(1, FeaturePlanes.default(len(shape)), 1, shape, tuple(steps + 1 for steps in reach))
    planes = ndimage.gaussian_filter(random.normal(size=(buffer.plane_count, *shape)), (0, *[2] * len(shape)))
    planes = (128 + 30 * planes / planes.std()).clip(1, 255).astype(np.uint8)
    drawn = buffer.data[buffer.margin :].reshape(buffer.plane_count, *buffer.padded[-len(shape) :])
    drawn[:, *map(slice, shape)] = planes
    return buffer, planes


def random_trees(random, count, depth, planes, reach):
    offsets = np.zeros((count, 2**depth - 1, 2, 4), np.int8)
    offsets[..., 0] = random.integers(planes, size=offsets.shape[:-1])
    offsets[..., -len(reach) :] = random.integers(
        np.negative(reach), np.add(reach, 1), (*offsets.shape[:-1], len(reach))
    )
    thresholds = random.integers(-20, 20, offsets.shape[:2]).astype(np.int8)
    return Trees(offsets, thresholds, random.normal(size=(count, 2**depth, 1)).astype(np.float32))


def walk(trees, planes, index):
    def read(offset):
        at = index + offset[-len(index) :]
        return int(planes[offset[0], *at]) if (at >= 0).all() and (at < planes.shape[1:]).all() else 0

    total = 0.0
    for offsets, thresholds, leaves in zip(*trees, strict=True):
        node = 0
        while node < len(offsets):
            node = 2 * node + (2 if read(offsets[node, 0]) - read(offsets[node, 1]) > thresholds[node] else 1)
        total += leaves[node - len(offsets), 0]
    return total


@pytest.mark.parametrize(("shape", "reach"), [((23, 17), (9, 20)), ((3, 11, 9), (2, 6, 7))])
def test_kernel_agrees_with_a_plain_walk_and_reads_zero_outside(shape, reach):
    random = np.random.default_rng(0)
    buffer, planes = random_buffer(random, shape, reach)
    trees, addresses = random_trees(random, 5, 3, buffer.plane_count, reach), buffer.lattice(0, 1)
    assert len(addresses) == np.prod(shape)
    expected = [walk(trees, planes, index) for index in buffer.locate(addresses)[1]]
    assert mean_response(buffer.data, buffer.strides, stack([trees], 1), addresses)[:, 0] == pytest.approx(
        expected, abs=1e-4
    )


def grown(features, targets, count, depth, rate):
    sums = np.zeros((len(targets), 1), np.float32)
    targets = targets[:, None].astype(np.float32)
    return (
        *booster._grow(features, targets, sums, False, count, depth, features.shape[1], 10**6, rate, 1e-6, 0),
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
    buffer, _ = random_buffer(random, (14, 14), (5, 5))
    folds, addresses = stack([random_trees(random, 4, 4, buffer.plane_count, (5, 5))], 1), buffer.lattice(0, 1)
    dense = mean_response(buffer.data, buffer.strides, folds, addresses)[:, 0]
    peaks = find_peaks(
        buffer.data, buffer.strides, stack([folds], 1), (0, 1), buffer.margin, addresses, CASCADE, 36, 2.9, 6
    )
    indices = buffer.locate(peaks[0])[1]
    assert responses_by_fold(buffer.data, buffer.strides, stack([folds], 1), (0, 1), peaks)[0, 0, 0] == dense.max()
    assert np.sort(np.linalg.norm(indices[:, None] - indices, axis=-1), 1)[:, 1].min() > 2.9


def test_cascade_keeps_its_quota_when_all_scores_tie():
    buffer, _ = random_buffer(np.random.default_rng(4), (60, 60), (1, 1))
    trees = random_trees(np.random.default_rng(4), 50, 2, buffer.plane_count, (1, 1))
    trees.leaves[:] = 0
    assert len(run_cascade(buffer.data, buffer.strides, trees, buffer.lattice(0, 1), CASCADE, 30)) == 30


@pytest.mark.parametrize("dimension", [2, 3])
def test_polynomial_refinement_finds_a_quadratics_top_and_rejects_a_saddle(dimension):
    random, steps = np.random.default_rng(5), neighbourhood(dimension)
    tops, root = (
        random.uniform(-0.9, 0.9, (20, dimension)),
        random.normal(size=(dimension, dimension)) + 2 * np.eye(dimension),
    )
    values = -(((steps - tops[:, None]) @ root) ** 2).sum(-1)
    assert quadratic_peaks(values, dimension) == pytest.approx(tops)
    saddle = steps[:, 0] ** 2 + 0.1 * steps[:, 0] - (steps[:, 1:] ** 2).sum(1)
    assert quadratic_peaks(saddle[None], dimension)[0].tolist() == [1, *[0] * (dimension - 1)]
