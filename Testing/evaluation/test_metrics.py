import csv
import json
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from LandmarkCRFLib.evaluation.metrics import Comparison, Outcomes

SCORER = Path(__file__).parents[3] / "shared" / "tools" / "score.py"
ABSENT = (np.nan, np.nan)


def comparison(annotated, predicted, known=None, confidence=None, radius=5.0):
    count = len(annotated)
    return Comparison(
        np.array(annotated, float),
        np.ones(count, bool) if known is None else np.array(known),
        np.array(predicted, float),
        np.full(count, np.nan) if confidence is None else np.array(confidence),
        radius,
    )


HAND_WORKED = [
    comparison([(0, 0), (100, 0), ABSENT], [(0, 1), (100, 3), ABSENT]),
    comparison([(0, 0), (100, 0), ABSENT], [(0, 2), ABSENT, (7, 7)]),
    comparison([(0, 0), (10, 0), (50, 0)], [(6, 0), (10, 12), (50, 30)]),
]


def test_every_metric_on_a_hand_worked_example():
    outcomes = Outcomes(HAND_WORKED, in_mm=True)
    assert outcomes.kinds().tolist() == [["L-TP", "L-TP", "TN"], ["L-TP", "FN", "FP"], ["M-TP", "M-TP", "M-TP"]]
    # The errors are 1, 3, 2, 6, 12 and 30. The 6 lies nearer to another landmark, and the 30 is past 20 mm.
    assert asdict(outcomes.scores()) == pytest.approx(
        {
            "cases": 3,
            "localized": 3,
            "mislocalized": 3,
            "true_negatives": 1,
            "false_positives": 1,
            "false_negatives": 1,
            "success": 400 / 9,
            "cases_all_right": 100 / 3,
            "localization_rate": 50,
            "cases_all_localized": 200 / 3,
            "identification_rate": 400 / 6,
            "absent_recognized": 50,
            "present_returned": 600 / 7,
            "mean_error": 9,
            "std_error": (608 / 6) ** 0.5,
            "median_error": 4.5,
            "max_error": 30,
            "mean_error_of_hits": 2,
            "within_2": 100 / 3,
            "auroc": None,
            "calibration_error": None,
        }
    )


def test_one_landmark_is_still_identified_against_all_the_others():
    first = Outcomes(HAND_WORKED, in_mm=True).scores([0])
    assert (first.success, first.mean_error, first.identification_rate) == pytest.approx((200 / 3, 3, 200 / 3))
    assert first.absent_recognized is None


def test_identification_needs_millimetres():
    assert Outcomes(HAND_WORKED).scores().identification_rate is None


def test_an_error_equal_to_the_radius_is_a_miss():
    case = comparison([(0, 0)], [(3, 4)])
    assert Outcomes([case]).scores().success == 0
    assert Outcomes([case], radius=5.001).scores().success == 100


def test_each_case_is_judged_at_its_own_models_radius():
    cases = [comparison([(0, 0)], [(3, 4)], radius=radius) for radius in (4, 6)]
    assert Outcomes(cases).kinds().tolist() == [["M-TP"], ["L-TP"]]


def test_landmarks_that_are_not_annotated_are_not_scored():
    partly = comparison([(0, 0), ABSENT, ABSENT], [(0, 1), (9, 9), ABSENT], known=[True, False, False])
    outcomes = Outcomes([partly, replace(partly, known=np.zeros(3, bool))], in_mm=True)
    scores = outcomes.scores()
    assert (scores.cases, scores.success, scores.cases_all_right, scores.identification_rate) == (1, 100, 100, 100)
    assert (scores.false_positives, scores.true_negatives) == (0, 0)
    assert (outcomes.scores([1]).cases, outcomes.scores([1]).success) == (0, None)


def test_confidence_is_judged_at_the_models_radius_whatever_radius_is_asked():
    case = comparison([(0, 0), (50, 0), ABSENT], [(0, 1), (50, 8), ABSENT], confidence=[1.0, 0.25, 0.65])
    scores = Outcomes([case], radius=10).scores()
    assert (scores.success, scores.auroc, scores.calibration_error) == pytest.approx((100, 1, (0.25 + 0.35) / 3))


def scores_of(confidence, right):
    return Outcomes(
        [
            comparison([(0, 0)], [(0, 1 if hit else 9)], confidence=[chance])
            for chance, hit in zip(confidence, right, strict=True)
        ]
    ).scores()


@pytest.mark.parametrize("seed", range(5))
def test_auroc_and_calibration_error_agree_with_their_definitions(seed):
    random = np.random.default_rng(seed)
    confidence = random.integers(0, 17, 200) / 16
    right = random.random(200) < confidence**2
    pairs = np.sign(confidence[right, None] - confidence[~right]) / 2 + 0.5
    scores = scores_of(confidence, right)
    assert scores.auroc == pytest.approx(pairs.mean())

    bins = [(confidence >= k / 10) & ((confidence < (k + 1) / 10) | (k == 9)) for k in range(10)]
    gaps = [inside.mean() * abs(confidence[inside].mean() - right[inside].mean()) for inside in bins]
    assert scores.calibration_error == pytest.approx(sum(gaps))


def test_auroc_needs_a_wrong_answer():
    assert scores_of([0.2, 0.9], [True, True]).auroc is None


@pytest.mark.needs_shared("tools/score.py")
@pytest.mark.parametrize("dimension", [2, 3])
def test_figures_equal_those_of_the_independent_scorer(tmp_path, dimension):
    random = np.random.default_rng(dimension)
    annotated = random.uniform(0, 200, (30, 4, dimension))
    predicted = annotated + random.normal(0, 3, annotated.shape)
    absent = random.random((30, 4)) < 0.2
    annotated[absent] = np.nan
    predicted[absent ^ (random.random((30, 4)) < 0.15)] = np.nan
    (tmp_path / "cases.csv").write_text("case\n" + "".join(f"{case}\n" for case in range(30)))
    for name, points in {"landmarks.csv": annotated, "predicted.csv": predicted}.items():
        with (tmp_path / name).open("w", newline="") as file:
            rows = [[*index, *points[index]] for index in np.ndindex(30, 4) if np.isfinite(points[index]).all()]
            csv.writer(file).writerows([["case", "landmark", *"xyz"[:dimension]], *rows])

    command = [sys.executable, SCORER, tmp_path, tmp_path / "predicted.csv", "--split", "all", "--radius", "6"]
    expected = json.loads(subprocess.check_output(command))
    scores = asdict(Outcomes([comparison(*pair) for pair in zip(annotated, predicted, strict=True)], 6).scores())
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.0051)
