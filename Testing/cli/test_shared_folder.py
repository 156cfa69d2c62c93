"""Several runs into one output folder, one after another and at once."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.outputs import OutputFolder

NAMES = ["t2", "pat2_t2", "pat3_t2"]
TABLES = {"predict": "landmarks.csv", "segment": "segments.csv"}
ARGUMENTS = {"predict": "predict model.lcrf", "segment": "segment discs.lcrf --model model.lcrf"}


@pytest.fixture(autouse=True)
def patients(run):
    for number in (1, 2, 3):
        Path(f"pat{number}").mkdir()
        shutil.copy(f"new/phantom00{number}.nrrd", f"pat{number}/t2.nrrd")


@pytest.fixture(params=ARGUMENTS)
def command(request):
    if request.param == "segment":
        request.getfixturevalue("segmenter")
    return request.param


def rows(path="out/landmarks.csv"):
    cases = {}
    for row in csv.DictReader(Path(path).read_text().splitlines()):
        cases.setdefault(row.pop("case"), []).append(row)
    return cases


def inputs(folder="out"):
    return {item.case: item.images[0].relative_to(Path.cwd()).as_posix() for item in lcrf.read_review(folder)}


def visible(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def predict(*patients, output="out", **options):
    """One run for each patient. Returns the names that they get."""
    batches = [lcrf.predict_batch("model.lcrf", f"{each}/t2.nrrd", output, **options) for each in patients]
    return [name for batch in batches for name in batch.finished]


def as_first_release(folder="out"):
    for journal in Path(folder).glob(".landmarkcrf-*ted"):
        entries = [json.loads(line) | {"stamp": "old"} for line in journal.read_text().split("\n") if line]
        kept = [{key: entry[key] for key in ("case", "stamp", "files", "record")} for entry in entries]
        journal.write_text("".join(f"\n{json.dumps(entry)}\n" for entry in kept))


def test_patients_with_one_file_name_keep_their_results_and_names(run, command):
    answers = [run(f"{ARGUMENTS[command]} pat{number}/t2.nrrd -o out") for number in (1, 2, 3)]
    run(f"{ARGUMENTS[command]} new -o together")
    table = TABLES[command]
    assert rows(f"out/{table}") == dict(zip(NAMES, rows(f"together/{table}").values(), strict=True))
    assert inputs() == {name: f"pat{number}/t2.nrrd" for number, name in enumerate(NAMES, 1)}
    for item in lcrf.read_review("out"):
        alone = item.result.name.replace(item.case, f"phantom00{NAMES.index(item.case) + 1}")
        assert item.result.read_bytes() == Path("together", alone).read_bytes()
    assert answers[0].err == "" and "named pat2_t2" in answers[1].err

    before = visible()
    for again in ("pat3/t2.nrrd", "pat2", "pat1/../pat1/t2.nrrd", "pat1 pat2 pat3"):
        assert "done before" in run(f"{ARGUMENTS[command]} {again} -o out").out
        assert visible().keys() == before.keys() and visible()[table] == before[table]
    assert visible() == before


def test_names_from_one_run_hold_in_single_ones_and_the_tps_file_follows(run):
    run("predict model.lcrf pat1 pat2 -o out --tps")
    assert predict("pat2", "pat3") == ["pat2_t2", "t2"]
    ids = [line for line in Path("out/landmarks.tps").read_text().split() if line.startswith("ID=")]
    assert ids == ["ID=pat1_t2", "ID=pat2_t2", "ID=t2"]


def test_namesakes_in_letter_case_extension_or_a_table_are_told_apart(run):
    shutil.copy("pat2/t2.nrrd", "pat2/T2.NRRD")
    Path("pat3/cases.csv").write_text("case,image,split\nt2,t2.nrrd,train\nsecond rater,t2.nrrd,test\n")
    for given in ("pat1", "pat2/T2.NRRD", "pat3 --split train", "pat3 --split test"):
        run(f"predict model.lcrf {given} -o out --heatmaps")
    assert list(rows()) == ["t2", "pat2_T2", "pat3_t2", "second rater"]
    assert {path.name for path in Path("out/heatmaps").iterdir()} == set(rows())


def test_a_changed_or_moved_image_is_the_same_input():
    predict("pat1", "pat2")
    before = rows()
    Path("pat3/t2.nrrd").replace("pat2/t2.nrrd")
    assert predict("pat2") == ["pat2_t2"] and rows()["pat2_t2"] != before["pat2_t2"] and rows()["t2"] == before["t2"]
    Path("pat2").rename("archive")
    assert predict("archive") == ["pat2_t2"]
    assert inputs() == {"t2": "pat1/t2.nrrd", "pat2_t2": "archive/t2.nrrd"}


def test_neither_a_deleted_image_nor_equal_pixels_make_another_the_same_input():
    predict("pat1")
    shutil.copytree("pat1", "twin")
    assert predict("twin") == ["twin_t2"]
    shutil.rmtree("pat1")
    assert predict("pat2") == ["pat2_t2"] and list(rows()) == ["t2", "twin_t2", "pat2_t2"]


def test_a_copy_of_the_images_with_their_results_keeps_its_names():
    predict("pat1", "pat2")
    for folder in ("pat1", "pat2", "out"):
        shutil.copytree(folder, f"copy/{folder}")
    assert predict("copy/pat2", "copy/pat1", output="copy/out") == ["pat2_t2", "t2"]


def test_a_failure_takes_no_other_inputs_result_and_stays_listed_until_it_is_mended(run):
    predict("pat1")
    good = Path("pat2/t2.nrrd").read_bytes()
    Path("pat2/t2.nrrd").write_text("no image")
    run("predict model.lcrf pat2 new/phantom001.nrrd -o out")
    predict("pat3")
    assert list(rows()) == ["t2", "phantom001", "pat3_t2"]
    assert [item.case for item in lcrf.read_review("out") if item.problem] == ["pat2_t2"]
    Path("pat2/t2.nrrd").write_bytes(good)
    assert predict("pat2") == ["pat2_t2"] and not any(item.problem for item in lcrf.read_review("out"))


def test_a_deleted_result_leaves_the_tables():
    predict("pat1", "pat2")
    Path("out/t2.mrk.json").unlink()
    predict("pat3")
    assert set(rows()) == set(inputs()) == {"pat2_t2", "pat3_t2"}


@pytest.mark.parametrize("other", ["other.lcrf", "model.lcrf --conservative 1"])
def test_results_of_other_settings_get_their_own_tables_until_they_are_redone(run, other):
    model = lcrf.load_model("model.lcrf")
    model.decoder.field.missing[0] += 0.1
    model.save("other.lcrf")
    predict("pat1", "pat2", tps=True)
    before = rows()

    answer = run(f"predict {other} pat2 pat3 -o out")
    (table,), (tps,) = Path("out").glob("landmarks-*.csv"), Path("out").glob("landmarks-*.tps")
    assert rows(table) == {"t2": before["t2"]} and list(rows()) == NAMES[1:] and set(inputs()) == set(NAMES)
    assert f"the rows of t2 are in {table.name}" in answer.err and tps.read_text().count("LM=") == 1

    assert run(f"predict {other} pat1 -o out").err == ""
    assert list(rows()) == NAMES and not table.exists() and not tps.exists()
    assert Path("out/landmarks.tps").read_text().count("LM=") == 3


def test_predict_and_segment_share_the_names_and_the_review(run, segmenter):
    predict("pat1", "pat2")
    for patient in ("pat3", "pat2"):
        run(f"{ARGUMENTS['segment']} {patient} -o out")
    assert list(rows("out/segments.csv")) == ["pat3_t2", "pat2_t2"] and list(rows()) == NAMES
    results = {item.result.name for item in lcrf.read_review("out")}
    assert results == {"t2.mrk.json", "pat2_t2.seg.nrrd", "pat3_t2.seg.nrrd"}


def test_segmenting_with_a_model_writes_what_predict_writes(run, segmenter):
    Path("new/phantom002.nrrd").write_text("no image")
    assert run("predict model.lcrf new -o alone").status == run(f"{ARGUMENTS['segment']} new -o out").status == 1
    alone = visible("alone")
    assert {name: visible()[name] for name in alone} == alone | {"review.csv": visible()["review.csv"]}
    assert [(item.case, item.confidence) for item in lcrf.read_review("out")] == [
        (item.case, item.confidence) for item in lcrf.read_review("alone")
    ]
    assert "(2 done before)" in run("predict model.lcrf new -o out").out

    Path("out/phantom001.mrk.json").unlink()
    assert "(1 done before)" in run(f"{ARGUMENTS['segment']} new -o out").out
    assert visible()["phantom001.mrk.json"] == alone["phantom001.mrk.json"]


def test_segmenting_keeps_the_heatmaps_and_the_tps_file_of_predict_current(run, segmenter):
    predict("pat1", heatmaps=True, tps=True)
    assert run(f"{ARGUMENTS['segment']} pat1 new/phantom002.nrrd -o out").status == 0
    assert Path("out/landmarks.tps").read_text().count("LM=") == 2
    assert lcrf.predict_batch("model.lcrf", "pat1", "out", heatmaps=True).resumed == 1


def test_segmenting_keeps_pinned_landmarks(run, segmenter):
    Path("pins.csv").write_text("case,landmark,x,y,status\nt2,L5-S1,,,absent")
    predict("pat1", pin="pins.csv")
    before = Path("out/t2.mrk.json").read_text(), Path("out/landmarks.csv").read_text()
    answer = run(f"{ARGUMENTS['segment']} pat1 -o out")
    assert answer.status == 0 and "t2: keeps its pinned landmarks" in answer.err and Path("out/t2.seg.nrrd").exists()
    assert (Path("out/t2.mrk.json").read_text(), Path("out/landmarks.csv").read_text()) == before


def test_segmenting_keeps_the_markups_of_a_namesake_from_the_first_release(run, segmenter):
    """There `predict` and `segment` could give one name to two inputs."""
    predict("pat1")
    before = visible()["t2.mrk.json"]
    run(f"{ARGUMENTS['segment']} pat2 -o other")
    for name in ("t2.seg.nrrd", ".landmarkcrf-segmented"):
        shutil.copy(f"other/{name}", "out")
    with Path("out/.landmarkcrf-outputs").open("a") as record:
        record.write(Path("other/.landmarkcrf-outputs").read_text())
    as_first_release()
    assert run(f"{ARGUMENTS['segment']} pat2 -o out").status == 0
    assert visible()["t2.mrk.json"] == before and list(rows()) == NAMES[:2]


def test_segmenting_with_a_model_spares_the_table_of_a_cross_validation(refused, segmenter):
    OutputFolder("out").write("folds.csv", "case,patient,fold\n")
    assert "holds a cross-validation" in refused(f"{ARGUMENTS['segment']} pat1 -o out")


def test_segmenting_at_annotations_keeps_every_patient(run, segmenter):
    for number in (1, 2):
        shutil.copy(f"new/phantom00{number}.mrk.json", f"pat{number}/t2.mrk.json")
        assert run(f"segment discs.lcrf pat{number} -o out").status == 0
    assert list(rows("out/segments.csv")) == NAMES[:2] and not Path("out/review.csv").exists()
    as_first_release()
    assert lcrf.segment_batch("discs.lcrf", "pat1", "out").finished == ["t2"]


def test_a_pin_table_names_a_case_as_the_output_folder_or_as_the_input_does():
    predict("pat1", "pat2")
    for lines in ("t2,L4-L5,,,absent\npat2_t2,L5-S1,,,absent\n", "t2,L5-S1,,,absent\n"):
        Path("pins.csv").write_text(f"case,landmark,x,y,status\n{lines}")
        assert predict("pat2", pin="pins.csv") == ["pat2_t2"]
        assert [row["status"] for row in rows()["pat2_t2"][:2]] == ["absent", "placed"]


def test_a_folder_of_the_first_release_knows_its_inputs_from_the_review(run, command):
    run(f"{ARGUMENTS[command]} pat1 -o out")
    table, before = f"out/{TABLES[command]}", rows(f"out/{TABLES[command]}")
    as_first_release()
    assert "includes t2, whose model was not recorded" in run(f"{ARGUMENTS[command]} pat2 -o out").err
    assert list(rows(table)) == NAMES[:2] and rows(table)["t2"] == before["t2"]
    shutil.copy("pat3/t2.nrrd", "pat1")
    assert run(f"{ARGUMENTS[command]} pat1 -o out").err == ""
    assert list(rows(table)) == NAMES[:2] and rows(table)["t2"] != before["t2"]


def test_a_first_release_result_of_an_unknown_input_is_replaced_only_by_its_like():
    predict("pat1")
    before = rows()
    as_first_release()
    Path("out/review.csv").unlink()
    assert predict("pat2") == ["t2_2"] and rows("out/landmarks-other-unknown.csv") == before
    assert predict("pat1") == ["t2"] and list(rows()) == ["t2", "t2_2"]


def test_the_names_outlive_a_deleted_journal(run):
    predict("pat1", "pat2")
    Path("out/.landmarkcrf-predicted").unlink()
    assert "lacks t2" in run("predict model.lcrf pat2 -o out").err
    assert predict("pat3", "pat1") == ["pat3_t2", "t2"] and set(rows()) == set(NAMES)


def test_a_run_goes_on_after_another_has_compacted_the_journal(run):
    def other_runs(stage, done):
        if done < 0.5:
            for conservative in (0.1, 0.2, 0.3, 0.4, 0.5, 0):
                predict("pat1", conservative=conservative)

    lcrf.predict_batch("model.lcrf", "new", "out", progress=other_runs)
    run("predict model.lcrf new -o alone")
    alone = rows("alone/landmarks.csv")
    assert rows() == alone | {"t2": alone["phantom001"]}
    assert Path("out/.landmarkcrf-predicted").read_text().count('"case": "t2", "stamp"') < 6


# Each process stops after its first case until all have got that far, so the runs do overlap.
TOGETHER = """
import sys, LandmarkCRFLib as lcrf
command, *inputs = sys.argv[1:]
def progress(stage, done, waited=[]):
    if not waited:
        print(flush=True)
        waited.append(sys.stdin.readline())
