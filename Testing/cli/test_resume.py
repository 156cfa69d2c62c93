"""Batches: resuming, the review table, and what stays in memory."""

import csv
import gc
import json
import os
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.batches import predict as batch_predict
from LandmarkCRFLib.batches import store
from LandmarkCRFLib.data.outputs import Prediction
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.data.scan import Scan
from LandmarkCRFLib.executor_base import Executor, UnnamedItemError


@pytest.fixture
def computed(run, monkeypatch):
    """Runs `predict`, and names the cases whose image it read."""
    read, names = batch_predict.read_for, []
    monkeypatch.setattr(batch_predict, "read_for", lambda model, case: names.append(case.name) or read(model, case))

    def computed(command="model.lcrf new"):
        names.clear()
        run(f"predict {command} -o out")
        return sorted(name.removeprefix("phantom00") for name in names)

    return computed


def visible(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_an_interrupted_batch_goes_on_and_ends_as_an_unbroken_one(run, computed):
    def interrupt(stage, done):
        if done >= 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lcrf.predict_batch("model.lcrf", "cases", "out", progress=interrupt)
    journal = Path("out/.landmarkcrf-predicted")
    journal.write_bytes(journal.read_bytes()[:-40])  # as a power cut leaves the fourth case
    assert computed("model.lcrf cases") == [*"456789", "phantom010"]
    run("predict model.lcrf cases -o whole")
    assert visible("out") == visible("whole")
    assert computed("model.lcrf cases") == [] and visible("out") == visible("whole")


def test_a_changed_image_is_redone_even_with_its_old_size_and_date(computed):
    path = Path("new/phantom002.nrrd")
    image = sitk.ReadImage(path)
    sitk.WriteImage(sitk.CyclicShift(image, (0, 0)), path)
    assert computed() == ["1", "2", "3"]
    before, old = Path("out/phantom002.mrk.json").read_text(), path.stat()
    sitk.WriteImage(sitk.CyclicShift(image, (3, 0)), path)
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert path.stat().st_size == old.st_size
    assert computed() == ["2"] and Path("out/phantom002.mrk.json").read_text() != before


@pytest.mark.parametrize("header", ["scan.mhd", "scan.nhdr"])
def test_pixels_beside_their_header_count(computed, header):
    sitk.WriteImage(sitk.ReadImage("new/phantom001.nrrd"), header)
    assert [computed(f"model.lcrf {header}") for _ in range(2)] == [["scan"], []]
    Path("scan.raw").write_bytes(Path("scan.raw").read_bytes()[::-1])
    assert computed(f"model.lcrf {header}") == ["scan"]


def test_another_model_option_pin_or_release_redoes_what_it_touches(computed, monkeypatch):
    everything, model = ["1", "2", "3"], lcrf.load_model("model.lcrf")
    computed()
    shutil.copy("model.lcrf", "renamed.lcrf")
    assert computed("renamed.lcrf new") == []
    model.decoder.field.missing[0] += 0.1
    model.save("model.lcrf")
    assert computed() == everything
    Path("pins.csv").write_text("case,landmark,x,y,status\nphantom002,L5-S1,,,absent\n")
    assert [computed(f"model.lcrf new {pin}") for pin in ("--pin pins.csv", "--pin pins.csv", "")] == [["2"], [], ["2"]]
    assert [computed(f"model.lcrf new {more}") for more in ("--heatmaps", "")] == [everything, []]
    assert computed("model.lcrf new --conservative 0.5") == everything
    monkeypatch.setattr(store, "release_digest", lambda: "newer")
    assert [computed("model.lcrf new --conservative 0.5") for _ in range(2)] == [everything, []]
    assert len(Path("out/.landmarkcrf-predicted").read_text().splitlines()) < 2 * 3 * 3


def test_a_deleted_result_and_a_failed_case_are_done_again(run, computed):
    good = Path("new/phantom003.nrrd").read_bytes()
    Path("new/phantom003.nrrd").write_text("no image")
    computed()
    Path("out/phantom001.mrk.json").unlink()
    Path("new/phantom003.nrrd").write_bytes(good)
    assert computed() == ["1", "3"]
    assert run("predict model.lcrf new -o out").out == f"Wrote 3 cases (3 done before) to {Path('out/landmarks.csv')}\n"


def test_an_image_that_breaks_later_leaves_the_tables(run):
    run("predict model.lcrf new -o out")
    Path("new/phantom002.nrrd").write_text("no image")
    assert run("predict model.lcrf new -o out").status == 1
    assert "phantom002" not in Path("out/landmarks.csv").read_text()


@pytest.mark.parametrize("error", [MemoryError(), IndexError("odd\nfile")])
def test_an_unforeseen_failure_costs_one_case(run, monkeypatch, error):
    def read(model, case, read=batch_predict.read_for):
        if case.name == "phantom001":
            raise error
        return read(model, case)

    monkeypatch.setattr(batch_predict, "read_for", read)
    answer = run("predict model.lcrf new -o out")
    assert answer.status == 1 and "2 cases" in answer.out and "phantom001.nrrd: " in answer.err


def test_a_failure_that_names_no_file_gets_its_case_even_if_the_name_is_a_word_of_the_message(run):
    class Dying(Executor):
        def try_map(self, work, items, progress, stage, *, overlap=False):
            yield from (UnnamedItemError("every worker has died") for _ in items)

    for name in ("e", "worker"):
        shutil.copy("new/phantom001.nrrd", f"{name}.nrrd")
    batch = lcrf.predict_batch("model.lcrf", ["e.nrrd", "worker.nrrd"], "out", executor=Dying())
    assert batch.failures == ["e: every worker has died", "worker: every worker has died"]
    assert [item.problem for item in batch.review] == batch.failures
    assert lcrf.predict_batch("model.lcrf", "e.nrrd", "out", executor=Dying()).failures == ["every worker has died"]


def test_a_bad_image_or_pin_names_its_case_once(run):
    Path("new/phantom001.nrrd").write_text("no image")
    Path("pins.csv").write_text("case,landmark,x,y\nphantom002,L5-S1,9000,9000\n")
    image, pin = lcrf.predict_batch("model.lcrf", "new", "out", pin="pins.csv").failures
    assert image.startswith(f"{Path('new/phantom001.nrrd')}: cannot be read as an image")
    assert pin == "pins.csv: 'L5-S1' lies outside the image of 'phantom002'"


def test_unusable_landmarks_name_their_own_file_or_else_their_case(run, tiny_segmenter):
    dataset = lcrf.read_dataset(write_phantom_dataset("masked", 4, masks=True, landmarks=4))
    lcrf.train_segmenter(dataset, settings=tiny_segmenter | {"steps": 1}).save("discs.lcrf")
    cause = "has none of the segmenter's landmarks (L5-S1, L4-L5, L3-L4, L2-L3)"
    markups = Path("new/phantom002.mrk.json")
    markups.write_text(markups.read_text().replace('"L', '"other L').replace('"other LPS', '"LPS'))
    assert lcrf.segment_batch("discs.lcrf", "new", "out").failures == [f"{markups}: {cause}"]

    for file in Path("new").glob("*.json"):
        file.unlink()
    rows = "".join(f"phantom00{number},{name},,,absent\n" for number, name in enumerate(["L5-S1", "other", "L5-S1"], 1))
    (table := Path("new/landmarks.csv")).write_text(f"case,landmark,x,y,status\n{rows}")
    assert lcrf.segment_batch("discs.lcrf", "new", "out").failures == [f"phantom002: {table}: {cause}"]


def test_the_review_lists_failures_and_then_the_least_confident(run):
    Path("cases/phantom005.nrrd").write_text("no image")
    sitk.WriteImage(sitk.Flip(sitk.ReadImage("cases/phantom002.nrrd"), (False, True)), "cases/=1+1.nrrd")
    batch = lcrf.predict_batch("model.lcrf", ["cases"], "out")
    lowest = {}
    for row in csv.DictReader(Path("out/landmarks.csv").read_text().splitlines()):
        lowest.setdefault(row["case"].lstrip("'"), []).append(float(row["confidence"]))

    failed, *others = lcrf.read_review("out")
    assert (failed.case, failed.result, [failed.problem]) == ("phantom005", None, batch.failures)
    assert [item.confidence for item in others] == sorted(map(min, lowest.values()))
    assert all(item.confidence == min(lowest[item.case]) for item in others)
    assert all(item.images == (Path.cwd() / f"cases/{item.case}.nrrd",) and item.result.is_file() for item in others)
    assert [item.case for item in batch.review[1:]] == [item.case for item in others]
    assert "\n'=1+1," in Path("out/review.csv").read_text()


def test_neither_scans_nor_answers_pile_up(run):
    for number in range(30):
        shutil.copy("new/phantom001.nrrd", f"new/copy{number}.nrrd")

    def alive():
        gc.collect()
        return sum(type(each) in (Scan, Prediction) for each in gc.get_objects())

    before, late = alive(), []
    lcrf.predict_batch("model.lcrf", "new", "out", progress=lambda _, done: done == 1 and late.append(alive()))
    assert late[0] - before <= 4


def test_tps_output_reads_back_as_the_same_points(run):
    assert run("predict model.lcrf new -o out --tps").status == 0
    for file in Path("new").glob("*.json"):
        file.unlink()
    shutil.copy("out/landmarks.tps", "new")
    dataset, model = lcrf.read_dataset("new"), lcrf.load_model("model.lcrf")
    for case in dataset.cases:
        points = dataset.annotation(case, dataset.geometry(case)).points
        assert points == pytest.approx(model.predict(case.images).points, abs=1e-3, nan_ok=True)


def test_segmenting_resumes_and_redoes_a_case_whose_landmarks_moved(run, tiny_segmenter):
    dataset = lcrf.read_dataset(write_phantom_dataset("masked", 4, masks=True, landmarks=4))
    lcrf.train_segmenter(dataset, settings=tiny_segmenter).save("discs.lcrf")
    assert [lcrf.segment_batch("discs.lcrf", "masked", "out").resumed for _ in range(2)] == [0, 4]
    markups = json.loads(Path("masked/phantom002.mrk.json").read_text())
    markups["markups"][0]["controlPoints"][0]["position"][0] += 4
    Path("masked/phantom002.mrk.json").write_text(json.dumps(markups))
    assert "(3 done before)" in run("segment discs.lcrf masked -o out").out
    run("segment discs.lcrf masked -o whole")
    assert visible("out") == visible("whole")

    batch, model = (
        lcrf.segment_batch("discs.lcrf", "masked", "out", model_file="model.lcrf"),
        lcrf.load_model("model.lcrf"),
    )
    lowest = sorted(min(model.predict(case.images).confidence.values()) for case in dataset.cases)
    assert batch.resumed == 0 and [item.confidence for item in batch.review] == lowest
    assert all(item.result.name.endswith(".seg.nrrd") for item in lcrf.read_review("out"))


def test_a_networks_training_resumes_from_a_file_beside_the_model(run, tiny_segmenter, monkeypatch):
    from LandmarkCRFLib.networks import fitting

    advance, steps = fitting._Run.advance, []

    def interrupted_once(*arguments):
        steps.append(arguments[-1])
        if len(steps) == 3:
            raise KeyboardInterrupt
        return advance(*arguments)

    monkeypatch.setattr(fitting._Run, "advance", interrupted_once)
    Path("net.toml").write_text("effort = 0.02\n[network]\nsteps = 4\nwidths = [4, 4]\n")
    command = "train cases --first 4 --localizer unet --config net.toml -o net.lcrf"
    assert run(command).status == 130 and Path("net.lcrf.checkpoint").exists()
    assert run(command).status == 0 and not Path("net.lcrf.checkpoint").exists()
    assert steps == [0, 1, 2, 2, 3] and lcrf.load_model("net.lcrf").plan.localizer == "unet"
