import csv
import tomllib
from pathlib import Path

import pytest
from PIL import Image

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.planning.rules import make_plan


def test_it_prints_what_was_kept_and_removed(run):
    rows = {words[0]: words[1:] for words in map(str.split, run("inspect model.lcrf").out.splitlines()) if words}
    assert rows["unary"] == rows["unary:any"] == ["4", "0"]
    assert sum(map(int, rows["distance"])) == 6  # a full graph of four landmarks


def test_it_writes_a_plan_that_serves_as_a_configuration_and_the_graph(run):
    assert run("inspect model.lcrf -o out --uai new/phantom002.nrrd").status == 0
    model = lcrf.load_model("model.lcrf")
    assert make_plan(lcrf.read_dataset("cases"), tomllib.loads(Path("out/plan.toml").read_text())) == model.plan
    assert Path("out/phantom002.uai").read_text() == model.predict("new/phantom002.nrrd").to_uai()
    rows = list(csv.DictReader(Path("out/potentials.csv").read_text().splitlines()))
    assert [float(row["weight"]) for row in rows] == pytest.approx(model.decoder.field.weights)
    assert [(row["landmark_1"], row["landmark_2"]) for row in rows[:4]] == [(name, "") for name in model.names]
    assert len(Image.open("out/graph.png").getcolors(10**6)) > 100


def test_an_export_needs_a_folder(refused):
    assert "--uai needs -o" in refused("inspect model.lcrf --uai new", status=2)
