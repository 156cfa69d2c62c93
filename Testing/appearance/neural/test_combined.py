import numpy as np

from LandmarkCRFLib.appearance.neural.combined import stand_ins
from LandmarkCRFLib.appearance.protocol import Example, HeldOut, Hypotheses


def test_trees_stand_in_only_for_patients_whom_the_network_has_fitted():
    examples = [Example(None, None, None, patient, 0) for patient in (0, 1, 1, 2)]
    hypotheses = Hypotheses(np.zeros((1, 2, 2)), np.array([[[3.0, 4], [-1, 2]]]))
    lessons = stand_ins([HeldOut(each, hypotheses, None, None, None, True) for each in examples], examples[1:2])
    assert [lesson.example.patient for lesson in lessons] == [0, 2]
    assert lessons[0].hypotheses.logits.tolist() == [[[3, 3, 4], [-1, -1, 2]]]
