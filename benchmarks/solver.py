"""Time the exact solver beside toulbar2 on generated landmark graphs: `python benchmarks/solver.py`."""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import pytoulbar2
from scipy.spatial import KDTree

from LandmarkCRFLib.crf.graph import FactorGraph
from LandmarkCRFLib.crf.solver import QUICK_NODE_LIMIT, solve

DECIMALS = 4  # toulbar2 works in fixed point

T = TypeVar("T")


def landmark_graph(
    rng: np.random.Generator,
    shape: np.ndarray,
    look_alikes: list[np.ndarray],
    *,
    label_count: int,
    neighbours: int | None = None,
    lacking: float = 0.0,
    advantage: float = 0.3,
    jitter: float = 2.0,
    triples: bool = False,
) -> FactorGraph:
    """Label 0 is "missing"; the others are the true position, its look-alikes and clutter, in random order.

    `shape` is the mean shape. A share `lacking` of the true positions is no candidate, and the others' unary energy is
    lower by `advantage` on average. Without `neighbours` the graph is full.
    """
    count, dimension = shape.shape
    candidates = np.zeros((count, label_count, dimension))
    unary = rng.uniform(0.5, 2.0, (count, label_count))
    for landmark, places in enumerate(look_alikes):
        places = places[: label_count - 1][rng.random(min(len(places), label_count - 1)) >= lacking]
        clutter = shape[landmark] + rng.normal(0, 40, (label_count - 1 - len(places), dimension))
        points = np.concatenate([places + rng.normal(0, jitter, places.shape), clutter])
        unary[landmark, 1:] += np.arange(label_count - 1) >= len(places)
        if len(places) and (places[0] == look_alikes[landmark][0]).all():
            unary[landmark, 1] -= advantage
        shuffled = rng.permutation(label_count - 1)
        candidates[landmark, 1:], unary[landmark, 1:] = points[shuffled], unary[landmark, 1:][shuffled]
    unary[:, 0] = 2.5

    nearest = KDTree(shape).query(shape, (neighbours or count - 1) + 1)[1]
    pairs = np.unique(np.sort([(row[0], other) for row in nearest for other in row[1:]]), axis=0)
    expected = shape[pairs[:, 1]] - shape[pairs[:, 0]]
    deviation = candidates[pairs[:, 1], None] - candidates[pairs[:, 0], :, None] - expected[:, None, None]
    spread = 1.5 * jitter + 0.04 * np.linalg.norm(expected, axis=1)
    squared = (deviation**2).sum(axis=-1) / spread[:, None, None] ** 2
    is_quadratic = rng.random((len(pairs), 1, 1)) < 0.5
    energies = np.where(is_quadratic, squared / 2, 3 * np.log1p(squared / 4))
    energies[:, 0, :] = energies[:, :, 0] = rng.uniform(0.8, 1.2, (len(pairs), 1)) * dimension
    weights = rng.uniform(0.2, 1.8, (len(pairs), 1, 1)) * count / len(pairs) * 2
    if not triples:
        return FactorGraph(unary, pairs, weights * energies)

    def log_ratio(apex: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.log((np.linalg.norm(one - apex, axis=-1) + 1) / (np.linalg.norm(other - apex, axis=-1) + 1))

    scopes = nearest[:, :3]
    apex, one, other = candidates[scopes.T]
    ratios = log_ratio(apex[:, :, None, None], one[:, None, :, None], other[:, None, None])
    ratio_energies = ((ratios - log_ratio(*shape[scopes.T])[:, None, None, None]) / 0.2) ** 2 / 2
    ratio_energies[:, 0] = ratio_energies[:, :, 0] = ratio_energies[:, :, :, 0] = 1.5
    return FactorGraph(unary, pairs, weights * energies, scopes, ratio_energies / 2)


def skull(rng: np.random.Generator) -> FactorGraph:
    """19 distinct landmarks with a few near misses each; 16 labels, full graph."""
    shape = rng.uniform(0, 150, (19, 2))
    truth = shape * rng.normal(1, 0.02) + rng.normal(0, 1.5, shape.shape)
    near_misses = [point + np.vstack([[0, 0], rng.normal(0, 12, (3, 2))]) for point in truth]
    return landmark_graph(rng, shape, near_misses, label_count=16, advantage=0.8, lacking=0.02)


def teeth(rng: np.random.Generator) -> FactorGraph:
    """Two rows of 16 look-alike teeth, a fifth of them absent; 16 labels, full graph."""
    across = np.tile(np.arange(16) - 7.5, 2)
    shape = np.column_stack([20 * across, np.repeat([0, 45], 16) - 0.4 * across**2])
    truth = shape * rng.normal(1, 0.03) + rng.normal(0, 2, shape.shape)
    present = truth[rng.random(32) > 0.2]
    look_alikes = [present[np.linalg.norm(present - point, axis=1).argsort()] for point in truth]
    return landmark_graph(rng, shape, look_alikes, label_count=16, lacking=0.05)


def spine(rng: np.random.Generator, per_level: int = 6, neighbours: int = 8, triples: bool = False) -> FactorGraph:
    """17 levels of `per_level` landmarks whose candidates repeat at every level; 20 labels, nearest neighbours."""
    angles = 2 * np.pi * (np.arange(per_level) + 0.5) / per_level
    levels = np.arange(-3, 20)
    column = np.column_stack([22 * np.cos(angles), 12 * np.sin(angles)]) + levels[:, None, None] * [0, 32]
    truth = column * rng.normal(1, 0.03) + rng.normal(0, 1.5, column.shape)
    truth[..., 0] += 20 * np.sin(levels / 4 + rng.uniform(0, 6))[:, None]
    look_alikes = [
        truth[np.abs(levels - level).argsort(kind="stable")[:12], corner]
        for level, corner in itertools.product(range(17), range(per_level))
    ]
    shape = column[3:20].reshape(-1, 2)
    return landmark_graph(
        rng, shape, look_alikes, label_count=20, neighbours=neighbours, lacking=0.15, advantage=0.05, triples=triples
    )


INSTANCES: dict[str, Callable[[np.random.Generator], FactorGraph]] = {
    "19 landmarks, full": skull,
    "32 teeth, full": teeth,
    "68 on a spine": lambda rng: spine(rng, 4),
    "102 on a spine": spine,
    "68 on a spine, triples": lambda rng: spine(rng, 4, triples=True),
}


def milliseconds(work: Callable[[], T]) -> tuple[T, float]:
    """Processor time, which other work on the machine disturbs less than the clock."""
    start = time.thread_time()
    return work(), 1000 * (time.thread_time() - start)


def toulbar2_problem(graph: FactorGraph) -> pytoulbar2.CFN:
    problem = pytoulbar2.CFN(resolution=DECIMALS)
    for variable, energies in enumerate(graph.unary):
        problem.AddVariable(f"x{variable}", range(len(energies)))
        problem.AddFunction([variable], energies.tolist())
    for scopes, tables in graph.factor_groups():
        for scope, table in zip(scopes, tables, strict=True):
            problem.AddFunction(scope.tolist(), table.ravel().tolist())
    return problem


def compare(name: str, graphs: list[FactorGraph], seconds: int) -> str:
    """One table row. Our time includes laying the graph out; toulbar2's leaves out building its problem."""
    solve(graphs[0])  # loads the compiled code
    ours, quick, theirs = [], [], []
    proven = quick_is_best = stopped = 0
    for graph in graphs:
        solution, duration = milliseconds(partial(solve, graph))
        ours.append(duration)
        proven += solution.proven
        quick_solution, duration = milliseconds(partial(solve, graph, QUICK_NODE_LIMIT))
        quick.append(duration)
        quick_is_best += quick_solution.energy <= solution.energy + 1e-6
        problem = toulbar2_problem(graph)
        answer, duration = milliseconds(partial(problem.Solve, timeLimit=seconds))
        theirs.append(duration)
        stopped += duration > 980 * seconds
        if answer and solution.proven and graph.energy(answer[0]) < solution.energy - 1e-4:
            raise SystemExit(f"{name}: toulbar2 beat an answer that was called proven")

    def summary(durations: list[float]) -> str:
        return f"{np.median(durations):.2f}, {max(durations):.2f}"

    ratio = f"{'over ' if 2 * stopped >= len(graphs) else ''}{np.median(theirs) / np.median(ours):.0f}"
    cells = name, summary(ours), proven, summary(quick), quick_is_best, summary(theirs), stopped, ratio
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=20, help="graphs of each kind")
    parser.add_argument("--seconds", type=int, default=1, help="toulbar2's time limit for one graph")
    options = parser.parse_args()
    print(f"Median and worst of {options.instances} graphs, in ms of processor time\n")
    print("| Graph | Ours | Proven | Quick limit | As good | toulbar2 | Timed out | Ratio of medians |")
    print("|---" * 8 + "|")
    for name, generate in INSTANCES.items():
        graphs = [generate(np.random.default_rng(seed)) for seed in range(options.instances)]
        print(compare(name, graphs, options.seconds), flush=True)


if __name__ == "__main__":
    main()
