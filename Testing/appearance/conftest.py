from functools import cache

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from Testing.appearance.phantom_models import settings_for


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    return cache(lambda d: lcrf.read_dataset(write_phantom_dataset(tmp_path_factory.mktemp("c"), 12, d, landmarks=4)))


@pytest.fixture(scope="session")
def trained(cases):
    train = cache(
        lambda localizer, d, chains: lcrf.train(cases(d), settings=settings_for(localizer, d) | {"chains": chains})
    )
    return lambda localizer, d, chains=True: train(localizer, d, chains)
