import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from LandmarkCRFLib.crf.potentials.histogram import Histogram
from LandmarkCRFLib.crf.potentials.registry import potential_named


@pytest.mark.parametrize("dimension", [2, 3])
def test_it_interpolates_like_scipy_and_rises_outside(dimension):
    random, bins = np.random.default_rng(dimension), Histogram().bins(dimension)
    first, width = random.normal(size=(dimension, 3)), random.uniform(1, 2, (dimension, 3))
    tables = random.uniform(2, 9, (3, *[bins] * dimension))
    places, starts = random.uniform(-2, bins + 1, (2, dimension, 3, 50))
    ends = starts + first[..., None] + width[..., None] * places
    energies = potential_named("histogram").energy(
        Histogram.parameters_of(first, width, tables)[..., None], starts, ends
    )
    for clique, table in enumerate(tables):
        inside = places[:, clique].clip(0, bins - 1)
        expected = RegularGridInterpolator([np.arange(bins)] * dimension, table - table.min())(inside.T)
        assert energies[clique] == pytest.approx(expected + 2 * abs(places[:, clique] - inside).sum(0))


def test_a_fit_keeps_two_modes_apart():
    random, potential = np.random.default_rng(0), potential_named("histogram")
    vectors = np.array([random.choice([-20, 20], 40), np.full(40, 30)]) + random.normal(size=(2, 40))
    vectors[:, 0] = np.nan
    parameters = potential.fit(np.array([0 * vectors, vectors])[:, :, None], 0.5)
    left, between, right = potential.energy(
        parameters[..., None], np.zeros((2, 1, 3)), np.array([[[-20, 0, 20]], [[30, 30, 30]]])
    )[0]
    assert max(left, right) < 1 and between > 5


def test_parameters_of_another_size_are_refused():
    with pytest.raises(ValueError, match="wrong bins"):
        potential_named("histogram").energy(np.ones((30, 1, 1)), np.zeros((2, 1, 1)), np.zeros((2, 1, 1)))
