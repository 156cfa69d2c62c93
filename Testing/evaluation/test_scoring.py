import csv
import json

import numpy as np
import pytest
from PIL import Image

from LandmarkCRFLib import read_dataset
from LandmarkCRFLib.data.outputs import OutputFolder, Prediction
from LandmarkCRFLib.evaluation.scoring import score


def pictures(folder, spacings):
    """Cases `0`, `1`, ... with `a` at (10, 10), `=1+1` at (30, 10), and `c` not annotated."""
    Image.linear_gradient("L").save(folder / "image.png")
    cases = "".join(f"{case},image.png,{spacing}\n" for case, spacing in enumerate(spacings))
    rows = "".join(f"{case},a,10,10,\n{case},=1+1,30,10,\n{case},c,,,unknown\n" for case in range(len(spacings)))
    (folder / "cases.csv").write_text(f"case,image,spacing_mm\n{cases}")
    (folder / "landmarks.csv").write_text(f"case,landmark,x,y,status\n{rows}")
    return read_dataset(folder)


def answers(dataset, positions, confidence=None):
    points = np.array(list(positions.values()), float)
    return [
        Prediction(case.name, list(positions), points, dataset.geometry(case), confidence or {})
        for case in dataset.cases
    ]


OFF_BY_4_AND_8 = {"c": (99, 99), "=1+1": (30, 18), "A": (14, 10), "only in the model": (0, 0)}


def test_spacing_converts_errors_and_the_models_radius_to_millimetres(tmp_path):
    dataset = pictures(tmp_path, [0.5, 2])
    report = score(dataset, answers(dataset, OFF_BY_4_AND_8), [6, 6])
    assert (report.unit, report.radius_range, report.notes) == ("mm", (3, 12), ())
    assert (report.overall.success, report.overall.mean_error) == (50, (2 + 4 + 8 + 16) / 4)
    assert {name: scores.success for name, scores in report.landmarks.items()} == {"a": 100, "=1+1": 0, "c": None}


def test_a_given_radius_is_in_millimetres(tmp_path):
    dataset = pictures(tmp_path, [0.5, 2])
    report = score(dataset, answers(dataset, OFF_BY_4_AND_8), [6, 6], radius=5)
    assert report.outcomes.kinds().tolist() == [["L-TP", "L-TP", ""], ["M-TP", "M-TP", ""]]


def test_pixels_and_millimetres_are_never_averaged_together(tmp_path):
    dataset = pictures(tmp_path, [0.5, ""])
    report = score(dataset, answers(dataset, OFF_BY_4_AND_8), [6, 6])
    assert (report.unit, report.overall.mean_error) == ("px", 6)
    assert "'1' has no spacing_mm" in report.describe()


def test_a_landmark_that_the_model_lacks_is_missed(tmp_path):
    dataset = pictures(tmp_path, [""])
    report = score(dataset, answers(dataset, {"a": (10, 10), "c": (1, 1)}), [6])
    assert (report.overall.success, report.landmarks["=1+1"].false_negatives) == (50, 1)
    assert report.notes[0].endswith("not learned them: =1+1.")


def test_the_saved_report_holds_the_figures_and_no_formula(tmp_path):
    dataset = pictures(tmp_path, [0.5])
    report = score(dataset, answers(dataset, OFF_BY_4_AND_8, {"A": 0.9, "=1+1": 0.3, "c": 0.0}), [6])
    report.save(OutputFolder(tmp_path / "out"))

    saved = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (saved["overall"]["auroc"], saved["overall"]["calibration_error"]) == pytest.approx((1, 0.2))
    assert saved["landmarks"]["=1+1"]["mean_error"] == 4
    rows = csv.DictReader((tmp_path / "out/metrics.csv").read_text().splitlines())
    assert [(row["landmark"], row["mean_error"]) for row in rows] == [
        ("", "3.0"),
        ("a", "2.0"),
        ("'=1+1", "4.0"),
        ("c", ""),
    ]
    assert (tmp_path / "out/outcomes.csv").read_text().splitlines() == [
        "case,landmark,outcome,error,radius,unit,confidence",
        "0,a,L-TP,2.0,3.0,mm,0.9",
        "0,'=1+1,M-TP,4.0,3.0,mm,0.3",
    ]
    assert ["AUROC", "of", "confidence", "1.00"] in [line.split() for line in report.describe().splitlines()]
