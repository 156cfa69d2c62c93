"""Beam search: breadth-first branch and bound that keeps a limited number of partial labellings at each depth.

The *frontier* is the set of labelled variables that still have an unlabelled neighbour. Partial labellings that agree
on it have the same best completion, so only the best are kept, as in dynamic programming. On a banded graph such as a
spine the frontier is short, so ambiguities at different places add to the work; in a depth-first search they would
multiply it.
"""

from typing import Any

import numpy as np

from ...kernels import kernel
from .ascent import Dual
from .layout import Layout
from .pool import KEY, LABEL, PARENT, insert_child, keep_best, rebuild_slots
from .simd import SIMD_WIDTH, add, broadcast, load, minimum, reduce_min, store


@kernel(error_model="numpy")
def beam_search(
    layout: Layout, dual: Dual, zobrist: np.ndarray, upper_bound: float, m: int, width: int, node_limit: int
) -> tuple[np.ndarray, float, int]:
    """Search for the `m` labellings of lowest energy.

    All energies are relative to the bound that `dual_ascent` returned. The bound of a partial labelling is the sum of
    its complete terms and, for each unlabelled variable, of the cheapest label given its labelled neighbours.

    Args:
        layout: The graph.
        dual: As `dual_ascent` left it.
        zobrist: (N, L) random keys, whose XOR hashes the labels of a frontier.
        upper_bound: Partial labellings whose bound reaches this are pruned.
        m: How many labellings are wanted.
        width: The most partial labellings to keep at each depth.
        node_limit: The beam narrows so as to expand about this many nodes at most.

    Returns:
        Up to `m` labellings in search order, the least bound that was dropped because the beam was full (inf if none
        was), and the number of nodes.
    """
    label_count, unary, rows, edges, incoming, outgoing, outgoing_edges, links, edge_links, _ = layout
    from_edge, to_edge, beliefs = dual
    count, padded = unary.shape
    index_of = np.uint64  # an unsigned index skips numba's check for negative indices

    labels, next_labels = np.empty((width, count), np.int32), np.empty((width, count), np.int32)
    bounds, keys = np.empty(width, np.float64), np.empty(width, np.int64)
    child_bounds, children = np.empty(2 * width, np.float64), np.empty((2 * width, 3), np.int64)
    scratch, all_slots = np.empty(2 * width, np.float64), np.empty(8 * width, np.int64)
    picked = np.empty(len(links), np.int64)  # the row that a parent's labels pick from each link
    leaving = np.empty(count, np.int64)  # the variables that leave the frontier at this step
    sums, lows = np.empty((count, padded), np.float64), np.empty(count, np.float64)
    common = np.empty((count, padded), np.float64)  # the part of `sums` that depends on no label
    for variable in range(count):
        is_root = incoming[variable] == incoming[variable + 1]
        for column in range(0, padded, SIMD_WIDTH):
            store(common, variable, column, load(beliefs, variable, column) if is_root else broadcast(0.0))

    size, nodes, min_dropped = 1, 0, np.inf
    bounds[0], keys[0] = 0.0, 0
    for variable in range(count):
        nodes += size
        # Near the node limit the beam narrows, so that enough nodes remain to reach the last variable.
        capacity = max(m, min(width, (node_limit - nodes - m * (count - variable)) // 4))
        first_out, out_count = outgoing[variable], outgoing[variable + 1] - outgoing[variable]
        leaving_count = 0
        for edge in range(incoming[variable], incoming[variable + 1]):
            if outgoing_edges[outgoing[edges[edge, 0] + 1] - 1] == edge:
                leaving[leaving_count] = edges[edge, 0]
                leaving_count += 1
        slot_count = 4
        while slot_count < 4 * min(capacity, size * label_count):
            slot_count *= 2
        slots, cutoff = all_slots[:slot_count], upper_bound
        child_count: Any = np.int64(0)  # a plain 0 would have the pool compiled a second time, for that literal
        rebuild_slots(children, child_count, slots)

        for parent in range(size):
            if bounds[parent] >= cutoff:
                continue
            # The label costs given this parent: of each later neighbour, and last of the variable itself.
            for index in range(out_count + 1):
                if index < out_count:
                    edge = outgoing_edges[first_out + index]
                    target = edges[edge, 1]
                    for link in range(edge_links[edge] + 1, edge_links[edge + 1]):
                        picked[link] = links[link, 0] + labels[parent, links[link, 1]] * links[link, 2]
                else:
                    edge, target = incoming[variable + 1], variable
                first_link, end_link = index_of(edge_links[incoming[target]]), index_of(edge_links[edge])
                for link in range(first_link, end_link):
                    row = links[link, 0] + labels[parent, index_of(links[link, 1])] * links[link, 2]
                    picked[link] = row + labels[parent, index_of(links[link, 3])]
                low = broadcast(np.inf)
                for column in range(0, padded, SIMD_WIDTH):
                    total = load(common, target, column)
                    for link in range(first_link, end_link):
                        total = add(total, load(rows, picked[link], column))
                    low = minimum(low, total)
                    store(sums, index, column, add(total, load(to_edge, edge, column)) if index < out_count else total)
                lows[index] = reduce_min(low)
            parent_key = keys[parent]
            for index in range(leaving_count):
                parent_key ^= zobrist[leaving[index], labels[parent, leaving[index]]]

            for label in range(label_count):
                bound = bounds[parent] + (sums[out_count, label] - lows[out_count])
                if bound >= cutoff:
                    continue
                for index in range(out_count):
                    edge = outgoing_edges[index_of(first_out + index)]
                    first_link, end_link = index_of(edge_links[edge] + 1), index_of(edge_links[edge + 1])
                    low = broadcast(np.inf)
                    for column in range(0, padded, SIMD_WIDTH):
                        total = add(load(sums, index, column), load(rows, edge * label_count + label, column))
                        for link in range(first_link, end_link):
                            total = add(total, load(rows, picked[link] + label, column))
                        low = minimum(low, total)
                    bound += reduce_min(low) - from_edge[edge, label] - lows[index]
                    if bound >= cutoff:
                        break
                if bound < cutoff:
                    key = parent_key ^ zobrist[variable, label] if out_count else parent_key
                    child_count = insert_child(child_bounds, children, child_count, slots, m, bound, key, parent, label)
                    if child_count == 2 * capacity:
                        child_count, cutoff = (
                            capacity,
                            keep_best(child_bounds, children, child_count, capacity, scratch),
                        )
                        rebuild_slots(children, child_count, slots)

        if child_count > capacity:
            child_count, cutoff = capacity, keep_best(child_bounds, children, child_count, capacity, scratch)
        if cutoff < upper_bound and cutoff < min_dropped:
            min_dropped = cutoff
        size = child_count
        for child in range(size):
            bounds[child], keys[child], parent = child_bounds[child], children[child, KEY], children[child, PARENT]
            for earlier in range(variable):
                next_labels[child, earlier] = labels[index_of(parent), earlier]
            next_labels[child, variable] = children[child, LABEL]
        labels, next_labels = next_labels, labels
        for index in range(out_count):
            edge = outgoing_edges[first_out + index]
            for column in range(0, padded, SIMD_WIDTH):
                store(
                    common,
                    edges[edge, 1],
                    column,
                    add(load(common, edges[edge, 1], column), load(to_edge, edge, column)),
                )
    return labels[:size], min_dropped, nodes
