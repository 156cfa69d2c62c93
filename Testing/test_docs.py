"""The examples of the manual run as they are printed."""

import csv
import json
import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
from PIL import Image

from LandmarkCRFLib.cli.main import landmarkcrf, main
from LandmarkCRFLib.evaluation.metrics import Scores

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND_PAGE = (ROOT / "docs" / "command.md").read_text(encoding="utf-8")


def code_blocks(text):
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_examples(page):
    """Returns the Python blocks' variables. Blocks marked `bash` need more than one terminal, and are passed over."""
    namespace = {}
    for language, code in code_blocks((ROOT / "docs" / page).read_text(encoding="utf-8")):
        if language == "sh":
            for program, *arguments in map(shlex.split, code.splitlines()):
                assert (program, main(arguments)) == ("landmarkcrf", 0), arguments
        elif language == "python":
            exec(code, namespace)
        elif language != "bash":  # a file, named in its first line
            name, content = code.removeprefix("# ").split("\n", 1)
            Path(name).write_text(content, encoding="utf-8")
    return namespace


def test_the_command_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("command.md")
    assert Image.open("demo/overlay.png").width > 600 and Image.open("example/overlay.png").width > 600
    with Path("example/results/segments.csv").open(encoding="utf-8") as file:
        segmented = {row["segment"] for row in csv.DictReader(file) if row["status"] == "segmented"}
    assert segmented >= {"L5-S1", "L4-L5", "L3-L4", "L2-L3", "L1-L2"}
    assert main(["evaluate", "demo/spine.lcrf", "demo/test", "--radius", "5", "-o", "demo-scores"]) == 0
    demo = json.loads(Path("demo-scores/metrics.json").read_text(encoding="utf-8"))["overall"]
    assert demo["success"] >= 90 and demo["true_negatives"] > 0
    with Path("pinned/landmarks.csv").open(encoding="utf-8") as file:
        statuses = {(row["case"], row["landmark"]): row["status"] for row in csv.DictReader(file)}
    assert statuses["phantom001", "T11-T12"] == "absent"


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_examples("python.md")
    assert namespace["discs"].positions["L5-S1"][2] < namespace["discs"].positions["L4-L5"][2]
    assert namespace["corrected"].positions["L5-S1"] == pytest.approx((namespace["x"] + 2, namespace["y"]))


def test_the_study_examples_run_and_write_the_files_that_the_page_lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("studies.md")
    page = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    written = [path.name for path in Path("cross").glob("[!.]*")]
    assert "report.html" in written and [name for name in written if f"`{name}`" not in page] == []


def test_the_card_examples_run_and_the_page_lists_every_field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    card = run_examples("cards.md")["model"].card
    assert (card.title, card.licence, len(card.definitions)) == ("Generated spines", "CC0 1.0", 2) and card.picture
    page = (ROOT / "docs" / "cards.md").read_text(encoding="utf-8")
    assert [name for name in card.__struct_fields__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize("name", landmarkcrf.commands)
def test_every_option_is_described(name):
    section = COMMAND_PAGE.split(f"\n## {name}\n")[1].split("\n## ")[0]
    options = [option for parameter in landmarkcrf.commands[name].params for option in parameter.opts]
    assert [option for option in options if option.startswith("--") and f"`{option}" not in section] == []


def test_every_metric_is_described():
    assert [field.name for field in fields(Scores) if f"`{field.name}`" not in COMMAND_PAGE] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
