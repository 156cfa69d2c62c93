import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom


def metrics():
    return json.loads(Path("out/metrics.json").read_text())


def test_evaluate_takes_the_test_split_and_the_models_radius(run, split_table):
    model = lcrf.load_model("model.lcrf")
    report = lcrf.evaluate(model, lcrf.read_dataset("cases", "test"))
    assert run("evaluate model.lcrf cases -o out").out == report.describe() + "\n"
    assert metrics()["overall"] == asdict(report.overall)
    assert (metrics()["overall"]["cases"], metrics()["radius_range"]) == (3, [model.plan.radius] * 2)

    run("evaluate model.lcrf cases --split all --radius 1e-9 -o out")
    assert (metrics()["overall"]["cases"], metrics()["overall"]["localized"]) == (10, 0)


@pytest.mark.parametrize("radius", ["0", "-1", "nan", "inf"])
def test_an_impossible_radius_is_refused(refused, radius):
    assert "radius must be a positive number" in refused("evaluate model.lcrf new --radius", radius)


def test_a_data_set_of_other_landmarks_is_refused(refused):
    for file in Path("new").glob("*.json"):
        file.write_text(file.read_text().replace('"L', '"other L').replace('"other LPS"', '"LPS"'))
    assert "has none of the model's landmarks" in refused("evaluate model.lcrf new")


def test_an_unreadable_case_gives_no_figures(refused):
    image = Path("new/phantom001.nrrd")
    image.write_bytes(image.read_bytes()[:2000])
    assert "phantom001.nrrd" in refused("evaluate model.lcrf new -o out")


@pytest.mark.parametrize("command", ["evaluate model.lcrf new", "crossval cases"])
def test_a_users_own_table_is_found_before_the_work(refused, command):
    Path("out").mkdir()
    Path("out/metrics.csv").write_text("mine")
    assert "metrics.csv" in refused(command, "-o", "out")


def test_crossval_writes_every_case_of_every_split(run, split_table):
    answer = run("crossval cases --folds 3 --config quick.toml --radius 6 --seed 2 -o out")
    assert answer.status == 0 and "2 folds instead of 3" in answer.out
    assert (metrics()["overall"]["cases"], metrics()["radius_range"]) == (10, [6, 6])
    assert len(Path("out/landmarks.csv").read_text().splitlines()) == 1 + 10 * 4


def test_fully_conservative_returns_nothing(run):
    run("evaluate model.lcrf new --conservative 1 -o out")
    assert (metrics()["overall"]["present_returned"], metrics()["overall"]["mean_error"]) == (0, None)


def test_predictions_and_a_cross_validation_never_replace_each_others_table(run):
    crossval, predict = "crossval cases --folds 2 --config quick.toml -o", "predict model.lcrf new -o"
    for folder, first, second, cause in (
        ("a", crossval, predict, "cross-validation"),
        ("b", predict, crossval, "predict"),
    ):
        assert run(first, folder).status == 0
        before = Path(folder, "landmarks.csv").read_bytes()
        refused = run(second, folder)
        assert refused.status == 1 and cause in refused.err
        assert Path(folder, "landmarks.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("factor", "keep", "expected"),
    [(0.1, lambda case, row: True, "another unit"), (1, lambda case, row: (row < 2) == case % 2, "status column")],
)
def test_wrong_or_ambiguous_annotations_give_no_figures(refused, factor, keep, expected):
    Path("table").mkdir()
    rows = ["case,landmark,x,y"]
    for case in range(6):
        image, positions = spine_phantom(case, landmarks=4, crop=False)
        origin = np.array(image.GetOrigin())
        image.SetOrigin((0, 0))
        sitk.WriteImage(image, f"table/{case}.nrrd")
        points = [(name, factor * (position - origin)) for name, position in positions.items()]
        rows += [f"{case},{name},{x},{y}" for row, (name, (x, y)) in enumerate(points) if keep(case, row)]
    Path("table/landmarks.csv").write_text("\n".join(rows))
    assert expected in refused("evaluate model.lcrf table")
