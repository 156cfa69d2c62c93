import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset


@pytest.fixture(scope="session")
def flat_cases(tmp_path_factory):
    return lcrf.read_dataset(write_phantom_dataset(tmp_path_factory.mktemp("flat"), 12))


@pytest.fixture(scope="session")
def flat_model(flat_cases):
    return lcrf.train(flat_cases, settings={"effort": 0.3})


@pytest.fixture(scope="session")
def solid_model(tmp_path_factory):
    folder = write_phantom_dataset(tmp_path_factory.mktemp("solid"), 10, 3, landmarks=4)
    return lcrf.train(lcrf.read_dataset(folder), settings={"effort": 0.2})
