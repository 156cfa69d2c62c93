"""Move energy between each triple and its three pairs, where message passing and the search see it sooner."""

import numpy as np

from ...kernels import kernel
from .ascent import Dual
from .lanes import LANES, add, load, lowest, minimum, multiply, spread, store, subtract
from .layout import Layout


@kernel
def balance_triples(layout: Layout, dual: Dual, most: float) -> None:
    """Change the layout's tables, but no labelling's energy, so that each row of a triple has the minimum 0.

    A triple takes up to `most` from each entry of its pairs' terms (see `Dual`), adds that to its own table, and gives
    the minima of the sum back in equal parts. The limit keeps large pair energies where they prune early.
    """
    label_count, unary, rows, edges, _, _, _, _, _, triple_edges = layout
    messages, shares, _ = dual
    padded = unary.shape[1]
    moved = np.empty((3 * label_count, padded), np.float64)  # what was taken from the pairs ij, ik and jk
    joint = np.empty((label_count * label_count, padded), np.float64)
    barred = np.empty((1, padded), np.float64)
    for label in range(padded):
        barred[0, label] = 0.0 if label < label_count else np.inf
    for triple in range(len(triple_edges)):
        offset = (len(edges) + triple * label_count) * label_count
        for side in range(3):
            edge = triple_edges[triple, side]
            for a in range(label_count):
                for lane in range(0, padded, LANES):
                    entries = load(rows, edge * label_count + a, lane)
                    spare = subtract(add(entries, load(shares, edge, lane)), spread(messages[edge, a]))
                    store(moved, side * label_count + a, lane, minimum(spare, spread(most)))
        for a in range(label_count):
            for b in range(label_count):
                for lane in range(0, padded, LANES):
                    taken = add(load(moved, label_count + a, lane), load(moved, 2 * label_count + b, lane))
                    own = load(rows, offset + a * label_count + b, lane)
                    store(joint, a * label_count + b, lane, add(add(own, taken), spread(moved[a, b])))

        # The pair jk gets a third, ik half of what is left, and ij the rest.
        for side, part, kept_stride, dropped_stride in ((2, 1 / 3, 1, label_count), (1, 1 / 2, label_count, 1)):
            for kept in range(label_count):
                row = triple_edges[triple, side] * label_count + kept
                for lane in range(0, padded, LANES):
                    low = spread(np.inf)
                    for dropped in range(label_count):
                        low = minimum(low, load(joint, kept * kept_stride + dropped * dropped_stride, lane))
                    low = multiply(low, spread(part))
                    for dropped in range(label_count):
                        entry = kept * kept_stride + dropped * dropped_stride
                        store(joint, entry, lane, subtract(load(joint, entry, lane), low))
                    change = subtract(low, load(moved, side * label_count + kept, lane))
                    store(rows, row, lane, add(load(rows, row, lane), change))
        for a in range(label_count):
            for b in range(label_count):
                entry = a * label_count + b
                low = spread(np.inf)
                for lane in range(0, padded, LANES):
                    low = minimum(low, add(load(joint, entry, lane), load(barred, 0, lane)))
                least = lowest(low)
                for lane in range(0, padded, LANES):
                    store(rows, offset + entry, lane, subtract(load(joint, entry, lane), spread(least)))
                rows[triple_edges[triple, 0] * label_count + a, b] += least - moved[a, b]
