"""The demo at its full size runs with the manual's examples."""

import shutil
from functools import partial
from pathlib import Path

from LandmarkCRFLib.training import pipeline


def test_it_may_run_again_but_never_over_a_corrected_annotation(run, refused, monkeypatch):
    monkeypatch.setattr(pipeline, "train", partial(pipeline.train, settings={"effort": 0.1}))
    assert [run("demo").status for _ in range(2)] == [0, 0]
    shutil.copy("new/phantom001.mrk.json", "landmarkcrf-demo/training")
    assert "phantom001.mrk.json" in refused("demo")


def test_it_keeps_a_users_model_and_data_set(refused):
    shutil.copy("model.lcrf", "spine.lcrf")
    assert "spine.lcrf" in refused("demo -o .")
    Path("spine.lcrf").unlink()
    Path("cases").rename("training")
    assert "training" in refused("demo -o .")
