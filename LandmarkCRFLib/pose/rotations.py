"""Candidate rotations for the pose search."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..geometry.procrustes import planar_rotation


def planar_rotations(limit: float, step: float) -> list[np.ndarray]:
    """2D rotations of up to `limit` degrees either way, at most `step` apart, smallest first."""
    half = math.ceil(limit / step)
    angles = sorted(np.radians(np.linspace(-limit, limit, 2 * half + 1)), key=abs)[: 2 * half + (limit < 180)]
    return [planar_rotation(angle) for angle in angles]


def spatial_rotations(limit: float, count: int) -> list[np.ndarray]:
    """The identity, then those of `count` evenly spread 3D rotations that are below `limit` degrees."""
    from scipy.spatial.transform import Rotation

    # A super-Fibonacci spiral of unit quaternions (Alexa, CVPR 2022).
    steps = np.arange(count) + 0.5
    inner, outer = np.sqrt(steps / count), np.sqrt(1 - steps / count)
    alpha, beta = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    rotations = Rotation.from_quat(
        np.column_stack([inner * np.sin(alpha), inner * np.cos(alpha), outer * np.sin(beta), outer * np.cos(beta)])
    )
    return [np.eye(3), *rotations.as_matrix()[np.degrees(rotations.magnitude()) < limit]]


def climbed(rotation: np.ndarray, score: Callable[[np.ndarray], float], steps: Sequence[float]) -> np.ndarray:
    """A 3D `rotation` moved towards the maximum of `score`, by a parabolic fit around one axis after the other.

    Each of `steps` is one round, and gives the distance in degrees between the three samples of a fit.
    """
    from scipy.spatial.transform import Rotation

    def rotated(degrees: np.ndarray) -> np.ndarray:
        return rotation @ Rotation.from_rotvec(degrees, degrees=True).as_matrix()

    for step in (degrees * axis for degrees in steps for axis in np.eye(3)):
        before, here, after = score(rotated(-step)), score(rotation), score(rotated(step))
        # With this floor on the curvature, a constant slope leads one whole step uphill.
        curvature = max(2 * here - before - after, abs(after - before) / 2, 1e-9)
        rotation = rotated(step * (after - before) / (2 * curvature))
    return rotation
