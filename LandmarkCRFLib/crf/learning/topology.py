"""Starting graphs, from the typical distances between landmarks (inf for two that no case shows together)."""

import itertools
from typing import Literal

import numpy as np

Topology = Literal["full", "nearest", "tree", "chain", "edges"]


def starting_edges(topology: Topology, distances: np.ndarray, neighbours: int, own: np.ndarray) -> np.ndarray:
    """The edges of the graph before learning, as unique pairs (i < j).

    Args:
        topology: "chain" follows the landmarks' order, and "tree" is the minimum spanning tree.
        distances: (landmark, landmark). Two landmarks at an infinite distance get no edge.
        neighbours: Of each landmark, for "nearest".
        own: The user's pairs, for "edges".
    """
    count = len(distances)
    if topology == "full":
        edges = np.array(list(itertools.combinations(range(count), 2)))
    elif topology == "chain":
        edges = np.column_stack([np.arange(count - 1), np.arange(1, count)])
    elif topology == "edges":
        edges = own
    else:
        edges = _spanning_tree(distances)
        if topology == "nearest":  # the tree keeps clusters of landmarks joined
            nearest = _nearest_first(distances)[:, _spread_ranks(neighbours, count)]
            edges = np.concatenate([edges, np.column_stack([np.indices(nearest.shape)[0].ravel(), nearest.ravel()])])
    edges = np.unique(np.sort(edges.reshape(-1, 2).astype(int), axis=1), axis=0)
    return edges[np.isfinite(distances[*edges.T])]


def corner_triples(edges: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Triples (neighbour, landmark, neighbour) of each landmark and the two nearest that `edges` join it to."""
    triples = []
    for middle in range(len(distances)):
        joined = edges[(edges == middle).any(1)].sum(1) - middle
        if len(joined) >= 2:
            first, last = np.sort(joined[np.argsort(distances[middle, joined], kind="stable")[:2]])
            triples.append((first, middle, last))
    return np.array(triples, int).reshape(-1, 3)


def neighbour_ranks(edges: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """For each edge, 0 if one end is the other's nearest landmark, 1 if the second nearest, and so on."""
    ranks = np.zeros(distances.shape, int)
    np.put_along_axis(ranks, _nearest_first(distances), np.arange(len(distances) - 1), axis=1)
    return np.minimum(ranks, ranks.T)[*edges.T]


def _spread_ranks(neighbours: int, count: int) -> np.ndarray:
    """The nearest ranks, then ever sparser ones up to a third of all. With near edges alone, dense points can slide."""
    nearest = np.arange(min(neighbours, count - 1))
    return np.maximum(nearest, np.rint(np.geomspace(1, max(1, count / 3), len(nearest))).astype(int) - 1)


def _nearest_first(distances: np.ndarray) -> np.ndarray:
    return np.argsort(np.where(np.eye(len(distances), dtype=bool), -1, distances), axis=1, kind="stable")[:, 1:]


def _spanning_tree(distances: np.ndarray) -> np.ndarray:
    from scipy.sparse.csgraph import minimum_spanning_tree

    # scipy reads 0 as "no edge", and adding a constant changes no spanning tree.
    lengths = np.triu(np.where(np.isfinite(distances), distances + 1, 0), 1)
    return np.column_stack(minimum_spanning_tree(lengths).nonzero())
