"""The energy, inference and learning, on a chain of four landmarks with look-alike hypotheses."""

import itertools

import numpy as np
import pytest

from LandmarkCRFLib.crf.chains import Chains
from LandmarkCRFLib.crf.evidence import Evidence, FieldOfView
from LandmarkCRFLib.crf.field import Field, FieldConfig, fit_terms
from LandmarkCRFLib.crf.inference.decoder import Decoder, DecoderConfig
from LandmarkCRFLib.crf.inference.refinement import Refinement
from LandmarkCRFLib.crf.learning.max_margin import Hyperparameters, descend, hinge, with_initial_missing_energies
from LandmarkCRFLib.crf.learning.samples import Sample, label_errors, label_failures, mean_error
from LandmarkCRFLib.crf.learning.selection import (
    hyperparameter_grid,
    select_hyperparameters,
    with_tuned_missing_energies,
)
from LandmarkCRFLib.progress import silent

CHAIN = np.array([[50.0, 50], [55, 80], [52, 110], [45, 140]])
BOX = FieldOfView(np.zeros(2), np.diag([120.0, 260]))
PAIRS, TRIPLES = np.array(list(itertools.combinations(range(4), 2))), np.array([[0, 1, 2], [1, 2, 3]])
KNOWN = np.ones(4, bool)


def make_field(kinds=("distance", "vector", "in-view", "ratio"), missing=4.0):
    shapes = CHAIN + np.random.default_rng(0).normal(0, 1.5, (30, 4, 2))
    terms = tuple(fit_terms(k, TRIPLES if k == "ratio" else PAIRS, shapes, 1.0, np.zeros(30, bool)) for k in kinds)
    total = 4 + sum(len(some.cliques) for some in terms)
    return Field(CHAIN, terms, np.ones(total), np.full(total, missing), FieldConfig(10.0))


def make_decoder(scales=(1.0,), refinement="unknown"):
    return Decoder(
        make_field(),
        DecoderConfig(scales, 100_000, 12.0),
        Refinement(refinement, 4.0),
        KNOWN,
        Chains.load(None, *make_field().shape.shape),
    )


def evidence_with(points, random, box=BOX):
    """The true point, its look-alike one level on, and clutter."""
    positions = np.stack([points, points + np.array([0, 30]), random.uniform(0, 120, (4, 2))], 1)
    return Evidence(
        positions + random.normal(0, 1, positions.shape), random.normal([0, -1.5, 0], 1, (4, 3))[..., None], box
    )


def test_energy_is_equation_4_1():
    random = np.random.default_rng(1)
    field = make_field(("distance", "vector", "ratio"))
    weights, missing = random.random((2, len(field.weights)))
    evidence = evidence_with(CHAIN, random)
    tables = field.tables(evidence, 1.1)
    graph = field.graph(tables, weights, missing)
    for labels in random.integers(4, size=(30, 4)):
        points = evidence.points(labels) / 1.1
        values = [
            np.log1p(np.exp(-evidence.logits[k, label - 1, 0])) if label else np.nan for k, label in enumerate(labels)
        ]
        for terms in field.terms:
            for clique, parameters in zip(terms.cliques, terms.parameters.T, strict=True):
                values.append(10 * np.log1p(terms.potential.energy(parameters, *points[clique]) / 10))
        expected = weights @ np.where(np.isnan(values), missing, values)
        entries, absent = field.energies(tables, labels)
        assert graph.energy(labels) == pytest.approx(expected, rel=1e-4)
        assert weights @ (entries + missing * absent) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_latent_scale_agrees_with_brute_force(seed):
    field, scales = make_field(), (0.8, 1.0, 1.25)
    evidence = evidence_with(1.25 * CHAIN, np.random.default_rng(seed))
    graphs = [field.graph(field.tables(evidence, scale), field.weights, field.missing) for scale in scales]
    estimate = make_decoder(scales=scales).decode(evidence)
    assert estimate.energy == pytest.approx(
        min(g.energy(s) for g in graphs for s in itertools.product(range(4), repeat=4))
    )
    assert estimate.scale == 1.25
    assert estimate.proven


