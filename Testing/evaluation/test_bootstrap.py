import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from LandmarkCRFLib.evaluation.bootstrap import Resamples, bootstrap


def interval_of_mean(values, patients, where=None):
    where = np.ones(values.shape, bool) if where is None else where
    return bootstrap(lambda resamples: {"mean": resamples.mean(values, where)}, list(map(str, patients)), where).get(
        "mean"
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_drawn_statistic_is_that_of_the_repeated_cases(seed):
    random = np.random.default_rng(seed)
    values, confidence = random.gamma(2, size=(12, 4)), random.random((12, 4)).round(1)
    right, where = random.random((12, 4)) < confidence, random.random((12, 4)) < 0.8
    values[~where] = np.nan
    resamples = Resamples(random.multinomial(12, np.full(12, 1 / 12), 5).astype(float))
    found = [resamples.mean(values, where), resamples.std(values, where), resamples.median(values, where)]
    found += [resamples.auroc(confidence, right, where), resamples.calibration_error(confidence, right, where)]

    for counts, figures in zip(resamples.counts.astype(int), np.transpose(found), strict=True):
        some, chances, hits = (
            np.repeat(a, counts, 0)[np.repeat(where, counts, 0)] for a in (values, confidence, right)
        )
        bins = np.minimum((chances * 10).astype(int), 9)
        gap = sum(abs(chances[bins == b].mean() - hits[bins == b].mean()) * np.mean(bins == b) for b in set(bins))
        assert figures == pytest.approx([some.mean(), some.std(), np.median(some), roc_auc_score(hits, chances), gap])


def test_the_interval_is_scipys():
    values = np.random.default_rng(0).gamma(2, size=80)
    low, high = stats.bootstrap((values,), np.mean, method="percentile", random_state=1).confidence_interval
    assert interval_of_mean(values, range(80)) == pytest.approx((low, high), abs=0.06 * (high - low))


def test_more_scans_of_the_same_patients_give_no_more_certainty():
    values = np.random.default_rng(0).normal(size=20)
    assert interval_of_mean(values.repeat(9), np.arange(20).repeat(9)) == pytest.approx(
        interval_of_mean(values, range(20))
    )


def test_intervals_cover_the_truth_where_a_patients_landmarks_err_together():
    random, covered = np.random.default_rng(0), 0
    for _ in range(150):
        low, high = interval_of_mean(random.normal(size=(40, 1)) + 0.3 * random.normal(size=(40, 6)), range(40))
        covered += low < 0 < high
    assert 0.89 <= covered / 150 <= 0.99


@pytest.mark.parametrize("right", [0, 10])
def test_ten_of_ten_is_not_certain(right):
    flags, where = np.arange(10) < right, np.ones(10, bool)
    found = bootstrap(
        lambda resamples: {"rate": 100 * resamples.mean(flags, where)}, list("abcdefghij"), where, {"rate": flags}
    )
    assert found["rate"] == pytest.approx(100 * np.array(stats.binomtest(right, 10).proportion_ci()))


def test_one_patient_gives_no_interval():
    assert interval_of_mean(np.arange(6.0), "aaaaaa") is None
    assert interval_of_mean(np.arange(6.0), "aaabcd", np.arange(6) < 3) is None
