"""Breadth-first branch and bound, with a limit on the partial labellings kept after each variable.

Two partial labellings have the same future if they agree on the *frontier*: the labelled variables that still have an
unlabelled neighbour. Only the better one is kept. On a band such as a spine the frontier is short, so doubts at
different places add to the work, where in a depth-first search they would multiply it.
"""

from typing import Any

import numpy as np

from ...kernels import kernel
from .ascent import Dual
from .lanes import LANES, add, load, lowest, minimum, spread, store
from .layout import Layout
from .pool import KEY, LABEL, PARENT, index_children, keep_best, offer


@kernel(error_model="numpy")
def beam_search(
    layout: Layout, dual: Dual, codes: np.ndarray, ceiling: float, wanted: int, width: int, node_limit: int
) -> tuple[np.ndarray, float, int]:
    """Up to `wanted` labellings below `ceiling`, the least bound that was dropped for lack of room, and the node count.

    Energies are measured from the bound that `ascend` returned with `dual`. The bound of a partial labelling is the sum
    of its complete terms and, for each unlabelled variable, of the cheapest label given its labelled neighbours.
    """
    label_count, unary, rows, edges, incoming, outgoing, outgoing_edges, links, edge_links, _ = layout
    messages, shares, beliefs = dual
    count, padded = unary.shape
    index_of = np.uint64  # an unsigned index spares the test for counting from the end

    labels, next_labels = np.empty((width, count), np.int32), np.empty((width, count), np.int32)
    bounds, keys = np.empty(width, np.float64), np.empty(width, np.int64)
    child_bounds, children = np.empty(2 * width, np.float64), np.empty((2 * width, 3), np.int64)
    scratch, all_slots = np.empty(2 * width, np.float64), np.empty(8 * width, np.int64)
    picked = np.empty(len(links), np.int64)  # the row that a parent's labels pick from each link
    leaving = np.empty(count, np.int64)
    sums, lows = np.empty((count, padded), np.float64), np.empty(count, np.float64)
    common = np.empty((count, padded), np.float64)  # the part of `sums` that depends on no label
    for variable in range(count):
        is_root = incoming[variable] == incoming[variable + 1]
        for lane in range(0, padded, LANES):
            store(common, variable, lane, load(beliefs, variable, lane) if is_root else spread(0.0))

    size, nodes, dropped = 1, 0, np.inf
    bounds[0], keys[0] = 0.0, 0
    for variable in range(count):
        nodes += size
        # Near the node limit the beam tapers, and leaves enough to reach the last variable.
        kept = max(wanted, min(width, (node_limit - nodes - wanted * (count - variable)) // 4))
        first_out, out_count = outgoing[variable], outgoing[variable + 1] - outgoing[variable]
        leaving_count = 0
        for edge in range(incoming[variable], incoming[variable + 1]):
            if outgoing_edges[outgoing[edges[edge, 0] + 1] - 1] == edge:
                leaving[leaving_count] = edges[edge, 0]
                leaving_count += 1
        slot_count = 4
        while slot_count < 4 * min(kept, size * label_count):
            slot_count *= 2
        slots, cutoff = all_slots[:slot_count], ceiling
        child_count: Any = np.int64(0)  # a plain 0 would have the pool compiled a second time, for that literal
        index_children(children, child_count, slots)

        for parent in range(size):
            if bounds[parent] >= cutoff:
                continue
            # What each label costs under this parent: for each later neighbour, and last for the variable itself.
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
                low = spread(np.inf)
                for lane in range(0, padded, LANES):
                    total = load(common, target, lane)
                    for link in range(first_link, end_link):
                        total = add(total, load(rows, picked[link], lane))
                    low = minimum(low, total)
                    store(sums, index, lane, add(total, load(shares, edge, lane)) if index < out_count else total)
                lows[index] = lowest(low)
            parent_key = keys[parent]
            for index in range(leaving_count):
                parent_key ^= codes[leaving[index], labels[parent, leaving[index]]]

            for label in range(label_count):
                bound = bounds[parent] + (sums[out_count, label] - lows[out_count])
                if bound >= cutoff:
                    continue
                for index in range(out_count):
                    edge = outgoing_edges[index_of(first_out + index)]
                    first_link, end_link = index_of(edge_links[edge] + 1), index_of(edge_links[edge + 1])
                    low = spread(np.inf)
                    for lane in range(0, padded, LANES):
                        total = add(load(sums, index, lane), load(rows, edge * label_count + label, lane))
                        for link in range(first_link, end_link):
                            total = add(total, load(rows, picked[link] + label, lane))
                        low = minimum(low, total)
                    bound += lowest(low) - messages[edge, label] - lows[index]
                    if bound >= cutoff:
                        break
                if bound < cutoff:
                    key = parent_key ^ codes[variable, label] if out_count else parent_key
                    child_count = offer(child_bounds, children, child_count, slots, wanted, bound, key, parent, label)
                    if child_count == 2 * kept:
                        child_count, cutoff = kept, keep_best(child_bounds, children, child_count, kept, scratch)
                        index_children(children, child_count, slots)

        if child_count > kept:
            child_count, cutoff = kept, keep_best(child_bounds, children, child_count, kept, scratch)
        if cutoff < ceiling and cutoff < dropped:
            dropped = cutoff
        size = child_count
        for child in range(size):
            bounds[child], keys[child], parent = child_bounds[child], children[child, KEY], children[child, PARENT]
            for earlier in range(variable):
                next_labels[child, earlier] = labels[index_of(parent), earlier]
            next_labels[child, variable] = children[child, LABEL]
        labels, next_labels = next_labels, labels
        for index in range(out_count):
            edge = outgoing_edges[first_out + index]
            for lane in range(0, padded, LANES):
                store(common, edges[edge, 1], lane, add(load(common, edges[edge, 1], lane), load(shares, edge, lane)))
    return labels[:size], dropped, nodes
