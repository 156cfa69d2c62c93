import shutil
from pathlib import Path

import pytest
from PIL import Image

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from Testing.compatibility.answers import VERSIONS

CARD = """\
title = "<b>Discs</b> & more"
picture = "picture.png"
[definitions]
L5-S1 = "<script>The lowest"
"""


@pytest.fixture(autouse=True)
def card_file(run):
    Path("card.toml").write_text(CARD)
    Image.new("RGB", (7, 5), "red").save("picture.png")


def shows_the_card(folder):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "<b>Discs" not in page
    return all(text in page for text in ("&lt;b&gt;Discs&lt;/b&gt; &amp; more", "The lowest", "reference picture"))


def test_a_trained_card_shows_in_inspect_and_in_the_report(run):
    assert run("train cases --first 4 -o new.lcrf --config quick.toml --card card.toml").status == 0
    lines = run("inspect new.lcrf -o out").out.splitlines()
    assert {"Title: <b>Discs</b> & more", "Training cases: 4", "  L5-S1: <script>The lowest"} <= set(lines)
    assert sum(line.startswith("Expected on new images") for line in lines) == 1
    assert Image.open("out/card-picture.png").size == (7, 5)
    assert run("inspect model.lcrf -o out").status == 0 and not Path("out/card-picture.png").exists()
    assert run("evaluate new.lcrf new -o scores").status == 0 and shows_the_card("scores")


def test_a_segmenters_card_shows_in_inspect_and_in_a_cross_validation(run, tiny_segmenter):
    write_phantom_dataset("masked", 4, masks=True, landmarks=4)
    Path("tiny.toml").write_text("steps = 1\nwidths = [8, 8]")
    assert run("train-segmenter masked -o discs.lcrf --config tiny.toml --card card.toml").status == 0
    shown = run("inspect discs.lcrf -o out").out
    assert "Title: <b>Discs" in shown and "widths = [8,8]" in Path("out/plan.toml").read_text()
    crossval = "crossval masked --folds 2 --segmenter-only --segmenter-config tiny.toml --card card.toml -o cross"
    assert run(crossval).status == 0 and shows_the_card("cross")


@pytest.mark.parametrize("command", ["train masked", "train-segmenter masked", "crossval masked", "card model.lcrf"])
def test_a_wrong_card_is_refused_before_the_work(refused, tiny_segmenter, command):
    write_phantom_dataset("masked", 10, masks=True, landmarks=4)
    Path("card.toml").write_text(CARD.replace("L5-S1", "C1"))
    option = "" if command.startswith("card") else "--card"
    assert refused(f"{command} {option} card.toml -o out").startswith("Error: card.toml: 'C1' has a definition")


def test_card_changes_a_file_of_the_first_release_and_no_answer(run, refused, tiny_segmenter):
    stored = VERSIONS[0] / "models" / "trees.lcrf"
    shutil.copy(stored, "old.lcrf")
    shutil.copy(VERSIONS[0] / "segmenters" / "slice-segmenter.lcrf", "discs.lcrf")
    assert "Expected on new images" in run("inspect old.lcrf").out
    assert "is not a model" in refused("card old.lcrf card.toml -o discs.lcrf")
    for file in ("old.lcrf", "discs.lcrf"):
        assert run(f"card {file} card.toml -o {file}").status == 0
    model, image = lcrf.load_model("old.lcrf"), VERSIONS[0] / "images" / "slice-whole.nrrd"
    assert model.card == lcrf.load_segmenter("discs.lcrf").card and model.card.title == "<b>Discs</b> & more"
    assert model.predict(image).confidence == lcrf.load_model(stored).predict(image).confidence
