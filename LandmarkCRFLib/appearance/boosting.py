"""Grows regression trees by gradient boosting, a round of them at a time."""

from dataclasses import dataclass

import numpy as np

from ..kernels import kernel
from .canvas import Canvas
from .planes import INSIDE
from .trees import Trees, add_responses, concatenate


@dataclass(frozen=True)
class Growth:
    depth: int
    reach: tuple[int, ...]
    logistic: bool  # the sum is the logit of the target; otherwise the target itself
    rate: float
    pool: int  # features drawn for a round
    mask: int  # of those, the ones that a tree may use
    draws: int  # samples that choose a tree's splits; all samples set its leaves
    damping: float  # added to a node's curvature, so that small nodes count for less


class Booster:
    """An ensemble in the making."""

    def __init__(self, canvas: Canvas, growth: Growth, random: np.random.Generator) -> None:
        self.canvas, self.growth, self.random = canvas, growth, random
        self.rounds: list[Trees] = []

    @property
    def trees(self) -> Trees:
        return concatenate(self.rounds)

    def add_round(self, places: np.ndarray, targets: np.ndarray, count: int) -> None:
        """Grow `count` trees on what the earlier ones leave of `targets` (place, output)."""
        canvas, growth = self.canvas, self.growth
        order = np.argsort(places, kind="stable")  # neighbours in memory share cache lines
        places, targets = places[order], targets[order].astype(np.float32)
        sums = np.zeros_like(targets)
        if self.rounds:
            earlier = self.trees
            add_responses(canvas.buffer, canvas.strides, earlier, 0, len(earlier.leaves), places, sums)
        probes = self._draw_probes()
        features = _features(canvas.buffer, places, probes @ canvas.strides)
        columns, thresholds, leaves = _grow(
            features, targets, sums, growth.logistic, count, growth.depth, growth.mask, growth.draws,
            growth.rate, growth.damping, int(self.random.integers(2**31)),
        )  # fmt: skip
        self.rounds.append(Trees(probes[columns], thresholds, leaves))

    def _draw_probes(self) -> np.ndarray:
        """Pairs of probes at every scale up to the reach: against the centre, against a neighbour, or far apart."""
        random, count, reach = self.random, self.growth.pool, np.array(self.growth.reach)
        spread = np.exp(random.uniform(np.log(1.2), np.log(max(1.2, reach.max() / 2)), (count, 1, 1)))
        steps = random.normal(size=(count, 2, len(reach))) * np.minimum(spread, reach / 2)
        kind = random.random(count)
        steps[kind < 0.2, 1] = 0
        close = kind > 0.55
        steps[close, 1] = steps[close, 0] + random.normal(size=steps[close, 0].shape) * (1 + spread[close, 0] / 6)
        probes = np.zeros((count, 2, 4), np.int8)
        probes[..., -len(reach) :] = np.clip(np.rint(steps), -reach, reach)
        probes[..., 0] = random.integers(1, self.canvas.planes, (count, 1))
        probes[kind < 0.1, 1, 0] = INSIDE  # constant at the centre, which gives the first probe's own value
        return probes


