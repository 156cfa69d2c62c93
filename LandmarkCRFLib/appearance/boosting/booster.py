"""Grows regression trees by gradient boosting, a round of them at a time."""

from dataclasses import dataclass

import numpy as np

from ...kernels import kernel
from ..features.buffer import FeatureBuffer
from ..features.planes import INSIDE
from .ensemble import Trees, add_responses, concatenate


@dataclass(frozen=True)
class BoostingSettings:
    """The hyperparameters of a `Booster`."""

    depth: int
    reach: tuple[int, ...]  # the longest feature offset along each axis
    logistic: bool  # the sum of the leaves is the logit of the target; otherwise the target itself
    learning_rate: float
    split_samples: int  # that choose a tree's splits; all samples set its leaves
    l2: float  # added to a node's Hessian, so that small nodes count for less
    round_features: int = 768  # drawn at random for each round
    tree_features: int = 256  # of those, the ones that a tree may use


class Booster:
    """Grows one ensemble on the features in `buffer`. Each round may have other samples."""

    def __init__(self, buffer: FeatureBuffer, settings: BoostingSettings, random: np.random.Generator) -> None:
        self.buffer, self.settings, self.random = buffer, settings, random
        self.rounds: list[Trees] = []

    @property
    def trees(self) -> Trees:
        """All that have been grown."""
        return concatenate(self.rounds)

    def add_round(self, addresses: np.ndarray, targets: np.ndarray, count: int) -> None:
        """Grow `count` trees on the residuals that the earlier ones leave of `targets` (address, output)."""
        buffer, settings = self.buffer, self.settings
        order = np.argsort(addresses, kind="stable")  # neighbours in memory share cache lines
        addresses, targets = addresses[order], targets[order].astype(np.float32)
        sums = np.zeros_like(targets)
        if self.rounds:
            earlier = self.trees
            add_responses(buffer.data, buffer.strides, earlier, 0, len(earlier.leaves), addresses, sums)
        offsets = self._random_offsets()
        features = _features(buffer.data, addresses, offsets @ buffer.strides)
        columns, thresholds, leaves = _grow(
            features, targets, sums, settings.logistic, count, settings.depth, settings.tree_features,
            settings.split_samples, settings.learning_rate, settings.l2, int(self.random.integers(2**31)),
        )  # fmt: skip
        self.rounds.append(Trees(offsets[columns], thresholds, leaves))

    def _random_offsets(self) -> np.ndarray:
        """Pairs of feature offsets at every scale up to the reach: with the centre, close together, or independent."""
        random, count, reach = self.random, self.settings.round_features, np.array(self.settings.reach)
        spread = np.exp(random.uniform(np.log(1.2), np.log(max(1.2, reach.max() / 2)), (count, 1, 1)))
        steps = random.normal(size=(count, 2, len(reach))) * np.minimum(spread, reach / 2)
        kind = random.random(count)
        steps[kind < 0.2, 1] = 0
        close = kind > 0.55
        steps[close, 1] = steps[close, 0] + random.normal(size=steps[close, 0].shape) * (1 + spread[close, 0] / 6)
        offsets = np.zeros((count, 2, 4), np.int8)
        offsets[..., -len(reach) :] = np.clip(np.rint(steps), -reach, reach)
        offsets[..., 0] = random.integers(1, self.buffer.plane_count, (count, 1))
        offsets[kind < 0.1, 1, 0] = INSIDE  # constant at the centre, so the feature is the first byte's own value
        return offsets


