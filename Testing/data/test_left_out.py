import json

import pytest

from LandmarkCRFLib.data.check import check_dataset
from LandmarkCRFLib.data.dataset import read_dataset, read_split
from LandmarkCRFLib.data.inputs import find_inputs
from LandmarkCRFLib.data.left_out import LeftOut
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.worker import training
from Testing.data.makers import markups, picture

SPLITS = {
    "a": "train", "b": "Training", "c": "TRAIN ", "d": "training set", "e": "test", "f": "Testing", "g": "val",
    "h": "Validation", "i": "", "j": "trian",
}  # fmt: skip
UNUSED = dict.fromkeys("ghj", LeftOut.OTHER_SPLIT) | {"i": LeftOut.NO_SPLIT}


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(SPLITS):
        markups(picture(tmp_path / f"{name}.png", seed).with_suffix(".mrk.json"), {"tip": (20, 15)})
    rows = "".join(f"{name},{name}.png,{split}\n" for name, split in SPLITS.items())
    (tmp_path / "cases.csv").write_text("case,image,split\n" + rows)
    return tmp_path


@pytest.mark.parametrize(
    ("split", "taken", "named"),
    [
        ("train", "abcd", "ghij"),
        ("training", "abcd", "ghij"),
        ("Test", "ef", "ghij"),
        ("validation", "gh", "ij"),
        ("trian", "j", "ghi"),
        ("all", "abcdefghij", ""),
    ],
)
def test_every_row_is_in_a_usual_split_or_named(folder, split, taken, named):
    dataset, lines = read_dataset(folder, split), []
    assert [case.name for case in dataset.cases] == list(taken)
    assert dataset.left_out == {name: UNUSED[name] for name in named}
    assert find_inputs([folder], split, lines.append) == list(dataset.cases)
    assert lines == [f"{name}: left out, because {UNUSED[name]}" for name in named]


def test_the_check_names_them_whichever_split_it_reads(folder):
    for dataset in (read_dataset(folder), read_split(folder, None, "train")):
        findings = [(finding.case, finding.kind, finding.fatal) for finding in check_dataset(dataset)]
        assert findings == [(name, "split", False) for name in "ghij"]
    in_slicer = training.check(str(folder), None, False, lambda *_: None)
    assert in_slicer == [f"{name}: left out: {UNUSED[name]}" for name in "ghij"]


def test_a_row_sorted_above_the_header_is_refused(folder):
    (folder / "cases.csv").write_text("Exported,2021\na,a.png\ncase,image\nd,d.png")
    with pytest.raises(InputError, match="line 2: this row lies above the header"):
        read_dataset(folder)


def test_markups_beside_a_point_list_are_named(tmp_path):
    points = [{"label": "tip", "position": [20, 15, 0]}]
    files = {
        "a": [("Curve", points), ("Fiducial", points), ("Line", points), ("Angle", [])],
        "b": [("Fiducial", []), ("ClosedCurve", points)],
    }
    for name, parts in files.items():
        content = {"markups": [{"type": kind, "controlPoints": controls} for kind, controls in parts]}
        picture(tmp_path / f"{name}.png").with_suffix(".mrk.json").write_text(json.dumps(content))
    unread = ["markup 1 (Curve) in a.mrk.json", "markup 3 (Line) in a.mrk.json", "markup 2 (ClosedCurve) in b.mrk.json"]
    dataset = read_dataset(tmp_path)
    assert dataset.left_out == {"b": LeftOut.NO_ANNOTATION} | dict.fromkeys(unread, LeftOut.NOT_A_LANDMARK)
    assert [finding.case for finding in check_dataset(dataset) if finding.kind == "unread"] == unread


def test_markups_without_an_image_are_named_beside_a_table(tmp_path):
    picture(tmp_path / "a.png")
    markups(tmp_path / "lost.mrk.json", {"tip": (1, 2)})
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\na,tip,20,15")
    assert read_dataset(tmp_path).left_out == {"lost.mrk.json": LeftOut.NO_IMAGE}
