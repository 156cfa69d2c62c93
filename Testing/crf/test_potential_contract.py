"""What every potential must do: each built-in one in each dimension that it suits, and one of a user."""

import numpy as np
import pytest

from LandmarkCRFLib.crf.evidence import Evidence, FieldOfView
from LandmarkCRFLib.crf.field import Field, FieldConfig, fit_terms
from LandmarkCRFLib.crf.potentials.registry import BUILT_IN, REGISTERED, potential_named
from LandmarkCRFLib.io.archive import open_component, write_component

MEAN = np.array([[0.0, 0, 0], [30, 20, 25], [70, -10, 45]])
KINDS = [(name, dimension) for name, each in BUILT_IN.items() for dimension in (2, 3) if each.suits(dimension)]

pytestmark = pytest.mark.parametrize(("kind", "dimension"), [*KINDS, ("height", 2)])


class Height:
    arity = 2

    def fit(self, points, floor):
        rise = points[1, 1] - points[0, 1]
        return np.array([np.nanmean(rise, -1), np.nanstd(rise, -1) + floor])

    def energy(self, parameters, one, other):
        return ((other[1] - one[1] - parameters[0]) / parameters[1]) ** 2 / 2


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(REGISTERED, "height", Height())


def shapes(count, dimension, noise=3.0, seed=0):
    return MEAN[:, :dimension] + noise * np.random.default_rng(seed).normal(size=(count, 3, dimension))


def field_of(kind, training, floor=1.0):
    clique = np.arange(potential_named(kind).arity)[None]
    terms = fit_terms(kind, clique, training, floor, np.zeros(len(training), bool))
    return Field(MEAN[:, : training.shape[2]], (terms,), np.ones(4), np.ones(4), FieldConfig(10.0))


def table(field, cases, corner=-200.0):
    """The potential's energies (label, label[, label]) with each of `cases` as one hypothesis, in a wide image."""
    dimension, arity = cases.shape[2], field.terms[0].potential.arity
    field_of_view = FieldOfView(np.full(dimension, corner), 500 * np.eye(dimension))
    evidence = Evidence(cases.transpose(1, 0, 2), np.zeros((3, len(cases), 1)), field_of_view)
    return field.tables(evidence).by_arity[arity - 1].reshape([len(cases) + 1] * arity)


def of_whole_cases(energies):
    return energies[(np.arange(1, len(energies)),) * energies.ndim]


def test_the_usual_costs_little_and_the_odd_much(kind, dimension):
    field, usual = field_of(kind, shapes(40, dimension)), shapes(50, dimension, seed=1)
    if field.terms[0].potential.SCORES_MISSING:  # being missing is usual out of view, and odd in view
        good, bad = table(field, usual, corner=200.0)[1:, 0], table(field, usual)[1:, 0]
    else:
        odd = usual / 4 if kind == "overlap" else shapes(50, dimension, 25, seed=2)
        good, bad = (of_whole_cases(table(field, cases)) for cases in (usual, odd))
    assert good.min() >= 0 and np.median(good) < 2 < np.median(bad)


def test_its_table_holds_the_robust_energy_and_the_declared_missing_penalty(kind, dimension):
    field, cases = field_of(kind, shapes(40, dimension)), shapes(9, dimension, 6, seed=1)
    (terms,), energies = field.terms, table(field, cases)
    potential, first = terms.potential, [1] * (terms.potential.arity - 1)
    direct = potential.energy(terms.parameters[..., None], *cases.transpose(1, 2, 0)[: potential.arity, :, None])[0]
    assert of_whole_cases(energies) == pytest.approx(10 * np.log1p(direct / 10), abs=2e-3)
    assert [energies[0, *first], energies[*first, 0]] == pytest.approx([potential.missing_penalty] * 2, abs=1e-3)
    assert (potential.missing_penalty > 0) == potential.SCORES_MISSING and energies.flat[0] == 0


def test_translation_and_cases_with_gaps_change_nothing(kind, dimension):
    training, cases = shapes(40, dimension), shapes(9, dimension, seed=1)
    expected = table(field_of(kind, training), cases)
    assert table(field_of(kind, training + 300), cases + 5000, corner=4800.0) == pytest.approx(expected, abs=1e-3)
    gaps = training.copy()
    gaps[:, 1] = np.nan
    assert table(field_of(kind, np.concatenate([training, gaps])), cases) == pytest.approx(expected, abs=1e-5)


def test_degenerate_cases_give_finite_energies(kind, dimension):
    odd = shapes(5, dimension, 25, seed=2)
    for training in (shapes(1, dimension), shapes(5, dimension, 0), np.zeros((5, 3, dimension))):
        energies = table(field_of(kind, training), np.concatenate([odd, 0 * odd]))
        assert np.isfinite(energies).all() and energies.min() >= 0


def test_it_is_stored_whole(kind, dimension, tmp_path):
    field, cases = field_of(kind, shapes(40, dimension)), shapes(9, dimension, seed=1)
    write_component(tmp_path / "field", field.save())
    with open_component(tmp_path / "field", FieldConfig.FORMAT) as stored:
        loaded = Field.load(stored, 3, dimension, 1)
    assert loaded.terms[0].potential == field.terms[0].potential
    assert np.array_equal(table(loaded, cases), table(field, cases))
