import json
import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("command", "used"),
    [
        ("check cases", "10 cases"),
        ("train cases -o new.lcrf --config quick.toml", "6 cases"),
        ("evaluate model.lcrf cases -o out", "phantom004"),
        ("predict model.lcrf cases --split test -o out", "2 cases"),
    ],
)
def test_every_command_names_the_cases_that_are_in_no_usual_split(run, command, used):
    splits = ["", "holdout", "test", "Testing", *["train", "Training"] * 3]
    rows = [f"phantom{number:03},phantom{number:03}.nrrd,{split}\n" for number, split in enumerate(splits, 1)]
    Path("cases/cases.csv").write_text("case,image,split\n" + "".join(rows))
    answer = run(command)
    named = [line.split(": ")[1] for line in (answer.out + answer.err).splitlines() if "split in cases.csv" in line]
    assert (answer.status, named) == (0, ["phantom001", "phantom002"])
    assert used in answer.out + "".join(table.read_text() for table in Path().glob("out/*.csv"))


def test_segment_names_the_annotations_that_it_does_not_use(run, segmenter):
    file = Path("new/phantom001.mrk.json")
    content = json.loads(file.read_text())
    content["markups"].append({"type": "Curve", "controlPoints": [{"position": [0, 0, 0]}]})
    file.write_text(json.dumps(content))
    shutil.copy("new/phantom002.mrk.json", "new/orphan.mrk.json")
    for inputs, expected in (("new", [1, 1]), ("new/phantom001.nrrd", [1, 0]), ("new/phantom002.nrrd", [0, 0])):
        answer = run(f"segment discs.lcrf {inputs} -o out")
        assert (answer.status, [answer.err.count(name) for name in ("(Curve)", "orphan.mrk.json")]) == (0, expected)


def test_inspect_names_an_unread_file(run):
    Path("new/a.gif").write_bytes(b"GIF89a")
    assert "a.gif: left out" in run("inspect model.lcrf -o out --uai new").err
