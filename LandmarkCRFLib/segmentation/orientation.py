"""The orientation of a mask, by principal component analysis. Axes are the columns of a rotation matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from ..geometry.grids import Geometry
from ..geometry.masks import Mask


class PrincipalAxes(NamedTuple):
    """A shape's principal axes, and its standard deviation along each."""

    rotation: np.ndarray
    lengths: np.ndarray


def mask_covariance(mask: Mask, geometry: Geometry) -> np.ndarray:
    """The covariance of `mask` in frame coordinates. Voxels count as solid boxes, so it is never singular."""
    edges = geometry.affine[:-1, :-1]
    return edges @ (np.cov(mask.indices().T, bias=True) + np.eye(len(edges)) / 12) @ edges.T


def principal_axes(covariance: np.ndarray, typical_lengths: np.ndarray | None = None) -> PrincipalAxes:
    """The eigenvectors of `covariance`, each assigned to the nearest coordinate axis and pointing along it.

    Near 45 degrees, the `typical_lengths` along the coordinate axes decide the assignment.
    """
    variances, vectors = np.linalg.eigh(covariance)
    lengths, cost = np.sqrt(variances), -np.abs(vectors)
    if typical_lengths is not None:
        cost += 0.4 * np.abs(np.log(lengths / typical_lengths[:, None]))
    order = linear_sum_assignment(cost)[1]
    rotation = vectors[:, order] * np.where(np.diag(vectors[:, order]) < 0, -1, 1)
    rotation[:, np.diag(rotation).argmin()] *= np.sign(np.linalg.det(rotation))
    return PrincipalAxes(rotation, lengths[order])


def mean_rotation(samples: Sequence[PrincipalAxes], min_anisotropy: float) -> np.ndarray:
    """The mean of the samples' rotation vectors, weighted by anisotropy, as a rotation matrix.

    The rotation within a plane in which a shape is round is noise, and is shrunk towards zero. That of a single sample
    is halved where the log lengths of the plane's two axes differ by `min_anisotropy`.
    """
    dimension = len(samples[0].rotation)
    rotations = np.tile(np.eye(3), (len(samples), 1, 1))
    rotations[:, :dimension, :dimension] = [axes.rotation for axes in samples]
    logs = np.log([np.resize(axes.lengths, 3) for axes in samples])
    weights = (np.roll(logs, 1, axis=1) - np.roll(logs, 2, axis=1)) ** 4  # for each axis, from the other two
    total = weights.sum(0) + min_anisotropy**4 * len(samples) ** 0.5
    mean = (weights * Rotation.from_matrix(rotations).as_rotvec()).sum(0) / total
    return Rotation.from_rotvec(mean).as_matrix()[:dimension, :dimension]
