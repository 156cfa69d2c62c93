"""Which way a structure lies. Axes are the columns of a rotation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from ..geometry.grids import Geometry
from ..geometry.masks import Mask
from ..geometry.procrustes import Pose, pose_of

_NEIGHBOURS = 2
_MOST_MISFIT = 0.35  # of the neighbourhood's size; beyond it, a neighbour is in the wrong place
_PAIR_SCALE = 2.0  # two points fit any pose, so only their distance can show that one is wrong
_ROUND = 0.25  # two axes whose log lengths differ by this much count half


class Axes(NamedTuple):
    turn: np.ndarray
    lengths: np.ndarray  # the standard deviation along each axis


def covariance(mask: Mask, geometry: Geometry) -> np.ndarray:
    """In the frame, of voxels as solid boxes, so that a single one has a size too."""
    edges = geometry.affine[:-1, :-1]
    return edges @ (np.cov(mask.indices().T, bias=True) + np.eye(len(edges)) / 12) @ edges.T


def principal_axes(spread: np.ndarray, usual_lengths: np.ndarray | None = None) -> Axes:
    """PCA of a covariance, with each axis matched to the nearest coordinate axis and pointing along it.

    Near 45 degrees, the `usual_lengths` along the coordinate axes decide which is which.
    """
    variances, vectors = np.linalg.eigh(spread)
    lengths, cost = np.sqrt(variances), -np.abs(vectors)
    if usual_lengths is not None:
        cost += 0.4 * np.abs(np.log(lengths / usual_lengths[:, None]))
    order = linear_sum_assignment(cost)[1]
    turn = vectors[:, order] * np.where(np.diag(vectors[:, order]) < 0, -1, 1)
    turn[:, np.diag(turn).argmin()] *= np.sign(np.linalg.det(turn))
    return Axes(turn, lengths[order])


def mean_turn(found: Sequence[Axes]) -> np.ndarray:
    """The average rotation. A turn within a plane in which the shape is round is noise, and is left out."""
    dimension = len(found[0].turn)
    turns = np.tile(np.eye(3), (len(found), 1, 1))
    turns[:, :dimension, :dimension] = [axes.turn for axes in found]
    logs = np.log([np.resize(axes.lengths, 3) for axes in found])
    gaps = (np.roll(logs, 1, axis=1) - np.roll(logs, 2, axis=1)) ** 4  # for each axis, between the other two
    weights = gaps.sum(0) + _ROUND**4 * len(found) ** 0.5
    mean = (gaps * Rotation.from_matrix(turns).as_rotvec()).sum(0) / weights
    return Rotation.from_rotvec(mean).as_matrix()[:dimension, :dimension]


def local_pose(points: np.ndarray, shape: np.ndarray, landmark: int) -> Pose:
    """How a landmark and its nearest placed neighbours lie against the mean shape."""
    distances = np.linalg.norm(shape - shape[landmark], axis=1)
    placed = np.flatnonzero(np.isfinite(points[:, 0] + distances))
    near = placed[np.argsort(distances[placed], kind="stable")[: _NEIGHBOURS + 1]]
    for group in (near, placed):
        if len(group) < 2:
            break
        pose = pose_of(points[group], shape[group])
        own, mean = (some[group] - some[group].mean(0) for some in (points, shape))
        fits = np.linalg.norm(own @ pose.inverse.T - mean) <= _MOST_MISFIT * np.linalg.norm(mean)
        if fits and (len(group) > 2 or 1 / _PAIR_SCALE < pose.scale < _PAIR_SCALE):
            return pose
    return Pose(np.eye(points.shape[1]), 1.0)