if command == "predict":
    batch = lcrf.predict_batch("model.lcrf", inputs, "out", progress=progress)
else:
    batch = lcrf.segment_batch("discs.lcrf", inputs, "out", model_file="model.lcrf", progress=progress)
sys.exit(len(batch.failures))
"""


def start(code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(lcrf.__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code, *arguments], env=environment, **pipes)


def test_runs_at_once_lose_nothing(run, command):
    for number in range(1, 11):
        Path("twins").mkdir(exist_ok=True)
        shutil.copy(f"cases/phantom{11 - number:03}.nrrd", f"twins/phantom{number:03}.nrrd")
    with start(TOGETHER, command, "cases", "pat1") as first, start(TOGETHER, command, "twins", "pat1") as second:
        assert first.stdout.readline() and second.stdout.readline()
        first.stdin.close(), second.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)

    def by_image(folder):
        table = rows(f"{folder}/{TABLES[command]}")
        assert table.keys() == inputs(folder).keys() and len(table) == 21
        return {image: table[case] for case, image in inputs(folder).items()}

    run(f"{ARGUMENTS[command]} cases twins pat1 -o alone")
    found, expected = by_image("out"), by_image("alone")
    assert found.keys() == expected.keys()
    assert all([row["status"] for row in found[image]] == [row["status"] for row in expected[image]] for image in found)
    assert command == "segment" or found == expected  # a network's sums depend on the number of threads
    assert "21 cases (21 done before)" in run(f"{ARGUMENTS[command]} cases twins pat1 -o out").out


def test_the_lock_of_a_killed_run_is_free():
    code = "from LandmarkCRFLib.data.outputs import *\nwith OutputFolder('out').locked(): print(flush=True); input()"
    with start(code) as holder:
        assert holder.stdout.readline()
        holder.kill()
    assert predict("pat1") == ["t2"]


def test_a_file_that_another_run_wrote_in_the_meantime_is_no_edit():
    first, second = OutputFolder("out"), OutputFolder("out")
    for folder, text in ((first, "a"), (second, "b"), (first, "c")):
        folder.write("landmarks.csv", text)
    assert Path("out/landmarks.csv").read_text() == "c"
