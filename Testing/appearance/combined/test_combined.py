import numpy as np

from LandmarkCRFLib.appearance.combined.localizer import merged, surrogates
from LandmarkCRFLib.appearance.examples import Example, HeldOut, Hypotheses


def test_trees_stand_in_only_for_patients_whom_the_network_has_fitted():
    examples = [Example(None, None, None, patient, 0) for patient in (0, 1, 1, 2)]
    hypotheses = Hypotheses(np.zeros((1, 2, 2)), np.array([[[3.0, 4], [-1, 2]]]))
    views = surrogates([HeldOut(each, hypotheses, None, None, False) for each in examples], {1})
    assert [view.example.patient for view in views] == [0, 2]
    assert views[0].hypotheses.logits.tolist() == [[[3, 3, 4], [-1, -1, 2]]]


def test_merging_averages_the_same_place_and_keeps_the_others():
    first = np.array([[[0.0, 0], [10, 0], [np.nan, np.nan]]])
    second = np.array([[[20.0, 0], [1.5, 0], [0, 1]]])
    both = merged(first, second, 2)[0]
    assert both[np.isfinite(both[:, 0])].tolist() == [[0, 0.5], [10, 0], [20, 0], [1.5, 0]]
