"""A lower bound on the energy by dual block-coordinate ascent (sequential tree-reweighted message passing)."""

from typing import NamedTuple

import numpy as np

from ...kernels import kernel
from .lanes import LANES, add, load, lowest, minimum, multiply, spread, store, subtract
from .layout import Layout


class Dual(NamedTuple):
    """After `ascend`, the energy of any labelling is the sum of the bound and of terms that are never negative:

    - `beliefs[v, a]` for each variable without an earlier neighbour;
    - `table[a, b] + shares[e, b] - messages[e, a]` for each edge;
    - the entries of the triples' tables.
    """

    messages: np.ndarray  # (E, padded L)
    shares: np.ndarray  # (E, padded L)
    beliefs: np.ndarray  # (N, padded L)

    @classmethod
    def blank(cls, layout: Layout) -> "Dual":
        shape = len(layout.edges), layout.unary.shape[1]
        return cls(np.zeros(shape), np.full(shape, np.inf), np.empty_like(layout.unary))


@kernel(error_model="numpy")
def ascend(layout: Layout, dual: Dual, passes: int) -> float:
    """Improve `dual` by an even number of passes, and return the bound.

    Passes alternate in direction. The last runs backwards and hands each variable's whole belief to its earlier
    neighbours, where the search needs it. On a tree that pass is max-product, and the bound is the optimum.
    """
    messages, shares, beliefs = dual
    label_count, unary, rows, _, incoming, outgoing, outgoing_edges, _, _, _ = layout
    count, padded = unary.shape
    bound = 0.0
    for remaining in range(passes - 1, -1, -1):
        backwards = remaining % 2 == 0
        bound = 0.0
        for step in range(count):
            variable = count - 1 - step if backwards else step
            first_in, end_in = incoming[variable], incoming[variable + 1]
            first_out, end_out = outgoing[variable], outgoing[variable + 1]

            # One message an edge is enough: each points at this variable now, and is turned round below.
            low = spread(np.inf)
            for lane in range(0, padded, LANES):
                belief = load(unary, variable, lane)
                for edge in range(first_in, end_in):
                    belief = add(belief, load(messages, edge, lane))
                for index in range(first_out, end_out):
                    belief = add(belief, load(messages, outgoing_edges[index], lane))
                store(beliefs, variable, lane, belief)
                low = minimum(low, belief)
            least = lowest(low)
            bound += least
            for lane in range(0, padded, LANES):
                store(beliefs, variable, lane, subtract(load(beliefs, variable, lane), spread(least)))

            parts = end_in - first_in
            if remaining > 0 and end_out - first_out > parts:
                parts = end_out - first_out
            for index in range(first_in if backwards else first_out, end_in if backwards else end_out):
                edge = index if backwards else outgoing_edges[index]
                for lane in range(0, padded, LANES):
                    part = multiply(load(beliefs, variable, lane), spread(1.0 / parts))
                    store(shares, edge, lane, subtract(part, load(messages, edge, lane)))
                offset = edge * label_count
                if backwards:
                    for label in range(label_count):
                        low = spread(np.inf)
                        for lane in range(0, padded, LANES):
                            low = minimum(low, add(load(rows, offset + label, lane), load(shares, edge, lane)))
                        messages[edge, label] = lowest(low)
                else:
                    for lane in range(0, padded, LANES):
                        low = spread(np.inf)
                        for label in range(label_count):
                            low = minimum(low, add(load(rows, offset + label, lane), spread(shares[edge, label])))
                        store(messages, edge, lane, low)
    return bound
