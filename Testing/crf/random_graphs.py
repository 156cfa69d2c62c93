"""Seeded factor graphs, and their energies by brute force."""

import itertools

import numpy as np

from LandmarkCRFLib.crf.graph import FactorGraph

KINDS = "real", "ties", "huge"


def random_tables(rng, shape, kind):
    if kind == "ties":
        return rng.integers(0, 2, shape).astype(float)
    tables = rng.normal(size=shape)
    if kind == "huge":
        tables[rng.random(shape) < 0.3] = 1e12
    return tables


def graph_on(rng, count, label_count, pairs, triples=(), kind="real", forbidden=0.15):
    unary = random_tables(rng, (count, label_count), kind)
    is_forbidden = rng.random(unary.shape) < forbidden
    is_forbidden[np.arange(count), rng.integers(label_count, size=count)] = False
    unary[is_forbidden] = np.inf
    pair_tables = random_tables(rng, (len(pairs), label_count, label_count), kind)
    triple_tables = random_tables(rng, (len(triples), label_count, label_count, label_count), kind)
    return FactorGraph(unary, np.array(pairs), pair_tables, np.array(triples), triple_tables)


def random_graph(rng, count, label_count, density, triple_count=0, **options):
    pairs = [pair for pair in itertools.combinations(range(count), 2) if rng.random() < density]
    triples = [rng.permutation(count)[:3] for _ in range(triple_count if count > 2 else 0)]
    return graph_on(rng, count, label_count, pairs, triples, **options)


def small_graph(seed, kind="real", triples=False):
    rng = np.random.default_rng(seed)
    label_count = rng.choice([1, 2, 3, 4, 8, 9, 17])
    count = rng.integers(1, np.log(20_000) / np.log(max(label_count, 2)) + 1)
    return random_graph(rng, count, label_count, rng.choice([0.2, 0.6, 1]), triples * rng.integers(1, 6), kind=kind)


def all_energies(graph):
    """An array with one axis for each variable, summed without `FactorGraph.energy`."""
    count, label_count = graph.unary.shape
    grid = np.indices((label_count,) * count)
    factors = [
        *zip(np.arange(count)[:, None], graph.unary, strict=True),
        *zip(graph.pairs, graph.pair_energies, strict=True),
        *zip(graph.triples, graph.triple_energies, strict=True),
    ]
    return sum(table.astype(float)[tuple(grid[scope])] for scope, table in factors)
