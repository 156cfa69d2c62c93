"""MAP inference: the labellings of lowest energy in any factor graph.

Each round tightens a lower bound by message passing, and then runs a beam search that is wider than the last. A
labelling is proven optimal once its energy is at most the bound of everything that a beam dropped. A tree needs one
round.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .graph import FactorGraph
from .search.ascent import Dual, dual_ascent
from .search.beam import beam_search
from .search.layout import build_layout
from .search.triples import balance_triples

DEFAULT_NODE_LIMIT = 200_000
QUICK_NODE_LIMIT = 10_000  # for repeated solves: usually enough to find the optimum, if not always to prove it

_BEAM_GROWTH = 8
_FIRST_PASSES, _MAX_PASSES = 4, 16  # even, so that a round starts forwards where the last one ended
_TRIPLE_TRANSFER = 8.0  # a triple may take from its pairs this many times its share of the duality gap

# Energies closer than this, relative to 1 + |energy|, are ties. Balancing triples rounds tables to single precision.
_TOLERANCE, _TOLERANCE_WITH_TRIPLES = 1e-11, 1e-7


class Solution(NamedTuple):
    """A labelling and its energy."""

    labels: np.ndarray  # (N,)
    energy: float
    proven: bool  # whether the search proved that no omitted labelling has a lower energy


def solve(graph: FactorGraph, node_limit: int = DEFAULT_NODE_LIMIT, start: ArrayLike | None = None) -> Solution:
    """Find the labelling of lowest energy.

    Args:
        graph: The energy to minimize.
        node_limit: About the most partial labellings to expand. One greedy descent is made whatever the limit.
        start: A known labelling, which the result is never worse than.

    Returns:
        The optimum, or the best labelling found within the limit.

    Raises:
        ValueError: `start` is not a labelling of `graph`.
    """
    return _search(graph, 1, node_limit, [] if start is None else [graph.labelling(start)])[0]


def solve_m_best(graph: FactorGraph, m: int, node_limit: int = DEFAULT_NODE_LIMIT) -> list[Solution]:
    """Find the `m` labellings of lowest energy.

    Args:
        graph: The energy to minimize.
        m: How many labellings are wanted.
        node_limit: As for `solve`.

    Returns:
        The labellings, best first; fewer than `m` if fewer have a finite energy.

    Raises:
        ValueError: `m` is less than 1.
    """
    if m < 1:
        raise ValueError(f"m must be at least 1, not {m}")
    return _search(graph, int(m), node_limit, [])


def _search(graph: FactorGraph, m: int, node_limit: int, starts: list[np.ndarray]) -> list[Solution]:
    layout, ranks = build_layout(graph)
    dual = Dual.initial(layout)
    zobrist = _zobrist_keys(*graph.unary.shape)
    triple_count = len(graph.triples)
    tolerance = _TOLERANCE_WITH_TRIPLES if triple_count else _TOLERANCE

    def just_below(solution: Solution) -> float:
        return solution.energy - tolerance * (1 + abs(solution.energy))

    best = _best_of(graph, [], starts, m)
    width, passes, nodes_left, gap = m, _FIRST_PASSES, int(node_limit), 0.0
    proven_below = -np.inf  # every labelling below this has been seen
    while True:
        if triple_count:
            balance_triples(layout, dual, _TRIPLE_TRANSFER * gap / triple_count)
        bound = dual_ascent(layout, dual, passes)
        upper_bound = just_below(best[-1]) if len(best) == m else np.inf
        found, min_dropped, nodes = beam_search(layout, dual, zobrist, upper_bound - bound, m, width, nodes_left)
        best = _best_of(graph, best, list(found[:, ranks].astype(np.int64)), m)
        proven_below, gap = max(proven_below, bound + min_dropped), best[0].energy - bound

        nodes_left -= nodes
        affordable = min(nodes_left, width * nodes_left // nodes)
        if just_below(best[-1]) <= proven_below or affordable < 2 * width:
            return [
                Solution(solution.labels, solution.energy, just_below(solution) <= proven_below) for solution in best
            ]
        width, passes = min(_BEAM_GROWTH * width, affordable), min(2 * passes, _MAX_PASSES)


def _best_of(graph: FactorGraph, known: list[Solution], found: list[np.ndarray], m: int) -> list[Solution]:
    """The `m` best distinct solutions of finite energy among the `known` ones and the `found` labellings."""
    candidates = known + [Solution(labels, graph.energy(labels), False) for labels in found]
    distinct = {candidate.labels.tobytes(): candidate for candidate in candidates if candidate.energy < np.inf}
    return sorted(distinct.values(), key=lambda solution: solution.energy)[:m]


@lru_cache(maxsize=16)
def _zobrist_keys(count: int, label_count: int) -> np.ndarray:
    """A random 63-bit key for each label of each variable. Their XOR hashes a partial labelling."""
    return np.random.default_rng(0).integers(np.iinfo(np.int64).max, size=(count, label_count))
