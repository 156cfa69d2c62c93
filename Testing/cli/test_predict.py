import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from Testing.data.makers import picture

IMAGE = "new/phantom001.nrrd"


def table(folder="out"):
    cases = {}
    for row in csv.DictReader(Path(folder, "landmarks.csv").read_text().splitlines()):
        cases.setdefault(row["case"], {})[row["landmark"]] = (float(row["x"]), float(row["y"])) if row["x"] else None
    return cases


def about(positions):
    return {name: position and pytest.approx(position, abs=1e-5) for name, position in positions.items()}


def test_it_writes_the_librarys_answers_and_may_run_again(run):
    assert [run("predict model.lcrf new -o out").status for _ in range(2)] == [0, 0]
    model = lcrf.load_model("model.lcrf")
    assert table() == {image.stem: about(model.predict(image).positions) for image in Path("new").glob("*.nrrd")}
    assert sorted(path.name for path in Path("out").glob("*.json")) == [f"phantom00{n}.mrk.json" for n in (1, 2, 3)]


def test_a_split_chooses_cases(run, split_table):
    run("predict model.lcrf cases --split test -o out")
    assert list(table()) == ["phantom008", "phantom009", "phantom010"]


def test_bad_inputs_are_reported_and_the_rest_go_on(run):
    Path("new/phantom002.nrrd").write_text("no image")
    answer = run("predict model.lcrf gone.png new -o out")
    errors = [line for line in answer.err.splitlines() if line.startswith("Error")]
    assert answer.status == 1 and "2 failed" in answer.out
    assert len(errors) == 2 and "gone.png" in errors[0] and "phantom002.nrrd" in errors[1]
    assert list(table()) == ["phantom001", "phantom003"]


def test_a_run_in_which_everything_fails_keeps_the_earlier_table(run, refused):
    run("predict model.lcrf new -o out")
    assert "quick.toml" in refused("predict model.lcrf quick.toml -o out")


def test_a_damaged_model_is_named(refused):
    Path("model.lcrf").write_bytes(Path("model.lcrf").read_bytes()[:500])
    assert "model.lcrf" in refused("predict model.lcrf new -o out")


def test_inputs_with_one_stem_keep_separate_results(run):
    run(f"predict model.lcrf {IMAGE} cases/phantom001.nrrd -o out")
    first, second = table().values()
    assert first != second and len(list(Path("out").glob("*.mrk.json"))) == 2


def test_a_case_name_stays_inside_the_output_folder(run):
    Path("new/cases.csv").write_text("case,image\n../x,phantom001.nrrd\n")
    before = set(Path().iterdir())
    assert run("predict model.lcrf new -o out --heatmaps").status == 0
    assert set(Path().iterdir()) - before == {Path("out")}
    assert list(table()) == ["../x"] and len(list(Path("out/heatmaps").glob("*/*.nrrd"))) == 4


def test_a_corrected_result_is_not_overwritten(run, refused):
    run("predict model.lcrf new -o out")
    shutil.copy("new/phantom002.mrk.json", "out")
    assert "phantom002.mrk.json" in refused("predict model.lcrf new -o out")


def test_heatmaps_are_the_librarys(run):
    run(f"predict model.lcrf {IMAGE} -o out --heatmaps")
    written = sitk.ReadImage("out/heatmaps/phantom001/L5-S1.nrrd")
    expected = lcrf.load_model("model.lcrf").predict(IMAGE).heatmap("L5-S1")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(written), sitk.GetArrayFromImage(expected))
    assert written.GetOrigin() == pytest.approx(expected.GetOrigin())


def test_a_markups_file_pins_one_image(run, refused):
    markups = json.loads(Path("new/phantom001.mrk.json").read_text())
    first, second, *_ = markups["markups"][0]["controlPoints"]
    first["position"][0] += 3
    markups["markups"][0]["controlPoints"] = [first, second | {"positionStatus": "missing"}]
    Path("pins.mrk.json").write_text(json.dumps(markups))
    pins = {"L5-S1": tuple(first["position"][:2]), "L4-L5": None}

    assert run(f"predict model.lcrf {IMAGE} -o out --pin pins.mrk.json").status == 0
    assert table()["phantom001"] == about(lcrf.load_model("model.lcrf").predict(IMAGE).resolve(pins).positions | pins)
    assert "pins one image, but 3 are given" in refused("predict model.lcrf new -o out --pin pins.mrk.json")


def test_a_table_pins_only_the_cases_that_it_names(run, refused):
    Path("pins.csv").write_text("case,landmark,x,y,status\nphantom002,L5-S1,,,absent\n")
    run("predict model.lcrf new -o free")
    run("predict model.lcrf new -o out --pin pins.csv")
    free, pinned = table("free"), table()
    assert free.pop("phantom002")["L5-S1"] is not None and pinned.pop("phantom002")["L5-S1"] is None
    assert pinned == free

    Path("pins.csv").write_text("case,landmark,x,y\nphantom9,L5-S1,1,1\n")
    assert "'phantom9' is not among the inputs" in refused("predict model.lcrf new -o out --pin pins.csv")


def test_fully_conservative_places_only_pins(run, refused):
    free = lcrf.load_model("model.lcrf").predict(IMAGE).positions
    Path("pins.csv").write_text("case,landmark,x,y\nphantom001,L5-S1,{},{}\n".format(*free["L5-S1"]))
    run(f"predict model.lcrf {IMAGE} -o out --conservative 1 --pin pins.csv")
    assert table()["phantom001"] == about(dict.fromkeys(free) | {"L5-S1": free["L5-S1"]})
    assert "not between 0 and 1" in refused("predict model.lcrf new -o out --conservative nan", status=2)


def test_cases_of_which_none_fits_get_one_line(run, refused):
    write_phantom_dataset("volumes", 2, 3, landmarks=2)
    Path("volumes/damaged.nrrd").write_text("no image")
    assert refused("predict model.lcrf volumes -o out").endswith("the model is 2D; no other case fits either")
    for name in "ab":
        picture(Path("pictures", f"{name}.png"))
    assert "give its spacing_mm; no other" in refused("predict model.lcrf pictures -o out")
    assert "3 failed" in run(f"predict model.lcrf volumes {IMAGE} -o out").out


def test_a_conservative_prediction_solves_once_and_equals_a_resolve(run, monkeypatch):
    model, solves = lcrf.load_model("model.lcrf"), []
    expected, decode = model.predict(IMAGE).resolve({}, conservative=0.9), type(model.decoder).decode
    monkeypatch.setattr(type(model.decoder), "decode", lambda *given: solves.append(1) or decode(*given))
    result = model.predict(IMAGE, conservative=0.9)
    assert (result.positions, result.confidence) == (expected.positions, expected.confidence)
    assert (result.conservative, len(solves)) == (0.9, 1)
