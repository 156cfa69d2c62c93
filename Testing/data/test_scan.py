import gc

import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import noise, picture, volume


@pytest.mark.parametrize("padding", [-2000, -3020, -32768])
def test_padding_becomes_air_and_metal_stays(padding):
    clean = noise(10, 20, 20, dtype="i2")
    clean[:, :6], clean[5, 10, 10] = -1000, 30000
    padded = clean.copy()
    padded[:, :3] = padding
    for values in (clean, padded):
        np.testing.assert_array_equal(read_scan(sitk.GetImageFromArray(values)).pixels[0].T, clean)


def test_low_values_that_are_no_padding_stay():
    values = np.random.default_rng(0).integers(-4096, 4096, (10, 20, 20)).astype("i2")
    values[:5] = -4096
    np.testing.assert_array_equal(read_scan(sitk.GetImageFromArray(values)).pixels[0].T, values)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_constant_image_is_blank(value):
    values = np.full((50, 60), value, dtype="f4")
    assert read_scan(sitk.GetImageFromArray(values)).is_blank
    values[1, 1:3] = 5, 6
    assert read_scan(sitk.GetImageFromArray(values)).pixels.max() == 6


def test_pixels_outlive_their_source_and_ignore_later_changes():
    image = volume()
    scan, expected = read_scan(image), sitk.GetArrayFromImage(image).T
    image[0, 0, 0] = 999
    del image
    gc.collect()
    np.testing.assert_array_equal(scan.pixels[0], expected)


def test_channels_are_brought_onto_the_first_grid(tmp_path):
    second = sitk.Flip(sitk.PermuteAxes(volume(seed=1), (2, 0, 1)), (True, False, True))
    expected = [sitk.GetArrayFromImage(volume(seed=seed)).T for seed in (0, 1, 2)]
    np.testing.assert_allclose(read_scan([volume(), second, volume(seed=2)]).pixels, expected, atol=1e-3)
    for channels in (
        [volume(), volume(origin=(500, 0, 0))],
        [volume((6, 7, 1)), volume((6, 1, 8))],
        [picture(tmp_path / "a.png"), picture(tmp_path / "b.png", size=(41, 30))],
    ):
        with pytest.raises(InputError, match="first channel"):
            read_scan(channels)
