import numpy as np

from LandmarkCRFLib.appearance.combined import training
from LandmarkCRFLib.appearance.combined.localizer import merged, surrogate
from LandmarkCRFLib.appearance.examples import Example, HeldOut, Hypotheses
from LandmarkCRFLib.appearance.neural.localizers import UNetLocalizer
from LandmarkCRFLib.appearance.protocol import Fitted
from LandmarkCRFLib.appearance.trees.localizer import TreeLocalizer
from LandmarkCRFLib.progress import silent


def test_trees_stand_in_only_for_patients_whom_the_network_has_fitted(monkeypatch):
    views = [HeldOut(Example(None, None, None, patient, 0), None, None, None, False) for patient in (0, 1, 1, 2)]
    monkeypatch.setattr(training, "localizer_checkpoint", lambda *_: None)
    monkeypatch.setattr(TreeLocalizer, "fit", lambda *_: Fitted(TreeLocalizer(None, None, None), views))
    monkeypatch.setattr(UNetLocalizer, "fit_network", lambda *_: (Fitted(UNetLocalizer(None), []), {1}))
    found = training.fit_both(TreeLocalizer, None, [], None, 0, silent, None)[2]
    assert [view.example.patient for view in found.by_trees] == [0, 2]


def test_the_trees_logit_stands_in_for_the_network_s():
    hypotheses = Hypotheses(np.zeros((1, 2, 2)), np.array([[[3.0, 4], [-1, 2]]]))
    view = surrogate(HeldOut(None, hypotheses, None, None, False))
    assert view.hypotheses.logits.tolist() == [[[3, 3, 4], [-1, -1, 2]]]


def test_merging_averages_the_same_place_and_keeps_the_others():
    first = np.array([[[0.0, 0], [10, 0], [np.nan, np.nan]]])
    second = np.array([[[20.0, 0], [1.5, 0], [0, 1]]])
    both = merged(first, second, 2)[0]
    assert both[np.isfinite(both[:, 0])].tolist() == [[0, 0.5], [10, 0], [20, 0], [1.5, 0]]
