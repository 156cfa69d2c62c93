import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.check import check_dataset
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.phantoms import disc_names, spine_phantom, write_phantom_dataset


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("rotation", [10, 180])
def test_landmarks_lie_on_bright_discs_and_cropping_loses_the_upper_ones(dimension, rotation):
    counts = set()
    for seed in range(10):
        image, positions = spine_phantom(seed, dimension, rotation=rotation)
        placed = [position for position in positions.values() if position]
        assert list(positions.values())[: len(placed)] == placed
        bright = np.quantile(sitk.GetArrayViewFromImage(image), 0.85)
        assert all(image[image.TransformPhysicalPointToIndex(position)] > bright for position in placed)
        counts.add(len(placed))
    assert max(counts) == 7 > min(counts) >= 5


def test_options_and_seed():
    image, positions = spine_phantom(1, 3, landmarks=30, spacing=(6, 3, 4), size=(12, 60, 280), rotation=0, crop=False)
    assert (image.GetSize(), image.GetSpacing()) == ((12, 60, 280), (6, 3, 4))
    assert sum(position is not None for position in positions.values()) == 30
    assert disc_names(3) == ["L5-S1", "L4-L5", "L3-L4"]
    assert sitk.Hash(spine_phantom(1)[0]) == sitk.Hash(spine_phantom(1)[0]) != sitk.Hash(spine_phantom(2)[0])


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_written_data_set_passes_the_check(tmp_path, dimension):
    dataset = read_dataset(write_phantom_dataset(tmp_path, 12, dimension))
    assert (len(dataset), dataset.unit, dataset.dimension) == (12, "mm", dimension)
    assert dataset.names == tuple(disc_names(7))
    assert check_dataset(dataset) == []
