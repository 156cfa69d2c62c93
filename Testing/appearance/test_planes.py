import numpy as np
import pytest

from LandmarkCRFLib.appearance.features.planes import FeaturePlanes, _pooled, compute_planes


def planes_of(values, fineness=1):
    inside = np.ones((1, *np.array(values.shape) // fineness), np.uint8)
    planes = np.zeros((FeaturePlanes.default(2).count(1), *inside.shape), np.uint8)
    compute_planes(values[None, None].astype(np.float32), inside, 2, FeaturePlanes.default(2).quantization(), planes)
    return planes[:, 0].astype(int)


def test_pooling_takes_block_means():
    fine = np.random.default_rng(0).random((1, 6, 10), np.float32)
    assert _pooled(fine, (1, 3, 5))[0] == pytest.approx(fine.reshape(3, 2, 5, 2).mean((1, 3)))


@pytest.mark.parametrize("fineness", [1, 2])
@pytest.mark.parametrize("degrees", [0, 45, 90, 135, 180])
def test_direction_planes_tell_the_way_of_a_ramp_whatever_its_contrast(degrees, fineness):
    angle, (x, y) = np.radians(degrees), np.indices((40, 40))
    ramp, middle = (x - 20) * np.cos(angle) + (y - 20) * np.sin(angle), 20 // fineness
    weak, strong = (planes_of(0.5 + gain * ramp, fineness)[5:, middle, middle] - 128 for gain in (0.008, 0.016))
    doubled, single = [np.cos(2 * angle), np.sin(2 * angle)], [np.cos(angle), np.sin(angle)]
    assert np.sign(strong).tolist() == np.sign(np.round(2 * doubled + 2 * single, 6)).tolist()
    assert weak == pytest.approx(strong, rel=0.1)
