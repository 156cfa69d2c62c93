import numpy as np
import pytest
from scipy.special import softmax

from LandmarkCRFLib.crf.gibbs import gibbs_samples
from LandmarkCRFLib.crf.solver import solve
from Testing.crf.random_graphs import all_energies, random_graph


@pytest.mark.parametrize(("density", "triple_count", "temperature"), [(0, 0, 0.5), (1, 0, 1), (0.5, 3, 2)])
def test_frequencies_match_the_exact_probabilities(density, triple_count, temperature):
    graph = random_graph(np.random.default_rng(1), 4, 3, density, triple_count, forbidden=0.3)
    energies = all_energies(graph)
    samples = gibbs_samples(graph, np.zeros(4, int), 100_000, temperature, seed=0)
    counts = np.bincount(np.ravel_multi_index(samples.T, energies.shape), minlength=energies.size)
    assert np.abs(counts / len(samples) - softmax(-energies.ravel() / temperature)).sum() < 0.04
    assert np.isinf(energies).any()
    assert not counts[np.isinf(energies.ravel())].any()


def test_a_cold_chain_stays_at_the_optimum():
    graph = random_graph(np.random.default_rng(0), 8, 5, 0.6, 3)
    best = solve(graph).labels
    assert (gibbs_samples(graph, best, 20, 1e-9, seed=0) == best).all()


def test_the_seed_decides_the_samples_and_the_start_is_kept():
    graph = random_graph(np.random.default_rng(0), 8, 5, 0.6)
    start = np.zeros(8, np.int64)
    first, again, other = (gibbs_samples(graph, start, 20, 1.0, seed) for seed in (0, 0, 1))
    assert first.shape == (20, 8)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not start.any()


@pytest.mark.parametrize("temperature", [0, -1, np.inf, np.nan])
def test_an_impossible_temperature_is_refused(temperature):
    with pytest.raises(ValueError, match="temperature"):
        gibbs_samples(random_graph(np.random.default_rng(0), 2, 2, 1), [0, 0], 1, temperature, seed=0)
