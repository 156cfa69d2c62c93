from itertools import permutations, product

import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.duplicates import find_duplicates, merge_duplicate_patients
from Testing.data.makers import markups, noise, volume


def write(folder, images):
    for number, image in enumerate(images):
        image = image if isinstance(image, sitk.Image) else sitk.GetImageFromArray(image)
        sitk.WriteImage(image, folder / f"c{number}.nrrd")
        markups(folder / f"c{number}.mrk.json", {"tip": (1, 1)})
    return read_dataset(folder)


def pairs(dataset):
    return [(case.name, original.name) for case, original in find_duplicates(dataset)]


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize("size", [(41, 36, 50), (32, 32, 21), (30, 30, 30), (200, 151), (2, 9)])
def test_a_copy_is_found_in_every_axis_order_and_flip(tmp_path, size, dtype):
    # Values of many magnitudes, whose floating-point sum depends on their order.
    values, other = (np.exp(np.random.default_rng(0).uniform(-20, 10, (2, *size)))).astype(dtype)
    image = sitk.GetImageFromArray(values)
    copies = [
        sitk.Flip(sitk.PermuteAxes(image, order), flips)
        for order in permutations(range(len(size)))
        for flips in product([False, True], repeat=len(size))
    ]
    assert pairs(write(tmp_path, [*copies, other])) == [(f"c{number}", "c0") for number in range(1, len(copies))]


def test_the_number_type_and_the_header_play_no_part(tmp_path):
    image = volume((40, 30, 20))
    assert pairs(write(tmp_path, [image, sitk.GetArrayFromImage(image).astype("f4").T[::-1]])) == [("c1", "c0")]


def test_images_that_differ_in_one_voxel_or_only_in_arrangement_are_distinct(tmp_path):
    values = noise(40, 50, 60)
    changed = values.copy()
    changed[1, 1, 1] += 1  # between the samples
    assert pairs(write(tmp_path, [values, changed, np.roll(values, 1, 0), values.reshape(60, 50, 40)])) == []


def test_patients_who_share_an_image_are_merged(tmp_path):
    first, second, third = (noise(9, 8, 7, seed=seed) for seed in range(3))
    write(tmp_path, [first, second, first.T, second[::-1], third])
    rows = [f"c{number},c{number}.nrrd,{patient}" for number, patient in enumerate("abbcd")]
    (tmp_path / "cases.csv").write_text("\n".join(["case,image,patient", *rows]))
    merged, found = merge_duplicate_patients(read_dataset(tmp_path))
    assert [case.patient for case in merged.cases] == list("aaaad")
    assert [(original.name, copy.name) for original, copy in found] == [("c0", "c2"), ("c1", "c3")]


@pytest.mark.parametrize("size", [(41, 36, 50), (200, 151)])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_a_copy_with_shifted_or_scaled_intensities_is_found(tmp_path, size, dtype):
    values, other = np.random.default_rng(0).uniform(0, 3000, (2, *size)).astype(dtype)
    copies = [
        values - 1024,
        values * 3,
        (values * 0.37 + 5000.1).astype("f4").T[::-1],
        ((values - values.mean()) / values.std()).astype("f4"),
        values / 3000.0,
    ]
    found = pairs(write(tmp_path, [values, *copies, other, values.astype("f4") ** 1.001]))
    assert found == [(f"c{number + 1}", "c0") for number in range(len(copies))]


def test_blank_images_and_ones_with_nan_are_compared(tmp_path):
    holed = noise(9, 8, dtype="f4")
    holed[2, 3] = np.nan
    images = [np.zeros((9, 8)), holed, np.full((9, 8), 0.1), holed * 2 - 7]
    assert pairs(write(tmp_path, images)) == [("c2", "c0"), ("c3", "c1")]