def test_refinement_finds_the_least_energy_on_a_dense_grid_at_the_latent_scale():
    evidence = Evidence(1.25 * CHAIN[:, None].copy(), np.zeros((4, 1, 1)), BOX)
    evidence.positions[2] = np.nan
    field = make_field()
    estimate = make_decoder(scales=(1.0, 1.25)).decode(evidence)
    assert estimate.imputed.tolist() == [False, False, True, False]
    grid = CHAIN[2] + np.array(list(itertools.product(np.arange(-6, 7), repeat=2)))
    dense = np.repeat(CHAIN[:, None], len(grid), 1)
    dense[2] = grid
    pairwise = make_field(("distance", "vector"))
    graph = pairwise.graph(
        pairwise.tables(Evidence(dense, np.zeros((4, len(grid), 1)), BOX)), field.weights, field.missing
    )
    best = min(range(len(grid)), key=lambda k: graph.energy([1, 1, k + 1, 1]))
    assert np.linalg.norm(estimate.points[2] / 1.25 - grid[best]) < 1.5


def test_a_cropped_scan_gets_no_invented_point_unless_all_are_said_to_be_in_view():
    evidence = Evidence(CHAIN[:, None].copy(), np.zeros((4, 1, 1)), FieldOfView(np.zeros(2), np.diag([120.0, 130])))
    evidence.positions[3] = np.nan
    assert np.isnan(make_decoder().decode(evidence).points[3]).all()
    x, y = make_decoder(refinement="refine").decode(evidence).points[3]
    assert (x, y) == (pytest.approx(45, abs=10), pytest.approx(130))


def test_one_pin_carries_the_others_to_where_no_hypothesis_is():
    nothing = Evidence(np.full((4, 2, 2), np.nan), np.full((4, 2, 1), np.nan), BOX)
    assert np.isnan(make_decoder().decode(nothing).points).all()
    estimate = make_decoder().decode(nothing, {1: CHAIN[1] + 40, 3: None})
    assert estimate.points[:3] == pytest.approx(CHAIN[:3] + 40, abs=2)
    assert np.isnan(estimate.points[3]).all()


def test_the_shifted_chain_is_a_diverse_solution_and_a_pin_selects_it():
    evidence = Evidence(CHAIN[:, None] + [[0, 0], [0, 30], [40, 9]], np.tile([[1.0], [0], [-3]], (4, 1, 1)), BOX)
    decoder = make_decoder()
    estimate = decoder.decode(evidence)
    assert estimate.labels.tolist() == [1] * 4
    assert [rival.labels.tolist() for rival in decoder.diverse_solutions(estimate, [0.01, 1])] == [[1] * 4, [2] * 4]
    assert decoder.decode(evidence, {0: CHAIN[0] + [0, 31]}).labels[1:].tolist() == [2] * 3


def test_conservative_places_ever_fewer():
    evidence = evidence_with(CHAIN, np.random.default_rng(2))
    placed = [np.isfinite(make_decoder().decode(evidence, {}, c).points[:, 0]).sum() for c in (0, 0.5, 0.9, 1)]
    assert placed == sorted(placed, reverse=True)
    assert (placed[0], placed[-1]) == (4, 0)


def make_samples(field, count, seed, known=KNOWN):
    random, samples = np.random.default_rng(seed), []
    for patient in range(count):
        points = CHAIN + random.normal(0, 1, CHAIN.shape)
        evidence = evidence_with(points, random)
        errors = label_errors(evidence, points, known, 8)
        samples.append(Sample((field.tables(evidence),), errors, ~field.touching(~known), patient))
    return samples


