import json
import shutil
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf


def test_it_shows_warnings_plan_progress_and_accuracy_and_trains_the_librarys_model(run):
    shutil.copy("new/phantom001.nrrd", "cases/bare.nrrd")
    answer = run("train cases -o deep/spine.lcrf --config quick.toml --first 8 --seed 3 --localizer trees")
    model = lcrf.train(lcrf.read_dataset("cases").first(8), settings={"effort": 0.1}, seed=3)
    assert answer.status == 0
    assert "Warning: bare: left out" in answer.err and "100%" in answer.err
    assert f"radius = {model.plan.radius}" in answer.out and f"{model.expected.success:.1f} %" in answer.out
    image = "new/phantom001.nrrd"
    assert lcrf.load_model("deep/spine.lcrf").predict(image).positions == model.predict(image).positions


def test_it_takes_the_training_split_and_replaces_a_model_of_any_name(run, split_table):
    shutil.copy("model.lcrf", "old.bin")
    assert "cases: 7 cases" in run("train cases -o old.bin --config quick.toml").out
    assert lcrf.load_model("old.bin").expected.cases <= 7


@pytest.mark.parametrize(
    "output",
    ["cases/phantom001.nrrd", "cases/phantom001.mrk.json", "cases/cases.csv", "quick.toml", "no/../quick.toml"],
)
def test_a_model_never_takes_the_place_of_another_file(refused, output):
    assert str(Path(output)) in refused("train cases -o", output)


@pytest.mark.parametrize(
    ("text", "cause"), [("effort = ", "not valid TOML"), ("efort = 1", "efort"), ("effort = 'high'", "effort")]
)
@pytest.mark.parametrize("command", ["train", "crossval"])
def test_a_wrong_configuration_is_named(refused, command, text, cause):
    Path("wrong.toml").write_text(text)
    line = refused(f"{command} cases -o out --config wrong.toml")
    assert line.startswith("Error: wrong.toml: ") and cause in line


def test_wrong_data_is_refused_and_the_old_model_kept(refused):
    markups = json.loads(Path("cases/phantom004.mrk.json").read_text())
    markups["markups"][0]["controlPoints"][0]["position"][0] += 500
    Path("cases/phantom004.mrk.json").write_text(json.dumps(markups))
    assert "phantom004" in refused("train cases -o model.lcrf")
