"""The potentials between the members of a chain."""

import numpy as np
import pytest
from scipy.stats import multivariate_t

from LandmarkCRFLib.crf.evidence import Evidence, FieldOfView
from LandmarkCRFLib.crf.field import Field, FieldConfig, fit_terms

MEAN = np.array([[0.0, 0], [0, 30]])


def table(kind, positions, vectors=None, scale=1.0):
    shapes = MEAN + np.random.default_rng(0).normal(size=(40, 2, 2))
    terms = fit_terms(kind, np.array([[0, 1]]), shapes, 1.0, np.zeros(40, bool))
    field, count = Field(MEAN, (terms,), np.ones(3), np.ones(3), FieldConfig(10.0)), positions.shape[1]
    evidence = Evidence(positions, np.zeros((2, count, 1)), FieldOfView(np.full(2, -99.0), 300 * np.eye(2)), vectors)
    return field.tables(evidence, scale).by_arity[1].reshape(count + 1, count + 1)[1:, 1:]


@pytest.mark.parametrize("scale", [1.0, 1.4])
def test_a_step_costs_its_log_density_under_the_steps_seen_at_both_ends(scale):
    random = np.random.default_rng(1)
    positions, vectors = MEAN[:, None] + random.normal(0, 9, (2, 4, 2)), random.normal(0, 20, (2, 4, 3, 2))

    def energy(vector, seen):  # in two dimensions, this has the potential's exponent and its sum of squares over 4
        density = multivariate_t(seen, 2 * (0.12 * np.linalg.norm(seen)) ** 2 * np.eye(2), df=2)
        return density.logpdf(seen) - density.logpdf(vector)

    for (one, other), found in np.ndenumerate(table("step", positions, vectors, scale)):
        vector = positions[1, other] - positions[0, one]
        expected = energy(vector, vectors[0, one, 1]) + energy(vector, -vectors[1, other, 0])
        assert found == pytest.approx(10 * np.log1p(expected / 10), rel=1e-4)


def test_two_members_on_one_structure_overlap_and_neighbours_do_not():
    energies = table("overlap", np.array([[(0.0, 0)] * 4, [(1, 0), (0, 8), (0, 28), (0, 200)]]))[0]
    assert (energies[:2] > 4).all() and (energies[2:] < 0.05).all()
