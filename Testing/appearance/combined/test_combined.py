import numpy as np

from LandmarkCRFLib.appearance.combined.localizer import merged, surrogate
from LandmarkCRFLib.appearance.examples import HeldOut, Hypotheses


def test_the_trees_logit_stands_in_for_the_network_s():
    hypotheses = Hypotheses(np.zeros((1, 2, 2)), np.array([[[3.0, 4], [-1, 2]]]))
    view = surrogate(HeldOut(None, hypotheses, None, None, False))
    assert view.hypotheses.logits.tolist() == [[[3, 3, 4], [-1, -1, 2]]]


def test_merging_averages_the_same_place_and_keeps_the_others():
    first = np.array([[[0.0, 0], [10, 0], [np.nan, np.nan]]])
    second = np.array([[[20.0, 0], [1.5, 0], [0, 1]]])
    both = merged(first, second, 2)[0]
    assert both[np.isfinite(both[:, 0])].tolist() == [[0, 0.5], [10, 0], [20, 0], [1.5, 0]]
