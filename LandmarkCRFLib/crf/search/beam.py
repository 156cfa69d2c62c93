"""Breadth-first branch and bound that merges partial labellings with the same future."""

import numpy as np
from numba import njit

from LandmarkCRFLib.crf.search.lanes import LANES, add, load, lowest, minimum, spread, store
from LandmarkCRFLib.crf.search.layout import Layout


@njit(cache=True, nogil=True, error_model="numpy")
def beam_search(
    layout: Layout,
    messages: np.ndarray,
    shares: np.ndarray,
    beliefs: np.ndarray,
    codes: np.ndarray,
    ceiling: float,
    wanted: int,
    width: int,
    node_limit: int,
) -> tuple[np.ndarray, np.ndarray, float, int]:
    label_count, unary, rows, edges, incoming, outgoing, outgoing_edges, links, edge_links = layout
    count, padded = unary.shape
    labels = np.empty((width, count), np.int16)
    next_labels = np.empty((width, count), np.int16)
    bounds = np.empty(width, np.float64)
    keys = np.empty(width, np.int64)
    child_bounds = np.empty(2 * width, np.float64)
    children = np.empty((2 * width, 3), np.int64)  # key, parent, label
    scratch = np.empty(2 * width, np.float64)
    slots = np.empty(8 * width, np.int64)
    common = np.empty((count, padded), np.float64)
    sums = np.empty((count, padded), np.float64)
    lows = np.empty(count, np.float64)
    leaving = np.empty(count, np.int64)
    for variable in range(count):
        is_root = incoming[variable] == incoming[variable + 1]
        for lane in range(0, padded, LANES):
            store(common, variable, lane, load(beliefs, variable, lane) if is_root else spread(0.0))

    size, nodes, floor = 1, 0, np.inf
    bounds[0], keys[0] = 0.0, 0
    for variable in range(count):
        nodes += size
        kept = max(wanted, min(width, (node_limit - nodes) // max(1, count - 1 - variable)))
        first_out, out_count = outgoing[variable], outgoing[variable + 1] - outgoing[variable]
        leaving_count = 0
        for edge in range(incoming[variable], incoming[variable + 1]):
            if outgoing_edges[outgoing[edges[edge, 0] + 1] - 1] == edge:
                leaving[leaving_count] = edges[edge, 0]
                leaving_count += 1
        slot_count = 4
        while slot_count < 4 * min(kept, size * label_count):
            slot_count *= 2
        for slot in range(slot_count):
            slots[slot] = -1

        cutoff, child_count = ceiling, 0
        for parent in range(size):
            if bounds[parent] >= cutoff:
                continue
            for index in range(out_count + 1):
                if index < out_count:
                    edge = outgoing_edges[first_out + index]
                    target = edges[edge, 1]
                else:
                    edge, target = incoming[variable + 1], variable
                low = spread(np.inf)
                for lane in range(0, padded, LANES):
                    total = load(common, target, lane)
                    for link in range(edge_links[incoming[target]], edge_links[edge]):
                        row = links[link, 0] + labels[parent, links[link, 1]] * links[link, 2]
                        total = add(total, load(rows, row + labels[parent, links[link, 3]], lane))
                    low = minimum(low, total)
                    store(sums, index, lane, add(total, load(shares, edge, lane)) if index < out_count else total)
                lows[index] = lowest(low)
            parent_key = keys[parent]
            for index in range(leaving_count):
                parent_key ^= codes[leaving[index], labels[parent, leaving[index]]]

            for label in range(label_count):
                bound = bounds[parent] + (sums[out_count, label] - lows[out_count])
                labels[parent, variable] = label
                for index in range(out_count):
                    if bound >= cutoff:
                        break
                    edge = outgoing_edges[first_out + index]
                    low = spread(np.inf)
                    for lane in range(0, padded, LANES):
                        total = load(sums, index, lane)
                        for link in range(edge_links[edge], edge_links[edge + 1]):
                            row = links[link, 0] + labels[parent, links[link, 1]] * links[link, 2]
                            total = add(total, load(rows, row + label, lane))
                        low = minimum(low, total)
                    bound += lowest(low) - messages[edge, label] - lows[index]
                if bound >= cutoff:
                    continue

                key = parent_key ^ codes[variable, label] if out_count else parent_key
                slot, twins, worst = key & (slot_count - 1), 0, -1
                while slots[slot] >= 0:
                    other = slots[slot]
                    if children[other, 0] == key:
                        twins += 1
                        if worst < 0 or child_bounds[other] > child_bounds[worst]:
                            worst = other
                    slot = (slot + 1) & (slot_count - 1)
                if twins < wanted:
                    slots[slot] = child = child_count
                    child_count += 1
                elif bound < child_bounds[worst]:
                    child = worst
                else:
                    continue
                child_bounds[child] = bound
                children[child, 0], children[child, 1], children[child, 2] = key, parent, label
                if child_count == 2 * kept:
                    cutoff = _keep_best(child_bounds, children, child_count, kept, scratch)
                    child_count = kept
                    for slot in range(slot_count):
                        slots[slot] = -1
                    for child in range(kept):
                        slot = children[child, 0] & (slot_count - 1)
                        while slots[slot] >= 0:
                            slot = (slot + 1) & (slot_count - 1)
                        slots[slot] = child

        if child_count > kept:
            cutoff = _keep_best(child_bounds, children, child_count, kept, scratch)
            child_count = kept
        if cutoff < ceiling and cutoff < floor:
            floor = cutoff
        size = child_count
        for child in range(size):
            bounds[child], keys[child] = child_bounds[child], children[child, 0]
            parent = children[child, 1]
            for earlier in range(variable):
                next_labels[child, earlier] = labels[parent, earlier]
            next_labels[child, variable] = children[child, 2]
        labels, next_labels = next_labels, labels
        for index in range(out_count):
            edge = outgoing_edges[first_out + index]
            for lane in range(0, padded, LANES):
                store(common, edges[edge, 1], lane, add(load(common, edges[edge, 1], lane), load(shares, edge, lane)))
    return labels[:size], bounds[:size], floor, nodes


@njit(cache=True, nogil=True)
def _keep_best(bounds: np.ndarray, children: np.ndarray, count: int, kept: int, scratch: np.ndarray) -> float:
    for child in range(count):
        scratch[child] = bounds[child]
    left, right = 0, count - 1
    while left < right:
        pivot, up, down = scratch[kept], left, right
        while up <= down:
            while scratch[up] < pivot:
                up += 1
            while scratch[down] > pivot:
                down -= 1
            if up <= down:
                scratch[up], scratch[down] = scratch[down], scratch[up]
                up, down = up + 1, down - 1
        if down < kept:
            left = up
        if up > kept:
            right = down
    cutoff = scratch[kept]
    ties = 0
    for child in range(kept):
        ties += scratch[child] == cutoff
    size = 0
    for child in range(count):
        if bounds[child] == cutoff:
            ties -= 1
        if bounds[child] < cutoff or (bounds[child] == cutoff and ties >= 0):
            bounds[size] = bounds[child]
            for column in range(3):
                children[size, column] = children[child, column]
            size += 1
    return cutoff
