"""The scenes and training sets that the Slicer extension of every release stored open whole."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from Testing.compatibility.answers import TOLERANCES, VERSIONS, differences, float32, stored, training_set_answers

pytestmark = pytest.mark.parametrize("version", VERSIONS, ids=lambda version: version.name)

HERE = Path(__file__).resolve().parent
# The worker process segments in the processor's own precision, which changes a few voxels of a mask's border.
SCENE_TOLERANCES = TOLERANCES | {"voxels": 0.03, "measures": 0.03}


@pytest.mark.needs_qt
def test_a_scene_shows_what_it_did_and_can_be_corrected_further(version, tmp_path):
    pytest.importorskip("slicer_core")
    command = [sys.executable, HERE / "slicer_session.py", "replay", version, answers := tmp_path / "answers.json"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(HERE.parents[1])}, check=True)
    found, expected = json.loads(answers.read_text(encoding="utf-8")), stored(version, "scene")

    assert differences(found["opened_segments"], expected["opened_segments"]) == []
    assert differences(found, expected, SCENE_TOLERANCES) == []


def test_a_training_set_holds_its_points_and_masks(version):
    for case in stored(version, "training-sets")["cases"]:
        with float32():
            found = training_set_answers(version, case["question"])
        assert differences(found, case["answers"]) == [], case["question"]["folder"]


def test_a_training_set_still_trains(version):
    dataset = lcrf.read_dataset(version / "training-sets" / "channels")
    model = lcrf.train(dataset, settings={"effort": 0.02})
    assert (list(model.channels), model.expected.cases) == (["channel1", "channel2"], 3)
