"""Confidence intervals from drawing the patients again. A patient's cases and landmarks tend to fail together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LEVEL = 95  # percent
DRAWS = 1000
CALIBRATION_BINS = 10

_TAIL = (100 - LEVEL) / 200
_MOST_WEIGHTS = 2_000_000  # in memory at once

Interval = tuple[float, float]


@dataclass(frozen=True)
class Draws:
    """Statistics of several samples at once: one figure for each, or NaN where nothing counts towards it.

    Values are arrays whose first axis is the case, and `where` chooses those that count.
    """

    counts: np.ndarray  # (draw, case): how often the case is in that sample

    def mean(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        return _ratio(self._sum(values, where), self._sum(where, where))

    def std(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        centred = values - (values[where].mean() if where.any() else 0)
        return np.sqrt(np.maximum(self.mean(centred**2, where) - self.mean(centred, where) ** 2, 0))

    def median(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        if not where.any():
            return np.full(len(self.counts), np.nan)
        order = np.argsort(values[where])
        rising, passed = values[where][order], self._weights(where, order).cumsum(axis=1)
        half = passed[:, -1:] / 2
        middle = rising[(passed >= half).argmax(axis=1)] + rising[(passed > half).argmax(axis=1)]
        return np.where(half[:, 0] > 0, middle / 2, np.nan)

    def auroc(self, confidence: np.ndarray, right: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The chance that a right answer has a higher confidence than a wrong one. Ties count half."""
        hits, misses = where & right, where & ~right
        order = np.argsort(confidence[misses])
        below = np.pad(self._weights(misses, order).cumsum(axis=1), ((0, 0), (1, 0)))
        beaten = np.searchsorted(confidence[misses][order], confidence[hits], "left")
        reached = np.searchsorted(confidence[misses][order], confidence[hits], "right")
        weights = self._weights(hits)
        wins = (weights * (below[:, beaten] + below[:, reached])).sum(axis=1) / 2
        return _ratio(wins, weights.sum(axis=1) * below[:, -1])

    def calibration_error(self, confidence: np.ndarray, right: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The expected gap between confidence and the share of right answers, over bins of equal width."""
        bins = np.minimum((confidence[where] * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        gaps = np.zeros((len(where), CALIBRATION_BINS))
        np.add.at(gaps, (np.nonzero(where)[0], bins), confidence[where] - right[where])
        return _ratio(np.abs(self.counts @ gaps).sum(axis=1), self._sum(where, where))

    def _sum(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        return self.counts @ np.bincount(np.nonzero(where)[0], values[where], len(where))

    def _weights(self, where: np.ndarray, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.counts[:, np.nonzero(where)[0][order]]


Figures = Callable[[Draws], Mapping[str, np.ndarray]]


def observed(figures: Figures, cases: int) -> dict[str, float | None]:
    """The figures of the sample that holds each case once."""
    found = figures(Draws(np.ones((1, cases))))
    return {name: None if np.isnan(values[0]) else float(values[0]) for name, values in found.items()}


def bootstrap(
    figures: Figures,
    patients: Sequence[str],
    scored: np.ndarray,
    rates: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Interval]:
    """Percentile intervals, the same on every run. `patients` has one name a case, and `scored` marks what counts.

    `rates` has the outcomes behind each figure that is a percentage. Another figure has no interval if it never
    varies, which shows too few patients and not certainty, or if most samples lack it.
    """
    cases = np.count_nonzero(scored.reshape(len(scored), -1), axis=1) > 0
    if len(set(np.array(patients, object)[cases])) < 2:
        return {}
    parts = [figures(draws) for draws in _draws(patients, cases, int(scored.sum()))]
    intervals = {}
    for name in parts[0]:
        values = np.concatenate([part[name] for part in parts])
        values = values[np.isfinite(values)]
        if len(values) >= DRAWS / 2:
            low, high = np.quantile(values, [_TAIL, 1 - _TAIL]).tolist()
            if rates and name in rates:
                intervals[name] = _at_least_binomial((low, high), rates[name])
            elif high - low > 1e-6 * abs(high):
                intervals[name] = (low, high)
    return intervals


def _at_least_binomial(interval: Interval, flags: np.ndarray) -> Interval:
    """Widen a rate's interval, in percent, to Clopper and Pearson's. Resampling alone would call 10 of 10 certain."""
    from scipy.special import betaincinv

    yes, no = int(flags.sum()), int((~flags).sum())
    low = 100 * float(betaincinv(yes, no + 1, _TAIL)) if yes else 0.0
    high = 100 * float(betaincinv(yes + 1, no, 1 - _TAIL)) if no else 100.0
    return min(interval[0], low), max(interval[1], high)


def _draws(patients: Sequence[str], cases: np.ndarray, values: int) -> Iterator[Draws]:
    names, owners = np.unique(np.array(patients, object)[cases], return_inverse=True)
    random, step = np.random.default_rng(0), max(1, _MOST_WEIGHTS // max(values, len(cases)))
    for start in range(0, DRAWS, step):
        drawn = random.multinomial(len(names), np.full(len(names), 1 / len(names)), min(step, DRAWS - start))
        counts = np.zeros((len(drawn), len(cases)))
        counts[:, cases] = drawn[:, owners]
        yield Draws(counts)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(below), np.nan), where=below > 0)
