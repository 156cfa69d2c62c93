"""The energy, inference and learning, on a chain of four landmarks with look-alike hypotheses."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from LandmarkCRFLib.crf.field import Evidence, Field, fit_terms
from LandmarkCRFLib.crf.in_view import Box
from LandmarkCRFLib.crf.inference import Decoder, challengers
from LandmarkCRFLib.crf.learning import (
    Lesson,
    Recipe,
    descend,
    hinge,
    label_errors,
    label_failures,
    mean_error,
    with_starting_energies,
)
from LandmarkCRFLib.crf.potentials import potential_named
from LandmarkCRFLib.crf.selection import choose, recipes, with_fewest_failures
from LandmarkCRFLib.progress import silent

CHAIN = np.array([[50.0, 50], [55, 80], [52, 110], [45, 140]])
BOX = Box(np.zeros(2), np.diag([120.0, 260]))
PAIRS, TRIPLES = np.array(list(itertools.combinations(range(4), 2))), np.array([[0, 1, 2], [1, 2, 3]])
KNOWN = np.ones(4, bool)


def make_field(kinds=("distance", "vector", "in-view", "ratio"), missing=4.0):
    shapes = CHAIN + np.random.default_rng(0).normal(0, 1.5, (30, 4, 2))
    terms = tuple(fit_terms(k, TRIPLES if k == "ratio" else PAIRS, shapes, 1.0, np.zeros(30, bool)) for k in kinds)
    total = 4 + sum(len(some.cliques) for some in terms)
    return Field(CHAIN, terms, np.ones(total), np.full(total, missing), 10.0)


def make_decider(field=None, **changes):
    return replace(Decoder(field or make_field(), (1.0,), 100_000, "unknown", KNOWN, 8.0), **changes)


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
                values.append(10 * np.log1p(potential_named(terms.kind).energy(parameters, *points[clique]) / 10))
        expected = weights @ np.where(np.isnan(values), missing, values)
        entries, absent = field.energies(tables, labels)
        assert graph.energy(labels) == pytest.approx(expected, rel=1e-4)
        assert weights @ (entries + missing * absent) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_latent_scale_agrees_with_brute_force(seed):
    field, scales = make_field(), (0.8, 1.0, 1.25)
    evidence = evidence_with(1.25 * CHAIN, np.random.default_rng(seed))
    graphs = [field.graph(field.tables(evidence, scale), field.weights, field.missing) for scale in scales]
    decision = make_decider(scales=scales).decide(evidence)
    assert decision.energy == pytest.approx(
        min(g.energy(s) for g in graphs for s in itertools.product(range(4), repeat=4))
    )
    assert decision.scale == 1.25
    assert decision.proven


def test_refinement_finds_the_least_energy_on_a_dense_grid_at_the_latent_scale():
    evidence = Evidence(1.25 * CHAIN[:, None].copy(), np.zeros((4, 1, 1)), BOX)
    evidence.positions[2] = np.nan
    field = make_field()
    decision = make_decider(scales=(1.0, 1.25)).decide(evidence)
    assert decision.refined.tolist() == [False, False, True, False]
    grid = CHAIN[2] + np.array(list(itertools.product(np.arange(-6, 7), repeat=2)))
    dense = np.repeat(CHAIN[:, None], len(grid), 1)
    dense[2] = grid
    pairwise = make_field(("distance", "vector"))
    graph = pairwise.graph(
        pairwise.tables(Evidence(dense, np.zeros((4, len(grid), 1)), BOX)), field.weights, field.missing
    )
    best = min(range(len(grid)), key=lambda k: graph.energy([1, 1, k + 1, 1]))
    assert np.linalg.norm(decision.points[2] / 1.25 - grid[best]) < 1.5


def test_a_cropped_scan_gets_no_invented_point_unless_all_are_said_to_be_in_view():
    evidence = Evidence(CHAIN[:, None].copy(), np.zeros((4, 1, 1)), Box(np.zeros(2), np.diag([120.0, 130])))
    evidence.positions[3] = np.nan
    assert np.isnan(make_decider().decide(evidence).points[3]).all()
    x, y = make_decider(refinement="refine").decide(evidence).points[3]
    assert (x, y) == (pytest.approx(45, abs=10), pytest.approx(130))


def test_one_pin_carries_the_others_to_where_no_hypothesis_is():
    nothing = Evidence(np.full((4, 2, 2), np.nan), np.full((4, 2, 1), np.nan), BOX)
    assert np.isnan(make_decider().decide(nothing).points).all()
    decision = make_decider().decide(nothing, {1: CHAIN[1] + 40, 3: None})
    assert decision.points[:3] == pytest.approx(CHAIN[:3] + 40, abs=2)
    assert np.isnan(decision.points[3]).all()


def test_the_shifted_chain_is_a_challenger_and_a_pin_selects_it():
    evidence = Evidence(CHAIN[:, None] + [[0, 0], [0, 30], [40, 9]], np.tile([[1.0], [0], [-3]], (4, 1, 1)), BOX)
    decoder = make_decider()
    decision = decoder.decide(evidence)
    assert decision.labels.tolist() == [1] * 4
    assert [rival.labels.tolist() for rival in challengers(decision, np.array([0.01, 1]), 8.0)] == [[1] * 4, [2] * 4]
    assert decoder.decide(evidence, {0: CHAIN[0] + [0, 31]}).labels[1:].tolist() == [2] * 3


def test_conservative_places_ever_fewer():
    evidence = evidence_with(CHAIN, np.random.default_rng(2))
    placed = [np.isfinite(make_decider().decide(evidence, {}, c).points[:, 0]).sum() for c in (0, 0.5, 0.9, 1)]
    assert placed == sorted(placed, reverse=True)
    assert (placed[0], placed[-1]) == (4, 0)


def make_lessons(field, count, seed, known=KNOWN):
    random, lessons = np.random.default_rng(seed), []
    for patient in range(count):
        points = CHAIN + random.normal(0, 1, CHAIN.shape)
        evidence = evidence_with(points, random)
        errors = label_errors(evidence, points, known, 8)
        lessons.append(Lesson((field.tables(evidence),), errors, ~field.touching(~known), patient))
    return lessons


def test_the_rival_is_exact_and_the_gradient_is_the_slope():
    field = make_field(missing=1.0)
    for lesson in make_lessons(field, 4, 0):
        graph = field.graph(lesson.tables[0], field.weights, field.missing)
        rival = min(
            itertools.product(range(4), repeat=4), key=lambda s: graph.energy(s) - 3 * 4 * lesson.error(np.array(s))
        )
        error = lesson.error(np.array(rival))
        loss, gradient = hinge(field, lesson, 3, "exact")
        assert loss == pytest.approx(error * (12 * error + graph.energy(lesson.truth) - graph.energy(rival)), rel=1e-4)
        step = 2e-3 * np.random.default_rng(0).random(gradient.shape)
        moved = hinge(field.reweighted(field.weights + step[0], field.missing + step[1]), lesson, 3, "exact")[0]
        assert moved - loss == pytest.approx((gradient * step).sum(), rel=0.05, abs=1e-4)


def test_a_landmark_that_is_not_annotated_teaches_nothing():
    field, known = make_field(missing=1.0), np.array([True, True, False, True])
    gradient = sum(hinge(field, lesson, 3, "exact")[1] for lesson in make_lessons(field, 5, 0, known))
    assert not gradient[:, field.touching(~known)].any()
    assert gradient.any()


def test_missing_energies_start_at_the_85th_percentile():
    field = make_field(("vector",))
    lessons, groups = make_lessons(field, 20, 0), np.repeat([0, 1], [4, 6])
    unary = [lesson.tables[0].by_arity[0][np.arange(4), lesson.truth] for lesson in lessons]
    assert with_starting_energies(field, groups, lessons).missing[0] == pytest.approx(np.percentile(unary, 85))


@pytest.mark.parametrize("rivals", ["exact", "gibbs"])
def test_learning_lowers_the_error_on_new_cases_and_removes_a_misleading_potential(rivals):
    field = make_field(("distance", "vector"), missing=0.5)
    field.terms[0].parameters[0, 0] = 60  # twice the true distance
    groups = np.repeat([0, 1, 2], [4, 6, 6])
    steps = descend(field, groups, make_lessons(field, 60, 0), Recipe(2, 0.1, "l1", 1e-3, 1), rivals, 0)
    learned, unseen = next(itertools.islice(steps, 30, None)), make_lessons(field, 60, 1)
    assert mean_error(learned, unseen) < 0.4 * mean_error(field, unseen)
    assert (learned.weights >= 0).all()
    assert [0, 1] not in [
        c for t in learned.without_unweighted().terms if t.kind == "distance" for c in t.cliques.tolist()
    ]


def test_selection_rejects_a_recipe_that_does_not_learn():
    field, groups = make_field(("vector",), missing=0.2), np.repeat([0, 1], [4, 6])
    frozen, sound = Recipe(2, 1e-6, "none", 0, 1), Recipe(2, 0.1, "none", 0, 1)
    assert choose(field, groups, make_lessons(field, 45, 0), [frozen, sound], 40, "exact", 0, silent).recipe == sound
    assert len(recipes("full", sound)) == 1 + 204


@pytest.mark.parametrize(("missing", "absent", "rises"), [(0.5, False, True), (1.8, True, False)])
def test_missing_energies_move_to_where_fewer_answers_fail(missing, absent, rises):
    field, random, lessons, failures = make_field(("vector",), missing), np.random.default_rng(0), [], []
    for patient in range(60):
        evidence, points = evidence_with(CHAIN, random), CHAIN.copy()
        if absent:  # and something faint lies near its place
            points[0], evidence.logits[0] = np.nan, -5
        failures.append(label_failures(evidence, points, KNOWN, 8))
        assert failures[-1][0, :2].tolist() == [not absent, absent]
        lessons.append(Lesson((field.tables(evidence),), label_errors(evidence, points, KNOWN, 8), True, patient))
    chosen = with_fewest_failures(field, lessons, failures)
    assert ((chosen.missing > field.missing) == rises).all()
    assert mean_error(chosen, lessons) < mean_error(field, lessons)
