import json

import numpy as np
import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.evaluation.folds import make_folds

QUICK = {"effort": 0.1}


def test_nothing_of_a_test_fold_reaches_its_model(tmp_path):
    """Moving a test case's points, and giving it a landmark of its own, changes no answer in its fold."""
    dataset = lcrf.read_dataset(write_phantom_dataset(tmp_path, 12, landmarks=3, crop=False))
    fold = make_folds(dataset, 2)[0][0]
    model = lcrf.train(fold.training, settings=QUICK)

    file = tmp_path / f"{fold.test.cases[0].name}.mrk.json"
    markups = json.loads(file.read_text())
    points = markups["markups"][0]["controlPoints"]
    points[0]["position"][0] += 4
    points.append(
        points[1] | {"id": "rare", "label": "rare", "position": np.add(points[1]["position"], (9, 9, 0)).tolist()}
    )
    file.write_text(json.dumps(markups))
    shares = []
    report = lcrf.cross_validate(
        lcrf.read_dataset(tmp_path), 2, settings=QUICK, progress=lambda _, done: shares.append(done)
    )

    predicted = {prediction.case: prediction for prediction in report.predictions}
    assert list(predicted) == [case.name for case in dataset.cases]
    for case in fold.test.cases:
        np.testing.assert_array_equal(predicted[case.name].points, model.predict(case.images).points)
    assert model.plan.radius in report.radius_range
    assert (report.landmarks["rare"].cases, report.landmarks["rare"].false_negatives) == (1, 1)
    assert shares[-1] == pytest.approx(1) and min(np.diff(shares)) > -1e-9