def test_the_rival_is_exact_and_the_gradient_is_the_slope():
    field = make_field(missing=1.0)
    for sample in make_samples(field, 4, 0):
        graph = field.graph(sample.tables[0], field.weights, field.missing)
        rival = min(
            itertools.product(range(4), repeat=4), key=lambda s: graph.energy(s) - 3 * 4 * sample.error(np.array(s))
        )
        error = sample.error(np.array(rival))
        loss, gradient = hinge(field, sample, 3, "exact")
        assert loss == pytest.approx(error * (12 * error + graph.energy(sample.truth) - graph.energy(rival)), rel=1e-4)
        step = 2e-3 * np.random.default_rng(0).random(gradient.shape)
        moved = hinge(field.reweighted(field.weights + step[0], field.missing + step[1]), sample, 3, "exact")[0]
        assert moved - loss == pytest.approx((gradient * step).sum(), rel=0.05, abs=1e-4)


def test_a_landmark_that_is_not_annotated_gives_no_gradient():
    field, known = make_field(missing=1.0), np.array([True, True, False, True])
    gradient = sum(hinge(field, sample, 3, "exact")[1] for sample in make_samples(field, 5, 0, known))
    assert not gradient[:, field.touching(~known)].any()
    assert gradient.any()


def test_missing_energies_start_at_the_85th_percentile():
    field = make_field(("vector",))
    samples, groups = make_samples(field, 20, 0), np.repeat([0, 1], [4, 6])
    unary = [sample.tables[0].by_arity[0][np.arange(4), sample.truth] for sample in samples]
    assert with_initial_missing_energies(field, groups, samples).missing[0] == pytest.approx(np.percentile(unary, 85))


@pytest.mark.parametrize("rivals", ["exact", "gibbs"])
def test_learning_lowers_the_error_on_new_cases_and_removes_a_misleading_potential(rivals):
    field = make_field(("distance", "vector"), missing=0.5)
    field.terms[0].parameters[0, 0] = 60  # twice the true distance
    groups = np.repeat([0, 1, 2], [4, 6, 6])
    steps = descend(field, groups, make_samples(field, 60, 0), Hyperparameters(2, 0.1, "l1", 1e-3, 1), rivals, 0)
    learned, unseen = next(itertools.islice(steps, 30, None)), make_samples(field, 60, 1)
    assert mean_error(learned, unseen) < 0.4 * mean_error(field, unseen)
    assert (learned.weights >= 0).all()
    assert [0, 1] not in [c for t in learned.pruned().terms if t.kind == "distance" for c in t.cliques.tolist()]


def test_selection_rejects_hyperparameters_that_do_not_learn():
    field, groups = make_field(("vector",), missing=0.2), np.repeat([0, 1], [4, 6])
    frozen, sound = Hyperparameters(2, 1e-6, "none", 0, 1), Hyperparameters(2, 0.1, "none", 0, 1)
    assert (
        select_hyperparameters(
            field, groups, make_samples(field, 45, 0), [frozen, sound], 40, "exact", 0, silent
        ).hyperparameters
        == sound
    )
    assert len(hyperparameter_grid("full", sound)) == 1 + 204


@pytest.mark.parametrize(("missing", "absent", "rises"), [(0.5, False, True), (1.8, True, False)])
def test_missing_energies_move_to_where_fewer_answers_fail(missing, absent, rises):
    field, random, samples, failures = make_field(("vector",), missing), np.random.default_rng(0), [], []
    for patient in range(60):
        evidence, points = evidence_with(CHAIN, random), CHAIN.copy()
        if absent:  # and something faint lies near its place
            points[0], evidence.logits[0] = np.nan, -5
        failures.append(label_failures(evidence, points, KNOWN, 8))
        assert failures[-1][0, :2].tolist() == [not absent, absent]
        samples.append(Sample((field.tables(evidence),), label_errors(evidence, points, KNOWN, 8), True, patient))
    chosen = with_tuned_missing_energies(field, samples, failures)
    assert ((chosen.missing > field.missing) == rises).all()
    assert mean_error(chosen, samples) < mean_error(field, samples)
