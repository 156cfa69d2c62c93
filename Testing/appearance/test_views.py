import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from LandmarkCRFLib.appearance.augmentation import Augmentation, visible_part
from LandmarkCRFLib.appearance.examples import Example
from LandmarkCRFLib.appearance.features.planes import _blurred
from LandmarkCRFLib.appearance.view import whole_view
from LandmarkCRFLib.appearance.working_image import WHITE, Preprocessing, _shrunk
from LandmarkCRFLib.data.scan import read_scan


def volume(array, spacing, origin=(0, 0, 0)):
    image = sitk.GetImageFromArray(array.T.astype(np.float32), isVector=False)
    image.SetSpacing(spacing)
    image.SetOrigin(origin[: array.ndim])
    return read_scan(image, unit="mm", spacing_mm=None if array.ndim == 3 else spacing[0])


def test_shrinking_is_the_exact_area_mean():
    array = np.random.default_rng(0).random((7, 10, 9)).astype(np.float32)
    fine = array.repeat(3, 0).repeat(4, 1).repeat(2, 2)
    assert _shrunk(array, (3, 4, 2)) == pytest.approx(fine.reshape(3, 7, 4, 10, 2, 9).mean((1, 3, 5)), abs=1e-5)


def test_blur_agrees_with_scipy():
    array = expected = np.random.default_rng(1).random((9, 12, 11)).astype(np.float32)
    for axis in range(3):
        expected = ndimage.correlate1d(expected, [0.25, 0, 0.5, 0, 0.25], axis)
    inner = (slice(2, -2),) * 3
    assert _blurred(array, 2, 3)[inner] == pytest.approx(expected[inner], abs=1e-6)
    assert _blurred(np.ones((1, 3, 5), np.float32), 4, 2) == pytest.approx(1)


def test_views_agree_with_scipys_interpolation():
    random = np.random.default_rng(2)
    scan = volume(random.random((12, 20, 16)), (2.0, 1.0, 1.5), (5, -7, 30))
    image = Preprocessing((0.5,)).apply(scan)
    example = Example(image, np.zeros((1, 3)), np.ones(1, bool), 0, 0)
    view = Augmentation(0.3, 0.1, 0, 0).view(example, 1.7, random)
    values, inside = view.sample(image, 0)
    points = view.to_frame(np.indices(view.shape).reshape(3, -1).T)
    expected = ndimage.map_coordinates(
        image.levels[0].pixels[0].T / WHITE, scan.geometry.to_index(points).T, order=1, mode="nearest"
    )
    assert values.ravel() == pytest.approx(expected, abs=1e-4)
    assert (inside.ravel() == scan.geometry.contains(points)).all()


def test_the_scale_of_intensities_and_a_speck_of_metal_change_nothing():
    array = ndimage.gaussian_filter(np.random.default_rng(3).random((30, 30, 30)), 2)
    other = 900 * array + 40
    other[np.unravel_index(array.argmax(), array.shape)] = 30000
    one, two = (Preprocessing((3,)).apply(volume(a, (1.0, 1.0, 1.0))) for a in (array, other))
    assert whole_view(one, 3).sample(one, 0)[0] == pytest.approx(whole_view(two, 3).sample(two, 0)[0], abs=1e-3)


def test_a_crop_hides_exactly_the_points_outside_its_view():
    random = np.random.default_rng(4)
    image = Preprocessing((1,)).apply(volume(random.random((40, 40, 40)), (1.0, 1.0, 1.0)))
    example = Example(image, random.uniform(8, 32, (200, 3)), np.ones(200, bool), 0, 0)
    for _ in range(5):
        view = Augmentation(0.1, 0.1, 0, 1).view(example, 0.5, random)
        shown = view.sample(image, 0)[1][*np.rint(view.to_grid(example.points)).astype(int).T]
        assert np.mean(shown == np.isfinite(visible_part(example, view)[0][:, 0])) > 0.96
