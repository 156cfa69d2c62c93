"""A factor graph in the UAI format, which toulbar2, OpenGM, libDAI and others read."""

import numpy as np

from .graph import FactorGraph
from .solver import QUICK_NODE_LIMIT, solve

_LARGEST_EXPONENT = 700.0  # exp(-700) is still a normal double


def to_uai(graph: FactorGraph) -> str:
    """The text of a UAI Markov network whose most probable labelling is that of lowest energy in `graph`.

    Each table holds `exp(-(energy - the table's minimum) / temperature)`. The temperature is 1 unless an entry that the
    best labelling could use would then round to zero, which readers take as forbidden.
    """
    count, label_count = graph.unary.shape
    scopes: list[list[int]] = []
    tables: list[np.ndarray] = []
    for group_scopes, group_tables in [(np.arange(count)[:, None], graph.unary), *graph.factor_groups()]:
        scopes += group_scopes.tolist()
        tables += list(group_tables.reshape(len(group_scopes), -1).astype(np.float64))
    excesses = [table - table.min() for table in tables]

    largest = max(excess[np.isfinite(excess)].max() for excess in excesses)
    usable = solve(graph, QUICK_NODE_LIMIT).energy - sum(table.min() for table in tables)
    temperature = max(1.0, min(largest, usable) / _LARGEST_EXPONENT)

    lines = ["MARKOV", str(count), " ".join([str(label_count)] * count), str(len(scopes))]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope in scopes]
    for excess in excesses:
        exponents = excess / temperature
        weights = np.where(exponents > _LARGEST_EXPONENT + 1, 0.0, np.exp(-exponents))
        lines += ["", str(len(weights)), " ".join(map(repr, weights.tolist()))]
    return "\n".join(lines) + "\n"
