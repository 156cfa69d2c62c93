from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.solver import INSTANCES, toulbar2_problem
from LandmarkCRFLib.crf.graph import FactorGraph
from LandmarkCRFLib.crf.solver import QUICK_NODE_LIMIT, solve, solve_m_best
from Testing.crf.random_graphs import KINDS, all_energies, graph_on, random_graph, small_graph


def close(energy):
    return pytest.approx(energy, rel=1e-6, abs=1e-5)


def hard_graph(seed):
    return random_graph(np.random.default_rng(seed), 30, 8, 1.0)


@pytest.mark.parametrize("triples", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_best_and_m_best_match_brute_force(kind, triples):
    for seed in range(100):
        graph = small_graph(seed, kind, triples)
        energies = all_energies(graph)
        ranked = np.sort(energies[np.isfinite(energies)])
        for m, solutions in (1, [solve(graph)]), (2, solve_m_best(graph, 2)), (25, solve_m_best(graph, 25)):
            assert [solution.energy for solution in solutions] == close(list(ranked[:m]))
            assert len({tuple(solution.labels) for solution in solutions}) == len(solutions)
            for labels, energy, proven in solutions:
                assert proven
                assert energy == close(energies[tuple(labels)])


@pytest.mark.parametrize("triples", [False, True])
def test_whatever_the_limit_only_right_answers_are_called_proven(triples):
    verdicts = set()
    for seed in range(25):
        graph = random_graph(np.random.default_rng(seed), 9, 3, 1.0, 8 * triples)
        ranked = np.sort(all_energies(graph), axis=None)
        for node_limit in 0, 30, 100, 300:
            for solutions in [solve(graph, node_limit)], solve_m_best(graph, 4, node_limit):
                assert len(solutions) in (1, 4)
                for solution, energy in zip(solutions, ranked, strict=False):
                    verdicts.add((solution.proven, solution.energy == close(energy)))
    assert verdicts == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize(
    ("count", "label_count", "density", "triple_count"), [(11, 6, 1.0, 0), (25, 5, 0.15, 0), (12, 5, 0.3, 8)]
)
def test_random_graphs_match_toulbar2(count, label_count, density, triple_count):
    for seed in range(5):
        graph = random_graph(np.random.default_rng(seed), count, label_count, density, triple_count, forbidden=0)
        solution = solve(graph)
        assert solution.proven
        assert solution.energy == close(graph.energy(toulbar2_problem(graph).Solve()[0]))


@pytest.mark.parametrize("name", ["19 landmarks, full", "32 teeth, full"])
def test_landmark_graphs_match_toulbar2(name):
    for seed in range(2):
        graph = INSTANCES[name](np.random.default_rng(seed))
        assert solve(graph).energy == close(graph.energy(toulbar2_problem(graph).Solve()[0]))


@pytest.mark.parametrize("name", INSTANCES)
def test_the_quick_limit_finds_the_optimum_of_landmark_graphs(name):
    for seed in range(3):
        graph = INSTANCES[name](np.random.default_rng(seed))
        solution = solve(graph)
        assert solution.proven
        assert solve(graph, QUICK_NODE_LIMIT).energy == close(solution.energy)


@pytest.mark.parametrize("kind", KINDS)
def test_a_forest_is_proven_without_search(kind):
    rng = np.random.default_rng(0)
    names = rng.permutation(150)
    pairs = [sorted(names[[rng.integers(child), child]]) for child in range(1, 150) if child % 40]
    graph = graph_on(rng, 150, 12, pairs, kind=kind)
    solutions = solve_m_best(graph, 5, node_limit=0)
    assert [solution.proven for solution in solutions] == [True] * 5
    assert solve(graph, node_limit=0)[1:] == (close(solutions[0].energy), True)


def test_a_shuffled_band_is_proven_and_matches_dynamic_programming():
    rng = np.random.default_rng(0)
    count, label_count, reach = 80, 4, 3
    pairs = [(first, last) for last in range(count) for first in range(max(0, last - reach), last)]
    band = graph_on(rng, count, label_count, pairs)
    tables = dict(zip(pairs, band.pair_energies, strict=True))
    window = np.indices((label_count,) * (reach + 1))
    cheapest = np.zeros((label_count,) * reach)
    for last in range(count):
        total = cheapest[..., None] + band.unary[last]
        for back in range(1, min(reach, last) + 1):
            total = total + tables[last - back, last][window[reach - back], window[reach]]
        cheapest = total.min(axis=0)

    names = rng.permutation(count)
    shuffled = FactorGraph(band.unary[names.argsort()], names[band.pairs], band.pair_energies)
    assert solve(shuffled)[1:] == (close(cheapest.min()), True)


def test_a_graph_of_nothing_but_ties_is_proven():
    shape = hard_graph(0)
    graph = FactorGraph(np.zeros_like(shape.unary), shape.pairs, np.full_like(shape.pair_energies, 0.5))
    assert [solution[1:] for solution in solve_m_best(graph, 3, 0)] == [(len(graph.pairs) / 2, True)] * 3


def test_a_hard_graph_ends_unproven_and_gains_from_more_nodes():
    graph = hard_graph(0)
    greedy, searched = solve(graph, 0), solve(graph, 20_000)
    assert not greedy.proven
    assert not searched.proven
    assert graph.energy(searched.labels) == searched.energy < greedy.energy


def test_the_answer_is_never_worse_than_the_start():
    graph = hard_graph(0)
    good = solve(graph, 20_000)
    assert solve(graph, 0, start=good.labels).energy <= good.energy < solve(graph, 0).energy


def test_any_start_leads_to_the_optimum():
    for seed in range(60):
        graph = small_graph(seed, triples=seed % 2)
        energies = all_energies(graph)
        for place in energies.argmin(), energies.argmax():  # the worst is often forbidden
            start = np.unravel_index(place, energies.shape)
            assert solve(graph, start=start)[1:] == (close(energies.min()), True)


def test_threads_get_the_same_answer_and_leave_the_graph_alone():
    graph = random_graph(np.random.default_rng(0), 30, 8, 0.5, 10)
    before = [array.copy() for array in vars(graph).values()]
    with ThreadPoolExecutor(4) as pool:
        answers = {tuple(solution.labels) for solution in pool.map(solve, [graph] * 8, [3000] * 8)}
    assert answers == {tuple(solve(graph, 3000).labels)}
    assert all(map(np.array_equal, before, vars(graph).values()))


def test_bad_arguments_are_refused():
    graph = hard_graph(0)
    with pytest.raises(ValueError, match="at least 1"):
        solve_m_best(graph, 0)
    for start in [0], [8] * 30, [-1] * 30:
        with pytest.raises(ValueError, match="30 labels from 0 to 7"):
            solve(graph, start=start)
