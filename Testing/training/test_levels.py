import numpy as np
import pytest

from LandmarkCRFLib.appearance.examples import HeldOut, Hypotheses
from LandmarkCRFLib.crf.chains import Chains
from LandmarkCRFLib.training.levels import level_factors

POINTS = np.column_stack([np.zeros(5), 10.0 * np.arange(5)])  # a chain of four, and a landmark outside it


def views(means, deviations, count=400):
    """Each member's level costs that much more at every other member."""
    random, made = np.random.default_rng(0), []
    for _ in range(count):
        energies = 20 + (1 - np.eye(5)) * random.normal([*means, 0], [*deviations, 0], (5, 5)).T
        made.append(HeldOut(None, Hypotheses(np.array([POINTS] * 5), -energies[..., None]), POINTS, None, False))
    return made


def chains(pooled=True):
    return Chains.of((np.arange(4)[:, None],), POINTS, pooled)


def test_a_member_weighs_its_mean_margin_over_the_variance():
    means, deviations = np.array([4, 2, 2, 4]), np.array([1, 1, 1.5, 2])
    expected = means / (deviations**2 + 0.3 * np.mean(deviations**2))
    assert level_factors(views(means, deviations), chains(), 3) == pytest.approx(
        [*expected / expected.mean(), 1], rel=0.15
    )


def test_without_evidence_or_pooling_all_weigh_the_same():
    some = views([4, 2, 2, 4], [1, 1, 1, 1], 5)
    unseen = [HeldOut(None, view.hypotheses, POINTS * np.nan, None, False) for view in some]
    assert level_factors(unseen, chains(), 3) == pytest.approx(1) and level_factors(
        some, chains(False), 3
    ) == pytest.approx(1)