@kernel
def _features(data: np.ndarray, addresses: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The differences (address, feature) of the two bytes at flat `offsets` (feature, 2), clipped to int8."""
    features = np.empty((len(addresses), len(offsets)), np.int8)
    for row in range(len(addresses)):
        address = addresses[row]
        for column in range(len(offsets)):
            one, other = data[np.uint64(address + offsets[column, 0])], data[np.uint64(address + offsets[column, 1])]
            features[row, column] = min(max(np.int32(one) - np.int32(other), -127), 127)  # type: ignore
    return features


@kernel(fastmath=True, error_model="numpy")
def _best_split(
    features: np.ndarray, first: int, width: int, rows: np.ndarray, weighted: np.ndarray, l2: float
) -> tuple[int, int]:
    """The column and threshold that gain most, among one random threshold for each of `width` columns from `first`."""
    terms = weighted.shape[1]  # the gradients, then the Hessian
    one, other = rows[np.random.randint(len(rows))], rows[np.random.randint(len(rows))]
    cuts = np.empty(width, np.int8)
    for k in range(width):
        cuts[k] = min((np.int32(features[one, first + k]) + np.int32(features[other, first + k])) >> 1, 126)  # type: ignore
    above, totals = np.zeros((terms, width), np.float32), np.zeros(terms, np.float32)
    for row in rows:
        for term in range(terms):
            weight = weighted[row, term]
            totals[term] += weight
            for k in range(width):
                above[term, k] += weight if features[row, np.uint64(first + k)] > cuts[k] else np.float32(0)
    gains, floor = np.zeros(width, np.float32), np.float32(l2)
    for term in range(terms - 1):
        total, hessian = totals[term], totals[terms - 1]
        for k in range(width):
            right, left = above[term, k], total - above[term, k]
            mass = above[terms - 1, k]
            gains[k] += right * right / (mass + floor) + left * left / (max(hessian - mass, np.float32(0)) + floor)
    best = 0
    for k in range(width):
        if gains[k] > gains[best]:
            best = k
    return first + best, cuts[best]


@kernel(fastmath=True, error_model="numpy")
def _draw_samples(derivatives: np.ndarray, split_samples: int, weighted: np.ndarray) -> np.ndarray:
    """About `split_samples` rows, likelier the larger their gradient, reweighted into `weighted` to be unbiased."""
    count, terms = derivatives.shape
    sizes, total = np.empty(count, np.float32), 0.0
    for row in range(count):
        size = np.float32(0.5) * derivatives[row, terms - 1]
        for term in range(terms - 1):
            size += abs(derivatives[row, term])
        sizes[row] = size
        total += size
    rows, drawn, credit = np.empty(count, np.uint32), 0, np.random.random()
    for row in range(count):
        chance = min(1.0, sizes[row] * split_samples / (total + 1e-20))
        credit += chance
        if credit >= 1:
            credit -= 1
            rows[drawn] = row
            drawn += 1
            for term in range(terms):
                weighted[row, term] = derivatives[row, term] / chance
    return rows[:drawn]


@kernel(fastmath=True, error_model="numpy")
def _grow(
    features: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
    logistic: bool,
    count: int,
    depth: int,
    width: int,
    split_samples: int,
    rate: float,
    l2: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Newton boosting. Updates `sums`; returns each node's feature column and threshold, and the leaves."""
    np.random.seed(seed)  # numba keeps one generator for each thread
    samples, outputs = targets.shape
    nodes = 2**depth - 1
    columns, thresholds = np.zeros((count, nodes), np.uint32), np.full((count, nodes), 126, np.int8)
    leaves = np.zeros((count, nodes + 1, outputs), np.float32)
    derivatives, weighted = np.ones((samples, outputs + 1), np.float32), np.empty((samples, outputs + 1), np.float32)
    spans, reached = np.empty((2 * nodes + 1, 2), np.int64), np.empty(samples, np.uint32)
    for tree in range(count):
        for row in range(samples):
            if logistic:
                chance = np.float32(1) / (np.float32(1) + np.exp(min(-sums[row, 0], np.float32(30))))
                derivatives[row, 0], derivatives[row, 1] = targets[row, 0] - chance, chance * (1 - chance)
            else:
                for output in range(outputs):
                    derivatives[row, output] = targets[row, output] - sums[row, output]
        rows = _draw_samples(derivatives, split_samples, weighted)
        first = np.random.randint(features.shape[1] - width + 1)
        spans[0, 0], spans[0, 1] = 0, len(rows)
        for node in range(nodes):
            start, end = spans[node, 0], spans[node, 1]
            middle = end
            if end - start > 3:
                column, threshold = _best_split(features, first, width, rows[start:end], weighted, l2)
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
                totals[np.uint64(reached[row] - nodes), term] += derivatives[row, term]
        for leaf in range(nodes + 1):
            for output in range(outputs):
                step = totals[leaf, output] / (totals[leaf, outputs] + l2)
                leaves[tree, leaf, output] = rate * (min(max(step, -3.0), 3.0) if logistic else step)
        for row in range(samples):
            for output in range(outputs):
                sums[row, output] += leaves[tree, np.uint64(reached[row] - nodes), output]
    return columns, thresholds, leaves