@kernel
def _features(buffer: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    features = np.empty((len(places), len(offsets)), np.int8)
    for row in range(len(places)):
        place = places[row]
        for column in range(len(offsets)):
            one, other = buffer[np.uint64(place + offsets[column, 0])], buffer[np.uint64(place + offsets[column, 1])]
            features[row, column] = min(max(np.int32(one) - np.int32(other), -127), 127)  # type: ignore
    return features


@kernel(fastmath=True, error_model="numpy")
def _best_split(
    features: np.ndarray, first: int, mask: int, rows: np.ndarray, weighted: np.ndarray, damping: float
) -> tuple[int, int]:
    """The column and threshold that gain most, among one random threshold for each column of the mask."""
    terms = weighted.shape[1]  # the gradients, then the curvature
    one, other = rows[np.random.randint(len(rows))], rows[np.random.randint(len(rows))]
    cuts = np.empty(mask, np.int8)
    for k in range(mask):
        cuts[k] = min((np.int32(features[one, first + k]) + np.int32(features[other, first + k])) >> 1, 126)  # type: ignore
    above, totals = np.zeros((terms, mask), np.float32), np.zeros(terms, np.float32)
    for row in rows:
        for term in range(terms):
            weight = weighted[row, term]
            totals[term] += weight
            for k in range(mask):
                above[term, k] += weight if features[row, np.uint64(first + k)] > cuts[k] else np.float32(0)
    gains, floor = np.zeros(mask, np.float32), np.float32(damping)
    for term in range(terms - 1):
        total, curvature = totals[term], totals[terms - 1]
        for k in range(mask):
            right, left = above[term, k], total - above[term, k]
            mass = above[terms - 1, k]
            gains[k] += right * right / (mass + floor) + left * left / (max(curvature - mass, np.float32(0)) + floor)
    best = 0
    for k in range(mask):
        if gains[k] > gains[best]:
            best = k
    return first + best, cuts[best]


@kernel(fastmath=True, error_model="numpy")
def _draw_samples(slopes: np.ndarray, draws: int, weighted: np.ndarray) -> np.ndarray:
    """About `draws` rows, likelier the larger their gradient, reweighted into `weighted` to be unbiased."""
    count, terms = slopes.shape
    sizes, total = np.empty(count, np.float32), 0.0
    for row in range(count):
        size = np.float32(0.5) * slopes[row, terms - 1]
        for term in range(terms - 1):
            size += abs(slopes[row, term])
        sizes[row] = size
        total += size
    rows, drawn, credit = np.empty(count, np.uint32), 0, np.random.random()
    for row in range(count):
        chance = min(1.0, sizes[row] * draws / (total + 1e-20))
        credit += chance
        if credit >= 1:
            credit -= 1
            rows[drawn] = row
            drawn += 1
            for term in range(terms):
                weighted[row, term] = slopes[row, term] / chance
    return rows[:drawn]


@kernel(fastmath=True, error_model="numpy")
def _grow(
    features: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
    logistic: bool,
    count: int,
    depth: int,
    mask: int,
    draws: int,
    rate: float,
    damping: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Newton boosting. Updates `sums`; returns each node's feature column and threshold, and the leaves."""
    np.random.seed(seed)  # numba keeps one generator for each thread
    samples, outputs = targets.shape
    nodes = 2**depth - 1
    columns, thresholds = np.zeros((count, nodes), np.uint32), np.full((count, nodes), 126, np.int8)
    leaves = np.zeros((count, nodes + 1, outputs), np.float32)
    slopes, weighted = np.ones((samples, outputs + 1), np.float32), np.empty((samples, outputs + 1), np.float32)
    spans, reached = np.empty((2 * nodes + 1, 2), np.int64), np.empty(samples, np.uint32)
    for tree in range(count):
        for row in range(samples):
            if logistic:
                chance = np.float32(1) / (np.float32(1) + np.exp(min(-sums[row, 0], np.float32(30))))
                slopes[row, 0], slopes[row, 1] = targets[row, 0] - chance, chance * (1 - chance)
            else:
                for output in range(outputs):
                    slopes[row, output] = targets[row, output] - sums[row, output]
        rows = _draw_samples(slopes, draws, weighted)
        first = np.random.randint(features.shape[1] - mask + 1)
        spans[0, 0], spans[0, 1] = 0, len(rows)
        for node in range(nodes):
            start, end = spans[node, 0], spans[node, 1]
            middle = end
            if end - start > 3:
                column, threshold = _best_split(features, first, mask, rows[start:end], weighted, damping)
                columns[tree, node], thresholds[tree, node] = column, threshold
                middle = start
                for k in range(start, end):
                    row = rows[k]
                    rows[k] = rows[middle]
                    rows[middle] = row
                    middle += features[row, column] <= threshold
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
            spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, end
        reached[:] = 0
        for _ in range(depth):
            for row in range(samples):
                at = reached[row]
                reached[row] = 2 * at + 1 + (features[row, columns[tree, at]] > thresholds[tree, at])
        totals = np.zeros((nodes + 1, outputs + 1), np.float32)
        for row in range(samples):
            for term in range(outputs + 1):
                totals[np.uint64(reached[row] - nodes), term] += slopes[row, term]
        for leaf in range(nodes + 1):
            for output in range(outputs):
                step = totals[leaf, output] / (totals[leaf, outputs] + damping)
                leaves[tree, leaf, output] = rate * (min(max(step, -3.0), 3.0) if logistic else step)
        for row in range(samples):
            for output in range(outputs):
                sums[row, output] += leaves[tree, np.uint64(reached[row] - nodes), output]
    return columns, thresholds, leaves
