"""Specimens that lie any way round in 3D."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from LandmarkCRFLib.appearance.examples import Example
from LandmarkCRFLib.appearance.working_image import Preprocessing
from LandmarkCRFLib.data.phantoms import spine_phantom
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.pose.axial_alignment import axially_aligned
from LandmarkCRFLib.pose.rotations import climbed


def degrees_between(one, other):
    return np.degrees(Rotation.from_matrix(one.T @ other).magnitude())


@pytest.mark.parametrize("seed", range(5))
def test_a_candidate_pose_moves_to_the_middle_of_a_flat_topped_rating(seed):
    true, other = Rotation.random(2, random_state=seed)
    start = true * Rotation.from_rotvec(other.apply([28, 0, 0]), degrees=True)

    def rating(rotation):
        return -max(12, degrees_between(rotation, true.as_matrix()))

    assert degrees_between(climbed(start.as_matrix(), rating, (20, 15)), true.as_matrix()) < 6


def rolled_spine(seed):
    image, discs = spine_phantom(seed, 3, landmarks=4, rotation=0, crop=False)
    roll = Rotation.from_euler("z", 67 * seed, degrees=True).as_matrix()
    points = np.array(list(discs.values())) @ roll.T
    points[: seed % 2] = np.nan
    return Example(Preprocessing((4.0,)).apply(read_scan(image)).transformed(roll), points, np.ones(4, bool), seed, 0)


def test_spines_rolled_around_their_own_line_end_up_facing_one_way():
    examples = [rolled_spine(seed) for seed in range(6)]
    aligned = axially_aligned(examples, np.outer(range(4), [0, 0, 30.0]), 4.0)

    turns = [each.image.edges / np.linalg.norm(each.image.edges, axis=0) for each in aligned]
    assert max(degrees_between(turn, turns[0]) for turn in turns) < 16
    for before, after in zip(examples, aligned, strict=True):
        voxels = [(each.points - each.image.corner) @ np.linalg.inv(each.image.edges).T for each in (before, after)]
        np.testing.assert_allclose(*voxels)


def test_landmarks_off_a_line_have_fixed_the_roll_already():
    examples = [rolled_spine(0)]
    assert axially_aligned(examples, 30 * np.eye(4)[:, :3], 4.0) is examples
