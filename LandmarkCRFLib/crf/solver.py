"""The labellings of lowest energy in any factor graph."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from LandmarkCRFLib.crf.graph import FactorGraph
from LandmarkCRFLib.crf.search.ascent import ascend
from LandmarkCRFLib.crf.search.beam import beam_search
from LandmarkCRFLib.crf.search.layout import lay_out

DEFAULT_NODE_LIMIT = 200_000
QUICK_NODE_LIMIT = 3_000

_TOLERANCE = 1e-9
P = {"w": 4, "g": 4, "p": 5, "pg": 2, "pmax": 41}


class Solution(NamedTuple):
    labels: np.ndarray
    energy: float
    proven: bool


def solve(graph: FactorGraph, node_limit: int = DEFAULT_NODE_LIMIT, start: ArrayLike | None = None) -> Solution:
    return _search(graph, 1, node_limit, [] if start is None else [graph.labelling(start)])[0]


def solve_m_best(graph: FactorGraph, m: int, node_limit: int = DEFAULT_NODE_LIMIT) -> list[Solution]:
    if m < 1:
        raise ValueError(f"m must be at least 1, not {m}")
    return _search(graph, m, node_limit, [])


def _search(graph: FactorGraph, wanted: int, node_limit: int, starts: list[np.ndarray]) -> list[Solution]:
    layout, places = lay_out(graph)
    messages = np.zeros((len(layout.edges), layout.unary.shape[1]))
    dual = messages, np.empty_like(messages), np.empty_like(layout.unary)
    codes = _label_codes(*graph.unary.shape)
    best = _best_of(graph, [], starts, wanted)
    width, passes, floor, nodes_left = P["w"] * wanted, P["p"], -np.inf, int(node_limit)
    while True:
        bound = ascend(layout, *dual, passes)
        ceiling = _just_below(best[-1].energy) if len(best) == wanted else np.inf
        found, _, cut, nodes = beam_search(layout, *dual, codes, ceiling - bound, wanted, width, nodes_left)
        best = _best_of(graph, best, list(found[:, places].astype(np.int64)), wanted)
        floor = max(floor, bound + cut)
        if _just_below(best[-1].energy) <= floor or width * len(places) >= nodes_left - nodes:
            return [Solution(labels, energy, _just_below(energy) <= floor) for labels, energy, _ in best]
        nodes_left -= nodes
        width *= P["g"]
        passes = min(P["pg"] * (passes - 1), P["pmax"] - 1) + 2


def _best_of(graph: FactorGraph, known: list[Solution], found: list[np.ndarray], wanted: int) -> list[Solution]:
    candidates = known + [Solution(labels, graph.energy(labels), False) for labels in found]
    distinct = {candidate.labels.tobytes(): candidate for candidate in candidates if candidate.energy < np.inf}
    return sorted(distinct.values(), key=lambda solution: solution.energy)[:wanted]


def _just_below(energy: float) -> float:
    return energy - _TOLERANCE * (1 + abs(energy))


@lru_cache(maxsize=16)
def _label_codes(count: int, label_count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(np.iinfo(np.int64).max, size=(count, label_count))
