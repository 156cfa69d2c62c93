"""Reparametrization between each triple and its three pairs, whose energy message passing and pruning use earlier."""

import numpy as np

from ...kernels import kernel
from .ascent import Dual
from .layout import Layout
from .simd import SIMD_WIDTH, add, broadcast, load, minimum, multiply, reduce_min, store, subtract


@kernel
def balance_triples(layout: Layout, dual: Dual, max_transfer: float) -> None:
    """Change the layout's tables in place, but no labelling's energy, so that each row of a triple has the minimum 0.

    A triple takes up to `max_transfer` from each entry of its pairs' terms (see `Dual`), adds that to its own table,
    and gives the min-marginals of the sum back in equal parts. The limit leaves large energies in the pairs, where they
    prune early.
    """
    label_count, unary, rows, edges, _, _, _, _, _, triple_edges = layout
    from_edge, to_edge, _ = dual
    padded = unary.shape[1]
    moved = np.empty((3 * label_count, padded), np.float64)  # what was taken from the pairs ij, ik and jk
    joint = np.empty((label_count * label_count, padded), np.float64)
    padding = np.empty((1, padded), np.float64)
    for label in range(padded):
        padding[0, label] = 0.0 if label < label_count else np.inf
    for triple in range(len(triple_edges)):
        offset = (len(edges) + triple * label_count) * label_count
        for side in range(3):
            edge = triple_edges[triple, side]
            for a in range(label_count):
                for column in range(0, padded, SIMD_WIDTH):
                    entries = load(rows, edge * label_count + a, column)
                    spare = subtract(add(entries, load(to_edge, edge, column)), broadcast(from_edge[edge, a]))
                    store(moved, side * label_count + a, column, minimum(spare, broadcast(max_transfer)))
        for a in range(label_count):
            for b in range(label_count):
                for column in range(0, padded, SIMD_WIDTH):
                    taken = add(load(moved, label_count + a, column), load(moved, 2 * label_count + b, column))
                    own = load(rows, offset + a * label_count + b, column)
                    store(joint, a * label_count + b, column, add(add(own, taken), broadcast(moved[a, b])))

        # Min-marginals go back to the pairs: jk gets a third, ik half of what is left, and ij the rest.
        for side, part, kept_stride, dropped_stride in ((2, 1 / 3, 1, label_count), (1, 1 / 2, label_count, 1)):
            for kept in range(label_count):
                row = triple_edges[triple, side] * label_count + kept
                for column in range(0, padded, SIMD_WIDTH):
                    low = broadcast(np.inf)
                    for dropped in range(label_count):
                        low = minimum(low, load(joint, kept * kept_stride + dropped * dropped_stride, column))
                    low = multiply(low, broadcast(part))
                    for dropped in range(label_count):
                        entry = kept * kept_stride + dropped * dropped_stride
                        store(joint, entry, column, subtract(load(joint, entry, column), low))
                    change = subtract(low, load(moved, side * label_count + kept, column))
                    store(rows, row, column, add(load(rows, row, column), change))
        for a in range(label_count):
            for b in range(label_count):
                entry = a * label_count + b
                low = broadcast(np.inf)
                for column in range(0, padded, SIMD_WIDTH):
                    low = minimum(low, add(load(joint, entry, column), load(padding, 0, column)))
                least = reduce_min(low)
                for column in range(0, padded, SIMD_WIDTH):
                    store(rows, offset + entry, column, subtract(load(joint, entry, column), broadcast(least)))
                rows[triple_edges[triple, 0] * label_count + a, b] += least - moved[a, b]
