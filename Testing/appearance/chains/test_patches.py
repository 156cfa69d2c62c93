"""A lattice in a turned frame reads what an upright one reads in the turned image."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.appearance.chains.candidates import distinct
from LandmarkCRFLib.appearance.chains.frames import local_frames
from LandmarkCRFLib.appearance.chains.patches import BORDER, Lattice
from LandmarkCRFLib.appearance.features.buffer import FeatureBuffer
from LandmarkCRFLib.appearance.features.planes import FeaturePlanes
from LandmarkCRFLib.appearance.view import View
from LandmarkCRFLib.appearance.working_image import Preprocessing
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.geometry.procrustes import planar_rotation

PLANES, SHAPE = FeaturePlanes.default(2), (61, 61)
TEXTURE = gaussian_filter(np.random.default_rng(0).normal(size=(200, 200)), 4)


def read(lattice, grid_angle, frame_angle, centre=(30, 30)):
    image, buffer = (
        Preprocessing((1.0,)).apply(read_scan(sitk.GetImageFromArray(TEXTURE))),
        FeatureBuffer(1, PLANES, 1, SHAPE, (0, 0)),
    )
    buffer.fill(0, image, 0, View.around(np.full(2, 100.0), SHAPE, planar_rotation(grid_angle)))
    return lattice.read(
        buffer, np.zeros(1, int), np.array([SHAPE]), np.array([centre]), planar_rotation(frame_angle)[None]
    )[0]


@pytest.mark.parametrize("plane", range(len(PLANES.planes)))
@pytest.mark.parametrize("angle", [0.6, -np.pi / 2])
def test_every_plane_turns_with_the_frame(plane, angle):
    lattice = Lattice.of([(3, 6, (plane,))], PLANES, 1, (30, 30))
    assert np.corrcoef(read(lattice, 0, angle), read(lattice, angle, 0))[0, 1] > 0.9


def test_beyond_the_view_nothing_is_read():
    lattice = Lattice.of([(10, 2, (BORDER, 2))], PLANES, 1, (30, 30))
    is_outside = (lattice.points[::2] < 0).any(1)
    inside, values = read(lattice, 0, 0, (0, 0)).reshape(-1, 2).T
    assert ((inside == 0) == is_outside).all() and (values[is_outside] == 128).all()


def test_a_local_frame_is_the_least_rotation_times_a_power_of_the_size():
    steps, usual = np.random.default_rng(0).normal(size=(20, 3)) + np.array([0, 0, 2]), np.array([0.3, 0, 2])
    for step, frame in zip(steps, local_frames(steps, usual, 0.5), strict=True):
        size = np.sqrt(np.clip(np.linalg.norm(step) / np.linalg.norm(usual), 1 / 3, 3))
        assert frame == pytest.approx(size * Rotation.align_vectors(step, usual)[0].as_matrix(), abs=1e-6)


def test_suppression_keeps_distinct_points_and_covers_the_others():
    random = np.random.default_rng(0)
    points, order = random.uniform(0, 10, (80, 2)), random.permutation(80)
    kept, rank = distinct(points, order, 2.0), np.argsort(order)
    is_covered = (np.linalg.norm(points[:, None] - points[kept], axis=-1) < 2) & (rank[kept] < rank[:, None])
    assert sorted(kept) == np.flatnonzero(~is_covered.any(1)).tolist()
