"""Gibbs sampling of a factor graph's labellings."""

import numpy as np
from numpy.typing import ArrayLike

from ..kernels import kernel
from .graph import FactorGraph


def gibbs_samples(graph: FactorGraph, start: ArrayLike, sweeps: int, temperature: float, seed: int) -> np.ndarray:
    """Run a Gibbs sampler whose stationary distribution is proportional to `exp(-energy / temperature)`.

    Args:
        graph: The energy. A forbidden label is never drawn.
        start: The chain's first labelling. There is no burn-in.
        sweeps: How many times every variable is resampled.
        temperature: Higher values flatten the distribution.
        seed: Seeds the random numbers.

    Returns:
        The labelling after each sweep, as an array (sweeps, N).

    Raises:
        ValueError: `start` is not a labelling of `graph`, or `temperature` is not positive and finite.
    """
    if not 0 < temperature < np.inf:
        raise ValueError(f"the temperature must be positive and finite, not {temperature}")
    labels = graph.labelling(start)
    draws = np.random.default_rng(seed).random((sweeps, len(labels)))
    factors = *_by_variable(graph.pairs, len(labels)), *_by_variable(graph.triples, len(labels))
    tables = graph.pair_energies.reshape(-1), graph.triple_energies.reshape(-1)
    return _sample(graph.unary, (factors[:3], factors[3:]), tables, labels, draws, float(temperature))


def _by_variable(scopes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scopes, the factors sorted by the variables that they touch, and where each variable's factors start."""
    entries = scopes.argsort(axis=None, kind="stable")
    return scopes, entries // scopes.shape[1], np.searchsorted(scopes.ravel()[entries], np.arange(count + 1))


@kernel
def _sample(
    unary: np.ndarray, factors: tuple, tables: tuple, labels: np.ndarray, draws: np.ndarray, temperature: float
) -> np.ndarray:
    count, label_count = unary.shape
    samples = np.empty(draws.shape, np.int64)
    energies = np.empty(label_count, np.float64)
    cumulative = np.empty(label_count, np.float64)
    for sweep in range(len(draws)):
        for variable in range(count):
            for label in range(label_count):
                energies[label] = unary[variable, label]
            for group in range(2):
                (scopes, touching, starts), entries = factors[group], tables[group]
                for index in range(starts[variable], starts[variable + 1]):
                    factor = touching[index]
                    offset, stride = factor, 0
                    for axis in range(scopes.shape[1]):
                        is_own = scopes[factor, axis] == variable
                        offset = offset * label_count + (0 if is_own else labels[scopes[factor, axis]])
                        stride = 1 if is_own else stride * label_count
                    for label in range(label_count):
                        energies[label] += entries[offset + label * stride]

            least, total = np.inf, 0.0
            for label in range(label_count):
                least = min(least, energies[label])
            for label in range(label_count):
                total += np.exp((least - energies[label]) / temperature)
                cumulative[label] = total
            drawn = 0
            while cumulative[drawn] <= draws[sweep, variable] * total:
                drawn += 1
            labels[variable] = samples[sweep, variable] = drawn
    return samples
