"""Procrustes analysis, against scipy and against known transforms."""

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes, polar
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.geometry.procrustes import (
    align_robustly,
    align_weighted,
    mean_shape,
    median_shape,
    nan_median,
    nearest_rotation,
    normalized,
    pose_of,
    typical_distances,
)

seeds = pytest.mark.parametrize("seed", range(4))
dimensions = pytest.mark.parametrize("dimension", [2, 3])


def specimens(seed, dimension, count=12, noise=0.0):
    """A shape, its rotated, scaled and shifted copies, their rotations and their scales."""
    random = np.random.default_rng(seed)
    shape, scales = random.normal(size=(9, dimension)), random.uniform(0.5, 2, count)
    vectors = random.normal(size=(count, 3)) * (1 if dimension == 3 else np.array([0, 0, 1]))
    rotations = Rotation.from_rotvec(vectors).as_matrix()[:, :dimension, :dimension]
    noisy = shape + noise * random.normal(size=(count, *shape.shape))
    shapes = scales[:, None, None] * noisy @ rotations.transpose(0, 2, 1) + random.normal(size=(count, 1, dimension))
    return shape, shapes, rotations, scales


def centred(points):
    return points - points.mean(0)


@seeds
@dimensions
def test_a_pose_is_scipys_over_the_shared_landmarks(seed, dimension):
    shape, (points,), *_ = specimens(seed, dimension, 1, noise=0.1)
    points[0] = shape[1] = np.nan
    pose, one, other = pose_of(points, shape), centred(points[2:]), centred(shape[2:])
    assert pose.rotation == pytest.approx(orthogonal_procrustes(other, one)[0].T)
    assert pose.scale == pytest.approx(np.sqrt((pdist(one) ** 2).sum() / (pdist(other) ** 2).sum()))
    assert pose.inverse == pytest.approx(np.linalg.inv(pose.scale * pose.rotation))
    in_space = np.eye(3)
    in_space[:dimension, :dimension] = pose.rotation
    assert pose.angle == pytest.approx(Rotation.from_matrix(in_space).magnitude())


@seeds
def test_a_mirror_image_gets_a_rotation_and_no_reflection(seed):
    shape, (points,), *_ = specimens(seed, 3, 1, noise=0.1)
    points *= (-1, 1, 1)
    expected = Rotation.align_vectors(centred(points), centred(shape))[0].as_matrix()
    assert pose_of(points, shape).rotation == pytest.approx(expected)
    covariance = centred(points).T @ centred(shape)
    assert nearest_rotation(covariance) == pytest.approx(expected)
    assert nearest_rotation(covariance, allow_reflection=True) == pytest.approx(polar(covariance)[0])


@seeds
def test_collinear_points_get_the_smallest_rotation(seed):
    random = np.random.default_rng(seed)
    start = random.normal(size=3)
    end = Rotation.from_rotvec(random.normal(0, 0.4, 3)).apply(start)
    smallest = Rotation.align_vectors([end], [start])[0]
    pose = pose_of(np.outer(range(5), end), np.outer(range(5), start))
    assert pose.rotation == pytest.approx(smallest.as_matrix(), abs=5e-3)


@pytest.mark.parametrize("points", [np.ones((3, 2)), np.array([(1, 2), (np.nan, np.nan), (np.nan, np.nan)])])
def test_points_without_extent_have_the_identity_pose(points):
    pose = pose_of(points, np.eye(3, 2))
    assert (pose.rotation.tolist(), pose.scale) == (np.eye(2).tolist(), 1)


@seeds
@dimensions
def test_the_mean_shape_and_the_poses_are_recovered_despite_gaps(seed, dimension):
    shape, shapes, rotations, scales = specimens(seed, dimension)
    shapes[np.arange(12), np.arange(12) % 9] = np.nan
    mean, poses = mean_shape(shapes)
    assert procrustes(shape, mean)[2] < 1e-6
    relative = pose_of(mean, shape)
    assert relative.scale == pytest.approx(np.median(scales), rel=1e-3)
    for pose, rotation, scale in zip(poses, rotations, scales, strict=True):
        assert pose.rotation @ relative.rotation == pytest.approx(rotation, abs=1e-3)
        assert pose.scale * relative.scale == pytest.approx(scale, rel=1e-3)


@seeds
def test_the_mean_shape_lies_in_the_mean_orientation(seed):
    shape, shapes, rotations, _ = specimens(seed, 3)
    shapes[:, 0] = np.nan
    mean, _ = mean_shape(shapes)
    assert np.isnan(mean[0]).all()
    assert pose_of(mean, shape).rotation == pytest.approx(Rotation.from_matrix(rotations).mean().as_matrix())


@seeds
@dimensions
def test_a_weighted_alignment_is_scipys_with_repeated_points(seed, dimension):
    shape, shapes, *_ = specimens(seed, dimension, 3, noise=0.1)
    weights = np.array([0, 1, 1, 2, 1, 3, 1, 0, 1])
    repeated = np.repeat(np.arange(9), weights)
    for points, aligned in zip(shapes, align_weighted(shapes, shape, np.tile(weights, (3, 1))), strict=True):
        target = shape[repeated]
        expected = procrustes(target, points[repeated])[1] * np.linalg.norm(centred(target)) + target.mean(0)
        assert aligned[repeated] == pytest.approx(expected)


@seeds
@dimensions
def test_a_wrong_point_moves_neither_the_robust_alignment_nor_the_median_shape(seed, dimension):
    shape, shapes, _, scales = specimens(seed, dimension)
    shapes[0, 0] += scales[0]  # by about the radius of the shape
    shapes[1, 2:] = np.nan
    aligned = align_robustly(shapes, normalized(shape))
    assert aligned[0, 1:] == pytest.approx(normalized(shape)[1:], abs=0.01)
    assert np.isnan(aligned[1]).all()
    median, _ = median_shape(shapes)
    assert procrustes(shape, median)[2] < 1e-9
    assert np.sqrt((median**2).sum(1).mean()) == pytest.approx(1)


def test_medians_leave_out_the_gaps():
    _, shapes, *_ = specimens(0, 3, 6, noise=0.1)
    shapes[:, 0] = shapes[0, 1:] = np.nan
    distances = typical_distances(shapes)
    assert np.isinf(distances[0]).all()
    assert distances[1:, 1:] == pytest.approx(squareform(np.median([pdist(one[1:]) for one in shapes[1:]], axis=0)))
    shapes[1, 1] = np.nan
    assert nan_median(shapes)[1:] == pytest.approx(np.nanmedian(shapes[:, 1:], axis=0))
    assert np.isnan(nan_median(shapes)[0]).all()


def test_groups_that_share_no_case_get_the_same_orientation_and_size():
    random = np.random.default_rng(0)
    shape, angles = random.normal(size=(8, 2)), np.repeat(np.linspace(-1, 1, 15), 2)
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).T
    shapes = np.exp(angles / 2)[:, None, None] * shape @ turns
    shapes[::2, :4] = shapes[1::2, 4:] = np.nan
    mean = mean_shape(shapes)[0]
    for group in (slice(4), slice(4, 8)):
        np.testing.assert_allclose(mean[group] - mean[group].mean(0), shape[group] - shape[group].mean(0), atol=1e-6)
