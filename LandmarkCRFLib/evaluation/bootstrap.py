"""Confidence intervals by a cluster bootstrap over patients, whose cases and landmarks tend to fail together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LEVEL = 95  # percent
RESAMPLE_COUNT = 1000
CALIBRATION_BINS = 10

_TAIL_PROBABILITY = (100 - LEVEL) / 200
_MAX_WEIGHTS = 2_000_000  # held in memory at once

Interval = tuple[float, float]


@dataclass(frozen=True)
class Resamples:
    """Several bootstrap samples. Each method gives one value a sample, or NaN where the sample has no data for it.

    The methods take arrays whose first axis is the case. The boolean mask `where` selects the entries that count.
    """

    counts: np.ndarray  # (sample, case): how often the case is in that sample

    def mean(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The mean of `values`."""
        return _ratio(self._sum(values, where), self._sum(where, where))

    def std(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The standard deviation of `values`, divided by their number and not by one less."""
        centred = values - (values[where].mean() if where.any() else 0)
        return np.sqrt(np.maximum(self.mean(centred**2, where) - self.mean(centred, where) ** 2, 0))

    def median(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The median of `values`."""
        if not where.any():
            return np.full(len(self.counts), np.nan)
        order = np.argsort(values[where])
        ascending, cumulative = values[where][order], self._weights(where, order).cumsum(axis=1)
        half = cumulative[:, -1:] / 2
        middle = ascending[(cumulative >= half).argmax(axis=1)] + ascending[(cumulative > half).argmax(axis=1)]
        return np.where(half[:, 0] > 0, middle / 2, np.nan)

    def auroc(self, confidence: np.ndarray, right: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The area under the ROC curve of `confidence` as a predictor of `right`. Ties count half."""
        hits, misses = where & right, where & ~right
        order = np.argsort(confidence[misses])
        below = np.pad(self._weights(misses, order).cumsum(axis=1), ((0, 0), (1, 0)))
        lower = np.searchsorted(confidence[misses][order], confidence[hits], "left")
        lower_or_tied = np.searchsorted(confidence[misses][order], confidence[hits], "right")
        weights = self._weights(hits)
        wins = (weights * (below[:, lower] + below[:, lower_or_tied])).sum(axis=1) / 2
        return _ratio(wins, weights.sum(axis=1) * below[:, -1])

    def calibration_error(self, confidence: np.ndarray, right: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The expected calibration error of `confidence` against `right`, over `CALIBRATION_BINS` equal bins."""
        bins = np.minimum((confidence[where] * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        gaps = np.zeros((len(where), CALIBRATION_BINS))
        np.add.at(gaps, (np.nonzero(where)[0], bins), confidence[where] - right[where])
        return _ratio(np.abs(self.counts @ gaps).sum(axis=1), self._sum(where, where))

    def _sum(self, values: np.ndarray, where: np.ndarray) -> np.ndarray:
        return self.counts @ np.bincount(np.nonzero(where)[0], values[where], len(where))

    def _weights(self, where: np.ndarray, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.counts[:, np.nonzero(where)[0][order]]


Statistics = Callable[[Resamples], Mapping[str, np.ndarray]]
"""Computes named statistics, each with one value for each sample."""


def point_estimates(statistics: Statistics, cases: int) -> dict[str, float | None]:
    """The `statistics` of the original sample, which holds each of the `cases` once. None stands for NaN."""
    found = statistics(Resamples(np.ones((1, cases))))
    return {name: None if np.isnan(values[0]) else float(values[0]) for name, values in found.items()}


def bootstrap(
    statistics: Statistics,
    patients: Sequence[str],
    scored: np.ndarray,
    rates: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Interval]:
    """Compute percentile intervals at `LEVEL`. The seed is fixed, so they are the same on every run.

    Args:
        statistics: Computes the statistics of a set of samples.
        patients: The patient of each case.
        scored: A mask whose first axis is the case. Cases without a true entry are not resampled.
        rates: For each statistic that is a percentage, its trials as booleans. Its interval is made at least as wide
            as the Clopper-Pearson interval.

    Returns:
        The intervals by name; none with fewer than two patients. A statistic is left out if most samples lack it, or
        if it is not a rate and never varies, which shows too few patients and not certainty.
    """
    cases = np.count_nonzero(scored.reshape(len(scored), -1), axis=1) > 0
    if len(set(np.array(patients, object)[cases])) < 2:
        return {}
    chunks = [statistics(resamples) for resamples in _resample(patients, cases, int(scored.sum()))]
    intervals = {}
    for name in chunks[0]:
        values = np.concatenate([chunk[name] for chunk in chunks])
        values = values[np.isfinite(values)]
        if len(values) >= RESAMPLE_COUNT / 2:
            low, high = np.quantile(values, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]).tolist()
            if rates and name in rates:
                intervals[name] = _widen_to_clopper_pearson((low, high), rates[name])
            elif high - low > 1e-6 * abs(high):
                intervals[name] = (low, high)
    return intervals


def _widen_to_clopper_pearson(interval: Interval, flags: np.ndarray) -> Interval:
    """Widen a rate's interval, in percent. The bootstrap alone would give 10 of 10 an interval of no width."""
    from scipy.special import betaincinv

    successes, failures = int(flags.sum()), int((~flags).sum())
    low = 100 * float(betaincinv(successes, failures + 1, _TAIL_PROBABILITY)) if successes else 0.0
    high = 100 * float(betaincinv(successes + 1, failures, 1 - _TAIL_PROBABILITY)) if failures else 100.0
    return min(interval[0], low), max(interval[1], high)


def _resample(patients: Sequence[str], cases: np.ndarray, values: int) -> Iterator[Resamples]:
    """The bootstrap samples of the masked `cases`, in chunks small enough for statistics over that many `values`."""
    names, patient_of_case = np.unique(np.array(patients, object)[cases], return_inverse=True)
    random, step = np.random.default_rng(0), max(1, _MAX_WEIGHTS // max(values, len(cases)))
    for start in range(0, RESAMPLE_COUNT, step):
        patient_counts = random.multinomial(
            len(names), np.full(len(names), 1 / len(names)), min(step, RESAMPLE_COUNT - start)
        )
        counts = np.zeros((len(patient_counts), len(cases)))
        counts[:, cases] = patient_counts[:, patient_of_case]
        yield Resamples(counts)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(len(denominator), np.nan), where=denominator > 0)
