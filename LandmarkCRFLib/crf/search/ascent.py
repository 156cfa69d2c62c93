"""A lower bound on the energy by dual block-coordinate ascent: sequential tree-reweighted message passing (TRW-S)."""

from typing import NamedTuple

import numpy as np

from ...kernels import kernel
from .layout import Layout
from .simd import SIMD_WIDTH, add, broadcast, load, minimum, multiply, reduce_min, store, subtract


class Dual(NamedTuple):
    """The dual variables, which reparametrize the energy.

    After `dual_ascent`, the energy of any labelling is the sum of the bound and of terms that are never negative:

    - `beliefs[v, a]` for each variable without an earlier neighbour;
    - `table[a, b] + to_edge[e, b] - from_edge[e, a]` for each edge;
    - the entries of the triples' tables.
    """

    from_edge: np.ndarray  # (E, padded L): the latest message from each edge to one of its variables
    to_edge: np.ndarray  # (E, padded L): the message from the other variable, from which that was computed
    beliefs: np.ndarray  # (N, padded L)

    @classmethod
    def initial(cls, layout: Layout) -> "Dual":
        """The dual of `layout` before any message has been passed."""
        shape = len(layout.edges), layout.unary.shape[1]
        return cls(np.zeros(shape), np.full(shape, np.inf), np.empty_like(layout.unary))


@kernel(error_model="numpy")
def dual_ascent(layout: Layout, dual: Dual, passes: int) -> float:
    """Update `dual` in place by an even number of `passes`, and return the lower bound.

    Passes alternate in direction. The last runs backwards and distributes each variable's whole belief over its earlier
    neighbours, where the search needs it. On a tree that pass is max-product, and the bound is the optimum.
    """
    from_edge, to_edge, beliefs = dual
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

            # Each edge stores one message. All point at this variable now, and are reversed below.
            low = broadcast(np.inf)
            for column in range(0, padded, SIMD_WIDTH):
                belief = load(unary, variable, column)
                for edge in range(first_in, end_in):
                    belief = add(belief, load(from_edge, edge, column))
                for index in range(first_out, end_out):
                    belief = add(belief, load(from_edge, outgoing_edges[index], column))
                store(beliefs, variable, column, belief)
                low = minimum(low, belief)
            least = reduce_min(low)
            bound += least
            for column in range(0, padded, SIMD_WIDTH):
                store(beliefs, variable, column, subtract(load(beliefs, variable, column), broadcast(least)))

            parts = end_in - first_in
            if remaining > 0 and end_out - first_out > parts:
                parts = end_out - first_out
            for index in range(first_in if backwards else first_out, end_in if backwards else end_out):
                edge = index if backwards else outgoing_edges[index]
                for column in range(0, padded, SIMD_WIDTH):
                    part = multiply(load(beliefs, variable, column), broadcast(1.0 / parts))
                    store(to_edge, edge, column, subtract(part, load(from_edge, edge, column)))
                offset = edge * label_count
                if backwards:
                    for label in range(label_count):
                        low = broadcast(np.inf)
                        for column in range(0, padded, SIMD_WIDTH):
                            low = minimum(low, add(load(rows, offset + label, column), load(to_edge, edge, column)))
                        from_edge[edge, label] = reduce_min(low)
                else:
                    for column in range(0, padded, SIMD_WIDTH):
                        low = broadcast(np.inf)
                        for label in range(label_count):
                            low = minimum(low, add(load(rows, offset + label, column), broadcast(to_edge[edge, label])))
                        store(from_edge, edge, column, low)
    return bound
