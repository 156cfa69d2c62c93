import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from LandmarkCRFLib.appearance.examples import HeldOut, Hypotheses
from LandmarkCRFLib.crf.chains import Chains
from LandmarkCRFLib.training import levels
from LandmarkCRFLib.training.levels import level_factors

POINTS = np.column_stack([np.zeros(5), 10.0 * np.arange(5)])  # a chain of four, and a landmark outside it


def views(means, deviations, count=10_000):
    """Each member's level costs that much more at every other member."""
    random, made = np.random.default_rng(0), []
    for _ in range(count):
        energies = 20 + (1 - np.eye(5)) * random.normal([*means, 0], [*deviations, 0], (5, 5)).T
        made.append(HeldOut(None, Hypotheses(np.array([POINTS] * 5), -energies[..., None]), POINTS, None, False))
    return made


def chains(pooled=True):
    return Chains.of((np.arange(4)[:, None],), POINTS, pooled)


def test_the_weights_are_those_of_scikit_learns_discriminant(monkeypatch):
    monkeypatch.setattr(levels, "_SHARED_VARIANCE", 0)
    means, deviations = np.array([4, 4, 5, 6]), np.array([1, 1, 1.2, 1.5])
    covariance = np.outer(deviations, deviations) * 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))
    noise, classes = np.random.default_rng(0).multivariate_normal(0 * means, covariance, 20_000), np.arange(20_000) % 2
    expected = LinearDiscriminantAnalysis().fit(noise + classes[:, None] * means, classes).coef_[0]
    found = level_factors(views(means, deviations), chains(), 3)
    assert found == pytest.approx([*expected / expected.mean(), 1], abs=0.15)


def test_without_evidence_or_pooling_all_weigh_the_same():
    some = views([4, 2, 2, 4], [1, 1, 1, 1], 5)
    unseen = [HeldOut(None, view.hypotheses, POINTS * np.nan, None, False) for view in some]
    assert level_factors(unseen, chains(), 3) == pytest.approx(1) and level_factors(
        some, chains(False), 3
    ) == pytest.approx(1)
