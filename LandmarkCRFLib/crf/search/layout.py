"""A factor graph renumbered in search order, with its tables transposed and padded for the kernels."""

from typing import NamedTuple

import numpy as np

from ...kernels import kernel
from ..graph import FactorGraph
from .ordering import search_order
from .simd import SIMD_WIDTH


class Layout(NamedTuple):
    """The arrays that the kernels search. Variables are in search order; an edge leads from an earlier to a later one.

    A *link* indexes a pair's or triple's table by its last variable. Once the others are labelled, it adds one row of
    `rows` to the energies of that variable's labels: `offset + labels[first] * stride + labels[second]`. Each edge has
    a link for its own table, followed by one for each triple that ends in its two variables.
    """

    label_count: int
    unary: np.ndarray  # (N, padded L); the padding is +inf
    rows: np.ndarray  # (E * L + T * L * L, padded L); the table of edge e starts at row e * L
    edges: np.ndarray  # (E, 2), sorted by the later variable and then by the earlier
    incoming: np.ndarray  # (N + 1,), where the edges that end in each variable start
    outgoing: np.ndarray  # (N + 1,), where the edges that leave each variable start in `outgoing_edges`
    outgoing_edges: np.ndarray  # (E,)
    links: np.ndarray  # (E + T, 4): offset, first, stride, second
    edge_links: np.ndarray  # (E + 1,), where the links of each edge start
    triple_edges: np.ndarray  # (T, 3): for variables i < j < k, the edges ij, ik and jk


def build_layout(graph: FactorGraph) -> tuple[Layout, np.ndarray]:
    """The layout of `graph`, and the rank of each of the graph's variables in the search order."""
    count, label_count = graph.unary.shape
    adjacent = _adjacency(count, graph.pairs, graph.triples)
    order = search_order(adjacent)
    ranks = order.argsort()
    edge_of, edges, incoming, outgoing, outgoing_edges = _number_edges(adjacent, order)
    padded = -(-label_count // SIMD_WIDTH) * SIMD_WIDTH
    unary = np.full((count, padded), np.inf)
    unary[ranks, :label_count] = graph.unary
    rows = np.zeros(((len(edges) + len(graph.triples) * label_count) * label_count, padded), np.float32)
    _copy_pairs(ranks[graph.pairs], graph.pair_energies, edge_of, rows)
    triples = triple_edges = ranks[graph.triples]
    if len(triples):
        _copy_triples(triples, graph.triple_energies, rows[len(edges) * label_count :])
        triples.sort(axis=1)
        triple_edges = np.ascontiguousarray(edge_of[triples[:, [0, 0, 1]], triples[:, [1, 2, 2]]])
    links, edge_links = _link(edges, triples, edge_of, label_count)
    return Layout(
        label_count, unary, rows, edges, incoming, outgoing, outgoing_edges, links, edge_links, triple_edges
    ), ranks


@kernel
def _adjacency(count: int, pairs: np.ndarray, triples: np.ndarray) -> np.ndarray:
    adjacent = np.zeros((count, count), np.uint8)
    for scopes in (pairs, triples):
        for factor in range(len(scopes)):
            for axis in range(scopes.shape[1]):
                one, other = scopes[factor, axis], scopes[factor, axis - 1]
                adjacent[one, other] = adjacent[other, one] = 1
    return adjacent


@kernel
def _number_edges(adjacent: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, ...]:
    count = len(order)
    edge_of = np.empty((count, count), np.int64)
    edges = np.empty((count * (count - 1) // 2, 2), np.int64)
    incoming = np.empty(count + 1, np.int64)
    outgoing = np.empty(count + 1, np.int64)
    edge_count = incoming[0] = outgoing[0] = 0
    for later in range(count):
        outgoing[later + 1] = 0
        for earlier in range(later):
            if adjacent[order[later], order[earlier]]:
                edge_of[earlier, later] = edge_count
                edges[edge_count, 0], edges[edge_count, 1] = earlier, later
                edge_count += 1
                outgoing[earlier + 1] += 1
        incoming[later + 1] = edge_count
    # A counting sort by the earlier variable: each start moves on to the next variable's as its edges are filled in.
    start = 0
    for variable in range(count):
        start, outgoing[variable + 1] = start + outgoing[variable + 1], start
    outgoing_edges = np.empty(edge_count, np.int64)
    for edge in range(edge_count):
        outgoing_edges[outgoing[edges[edge, 0] + 1]] = edge
        outgoing[edges[edge, 0] + 1] += 1
    return edge_of, edges[:edge_count], incoming, outgoing, outgoing_edges


@kernel
def _copy_pairs(pairs: np.ndarray, tables: np.ndarray, edge_of: np.ndarray, rows: np.ndarray) -> None:
    label_count = tables.shape[1]
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        if one < other:
            offset = edge_of[one, other] * label_count
            for a in range(label_count):
                for b in range(label_count):
                    rows[np.uint64(offset + a), b] += tables[pair, a, b]
        else:
            offset = edge_of[other, one] * label_count
            for a in range(label_count):
                for b in range(label_count):
                    rows[np.uint64(offset + a), b] += tables[pair, b, a]


@kernel
def _copy_triples(triples: np.ndarray, tables: np.ndarray, rows: np.ndarray) -> None:
    """Copy each table into `rows`, transposed so that its axes follow the search order."""
    label_count = tables.shape[1]
    entries = tables.reshape(-1)
    strides = np.empty(3, np.int64)
    for triple in range(len(triples)):
        for axis in range(3):
            rank = 0
            for other in range(3):
                rank += triples[triple, other] < triples[triple, axis]
            strides[rank] = (label_count * label_count, label_count, 1)[axis]
        for a in range(label_count):
            for b in range(label_count):
                start = triple * label_count * label_count * label_count + a * strides[0] + b * strides[1]
                row, step = (triple * label_count + a) * label_count + b, strides[2]
                for c in range(label_count):
                    rows[np.uint64(row), c] = entries[np.uint64(start + c * step)]


@kernel
def _link(
    edges: np.ndarray, triples: np.ndarray, edge_of: np.ndarray, label_count: int
) -> tuple[np.ndarray, np.ndarray]:
    edge_links = np.empty(len(edges) + 1, np.int64)
    for edge in range(len(edges) + 1):
        edge_links[edge] = 0
    for triple in range(len(triples)):
        edge_links[edge_of[triples[triple, 1], triples[triple, 2]] + 1] += 1
    links = np.empty((len(edges) + len(triples), 4), np.int64)
    link = 0
    for edge in range(len(edges)):
        links[link, 0], links[link, 2] = edge * label_count, 0
        links[link, 1] = links[link, 3] = edges[edge, 0]
        link, edge_links[edge + 1] = link + 1 + edge_links[edge + 1], link + 1
    for triple in range(len(triples)):
        edge = edge_of[triples[triple, 1], triples[triple, 2]]
        link = edge_links[edge + 1]
        edge_links[edge + 1] += 1
        links[link, 0], links[link, 2] = (len(edges) + triple * label_count) * label_count, label_count
        links[link, 1], links[link, 3] = triples[triple, 0], triples[triple, 1]
    return links, edge_links
