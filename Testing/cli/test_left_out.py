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
