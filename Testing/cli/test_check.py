import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image


def has_red_title(sheet):
    return bool(np.all(np.asarray(Image.open(sheet).convert("RGB")) == (0xFF, 0x70, 0x60), axis=2).any())


def test_clean_data_passes_and_the_sheet_may_be_drawn_again(run):
    for _ in range(2):
        answer = run("check cases")
        assert answer.status == 0 and "0 errors, 0 warnings" in answer.out
    assert not has_red_title("cases-check.png")


def test_findings_are_listed_by_case_and_marked_on_the_sheet(run):
    file = Path("cases/phantom003.mrk.json")
    markups = json.loads(file.read_text())
    markups["markups"][0]["controlPoints"][0]["position"][0] += 500
    file.write_text(json.dumps(markups))
    image = Path("cases/phantom005.nrrd")
    image.write_bytes(image.read_bytes()[:2000])
    shutil.copy("new/phantom001.nrrd", "cases/bare.nrrd")

    answer = run("check cases -o sheets/mine.png")
    starts = [line.split(": ")[:2] for line in answer.out.splitlines()[1:4]]
    assert answer.status == 1
    assert starts == [["Error", "phantom003"], ["Error", "phantom005"], ["Warning", "bare"]]
    assert has_red_title("sheets/mine.png")


def test_from_inside_the_data_set_the_sheet_goes_beside_it(run, monkeypatch, tmp_path):
    monkeypatch.chdir("new")
    before = set(Path().iterdir())
    assert run("check .").status == 0
    assert set(Path().iterdir()) == before and (tmp_path / "new-check.png").exists()


def test_the_sheet_replaces_no_other_picture(refused):
    Image.new("L", (5, 5)).save("x-ray.png")
    assert "x-ray.png: exists and is not a contact sheet" in refused("check new -o x-ray.png")
    assert "exists and is not a contact sheet" in refused("check new -o no/../x-ray.png")
