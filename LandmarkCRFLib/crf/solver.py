"""The labellings of lowest energy in any factor graph.

Each round tightens a lower bound by message passing and then searches with a beam that is wider than the last. An
answer is proven once nothing that a beam dropped could have beaten it. A tree needs one round.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .graph import FactorGraph
from .search.ascent import Dual, ascend
from .search.beam import beam_search
from .search.layout import lay_out
from .search.triples import balance_triples

DEFAULT_NODE_LIMIT = 200_000
QUICK_NODE_LIMIT = 10_000  # for learning: usually enough to find the optimum, if not always to prove it

_WIDENING = 8
_FIRST_PASSES, _MOST_PASSES = 4, 16  # even, so that a round starts forwards where the last one ended
_TRIPLE_REACH = 8.0  # a triple may take from its pairs this many times its share of the gap between the bounds

# Energies closer than this, relative to 1 + |energy|, are ties. Balancing triples rounds tables to single precision.
_TOLERANCE, _TOLERANCE_WITH_TRIPLES = 1e-11, 1e-7


class Solution(NamedTuple):
    labels: np.ndarray
    energy: float
    proven: bool  # no labelling that was left out has a lower energy


def solve(graph: FactorGraph, node_limit: int = DEFAULT_NODE_LIMIT, start: ArrayLike | None = None) -> Solution:
    """The labelling of lowest energy, or the best one found within `node_limit`. It is never worse than `start`.

    A node is a partial labelling that the search extends. One greedy descent is made whatever the limit.
    """
    return _search(graph, 1, node_limit, [] if start is None else [graph.labelling(start)])[0]


def solve_m_best(graph: FactorGraph, m: int, node_limit: int = DEFAULT_NODE_LIMIT) -> list[Solution]:
    """The `m` labellings of lowest energy, best first; all of them if fewer than `m` are allowed."""
    if m < 1:
        raise ValueError(f"m must be at least 1, not {m}")
    return _search(graph, int(m), node_limit, [])


def _search(graph: FactorGraph, wanted: int, node_limit: int, starts: list[np.ndarray]) -> list[Solution]:
    layout, places = lay_out(graph)
    dual = Dual.blank(layout)
    codes = _label_codes(*graph.unary.shape)
    triple_count = len(graph.triples)
    tolerance = _TOLERANCE_WITH_TRIPLES if triple_count else _TOLERANCE

    def just_below(solution: Solution) -> float:
        return solution.energy - tolerance * (1 + abs(solution.energy))

    best = _best_of(graph, [], starts, wanted)
    width, passes, nodes_left, gap = wanted, _FIRST_PASSES, int(node_limit), 0.0
    floor = -np.inf  # every labelling below this has been seen
    while True:
        if triple_count:
            balance_triples(layout, dual, _TRIPLE_REACH * gap / triple_count)
        bound = ascend(layout, dual, passes)
        ceiling = just_below(best[-1]) if len(best) == wanted else np.inf
        found, dropped, nodes = beam_search(layout, dual, codes, ceiling - bound, wanted, width, nodes_left)
        best = _best_of(graph, best, list(found[:, places].astype(np.int64)), wanted)
        floor, gap = max(floor, bound + dropped), best[0].energy - bound

        nodes_left -= nodes
        affordable = min(nodes_left, width * nodes_left // nodes)
        if just_below(best[-1]) <= floor or affordable < 2 * width:
            return [Solution(solution.labels, solution.energy, just_below(solution) <= floor) for solution in best]
        width, passes = min(_WIDENING * width, affordable), min(2 * passes, _MOST_PASSES)


def _best_of(graph: FactorGraph, known: list[Solution], found: list[np.ndarray], wanted: int) -> list[Solution]:
    candidates = known + [Solution(labels, graph.energy(labels), False) for labels in found]
    distinct = {candidate.labels.tobytes(): candidate for candidate in candidates if candidate.energy < np.inf}
    return sorted(distinct.values(), key=lambda solution: solution.energy)[:wanted]


@lru_cache(maxsize=16)
def _label_codes(count: int, label_count: int) -> np.ndarray:
    """A random 63-bit number for each label of each variable. Their exclusive or identifies a set of choices."""
    return np.random.default_rng(0).integers(np.iinfo(np.int64).max, size=(count, label_count))
