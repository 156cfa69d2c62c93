import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation
from sklearn.neighbors import KernelDensity

from LandmarkCRFLib.crf.evidence import FieldOfView
from LandmarkCRFLib.crf.potentials.registry import BUILT_IN, potential_named, register_potential
from LandmarkCRFLib.errors import InputError

MEAN = np.array([[0.0, 0, 0], [30, 20, 25], [70, -10, 45]])


def cases(count, dimension, noise=3.0, seed=0):
    """(member, axis, clique, case)"""
    return MEAN[:, :dimension, None, None] + noise * np.random.default_rng(seed).normal(size=(3, dimension, 1, count))


def energies(name, training, points, floor=1e-3):
    potential = potential_named(name)
    return potential.energy(potential.fit(training[: potential.arity], floor)[..., None], *points[: potential.arity])[0]


def test_densities_agree_with_scipy():
    training, points = cases(20000, 2), cases(30, 2, seed=1)
    seen, new = ((some[1] - some[0])[:, 0] for some in (training, points))
    lengths, angles = np.hypot(*seen), np.arctan2(*seen[::-1])
    normal = stats.norm(lengths.mean(), lengths.std())
    gaussian = stats.multivariate_normal(seen.mean(1), np.cov(seen))
    kappa, centre, _ = stats.vonmises.fit(angles, fscale=1)
    circular = stats.vonmises(kappa, centre)
    for name, expected in {
        "distance": normal.logpdf(normal.mean()) - normal.logpdf(np.hypot(*new)),
        "vector": gaussian.logpdf(gaussian.mean) - gaussian.logpdf(new.T),
        "angle": circular.logpdf(centre) - circular.logpdf(np.arctan2(*new[::-1])),
    }.items():
        assert energies(name, training, points) == pytest.approx(expected, rel=0.02, abs=1e-3), name


def test_kernel_density_agrees_with_scikit_learn_and_sees_two_modes():
    training = cases(24, 2, 1)
    training[1, 0, 0, ::2] += 60
    parameters = potential_named("density").fit(training[:2], 1)[:, 0]
    whitening = np.sqrt(2) * np.array([[parameters[48], 0], parameters[49:51]])
    points = cases(30, 2, 4, seed=1)
    seen, new = ((some[1] - some[0])[:, 0].T @ whitening.T for some in (training, points))
    oracle = KernelDensity().fit(seen)
    expected = np.maximum(oracle.score_samples(seen).max() - oracle.score_samples(new), 0)
    assert energies("density", training, points, 1) == pytest.approx(expected, abs=1e-6)
    between = cases(1, 2, 0)
    between[1, 0] += 30
    assert energies("density", training, between, 1) > 0.2 > energies("vector", training, between, 1)


@pytest.mark.parametrize("name", ["ratio", "relative-angle"])
def test_ternary_potentials_ignore_rotation_and_scale(name):
    training, points = cases(30, 2), cases(10, 2, seed=1)
    moved = 2.5 * np.einsum("ab,mbck->mack", Rotation.from_euler("z", 2).as_matrix()[:2, :2], points)
    assert energies(name, training, moved) == pytest.approx(energies(name, training, points), abs=1e-6)


def test_names_are_guarded():
    with pytest.raises(InputError, match="no potential named 'nonsense'"):
        potential_named("nonsense")
    for name in ("vector", "histogram", "angle:axial", "in-view"):
        with pytest.raises(InputError, match="built-in"):
            register_potential(name, BUILT_IN["distance"])


def test_in_view_costs_the_chance_that_the_missing_landmark_lies_inside():
    training, potential = cases(20000, 2)[:2], potential_named("in-view")
    starts = np.column_stack([np.linspace(55, 85, 7), np.full(7, 40)])  # the other then lies around x = 100
    members, tables = np.array([starts, starts]).transpose(2, 0, 1)[:, None], np.zeros((1, 8, 8))
    potential.fill_tables(tables, potential.fit(training, 0), members, FieldOfView(np.zeros(2), 100 * np.eye(2)), 10)
    assert tables[0, 1:, 0] / 4 == pytest.approx(stats.norm(starts[:, 0] + 30, 3 * 2**0.5).cdf(100), abs=0.02)
