"""The commands with a ready model's name. Small files stand in for the packaged ones."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import LandmarkCRFLib as lcrf


@pytest.fixture(autouse=True)
def ready(run, segmenter, tmp_path, monkeypatch):
    example = Path(shutil.copy("new/phantom001.nrrd", tmp_path / "packaged.nrrd"))
    files = {"model": tmp_path / "model.lcrf", "segmenter": tmp_path / "discs.lcrf", "example": example}
    monkeypatch.setitem(lcrf.READY_MODELS, "lumbar-mr", replace(lcrf.READY_MODELS["lumbar-mr"], **files))


def visible(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def test_models_lists_the_names_and_a_mistyped_one_gets_them_too(run, refused):
    assert run("models").out.split()[:2] == ["lumbar-mr", "Lumbar"]
    for command in ("predict lumbar new -o out", "segment lumbar new -o out", "evaluate lumbar new", "inspect lumbar"):
        assert refused(command).endswith("the ready ones are: lumbar-mr")


def test_segment_localizes_with_the_ready_model_also_into_a_folder_of_its_name(run):
    assert run("segment lumbar-mr new -o lumbar-mr").status == 0
    assert run("segment discs.lcrf new --model lumbar-mr -o files").status == 0
    assert visible("lumbar-mr") == visible("files") and "phantom003.mrk.json" in visible("files")
    for command in ("segment", "predict"):
        assert "(3 done before)" in run(f"{command} lumbar-mr new -o lumbar-mr").out


def test_the_ready_segmenter_takes_annotations_on_request(run, refused):
    assert run("segment lumbar-mr new --annotated -o name").status == run("segment discs.lcrf new -o file").status == 0
    assert visible("name") == visible("file") and "landmarks.csv" not in visible("name")
    assert refused("segment lumbar-mr new --annotated --model model.lcrf -o out", status=2)
    with pytest.raises(lcrf.InputError, match="not from both"):
        lcrf.segment_batch("lumbar-mr", "new", "out", model_file="model.lcrf", annotated=True)


def test_evaluate_inspect_and_card_take_the_name(run):
    assert run("evaluate lumbar-mr new").out == run("evaluate model.lcrf new").out != ""
    assert "4 landmarks" in run("inspect lumbar-mr").out and "4 structures" in run("inspect lumbar-mr --segmenter").out
    Path("card.toml").write_text('title = "Mine"')
    assert run("card lumbar-mr card.toml -o mine.lcrf").status == 0
    assert (lcrf.load_model("mine.lcrf").card.title, lcrf.load_model("lumbar-mr").card.title) == ("Mine", "")


def test_the_example_draws_centres_without_torch_and_masks_with_it(run, monkeypatch):
    def coloured_pixels():
        return (np.ptp(np.asarray(Image.open("landmarkcrf-example/overlay.png").convert("RGB")), axis=2) > 20).sum()

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        answer = run("example")
    assert (answer.status, answer.err) == (0, "") and "pip install 'torch" in answer.out
    assert "L5-S1" in answer.out and "SPIDER" in answer.out
    centres = coloured_pixels()

    answer = run("example")
    assert (answer.status, answer.err) == (0, "") and "torch" not in answer.out
    assert coloured_pixels() > 2 * centres > 0
    assert {"packaged.seg.nrrd", "packaged.mrk.json"} <= set(visible("landmarkcrf-example/results"))
