"""The benchmark command, on a few phantoms."""

import json
import runpy
import sys
from functools import partial
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset

SCRIPT = Path(__file__).parents[1] / "benchmarks" / "run.py"


def test_it_prints_the_figures_of_the_model_that_it_keeps(tmp_path, monkeypatch, capsys):
    folder = write_phantom_dataset(tmp_path / "teeth", 9, landmarks=3)
    rows = [f"phantom{n:03},phantom{n:03}.nrrd,{'train' if n <= 7 else 'test'}\n" for n in range(1, 10)]
    (folder / "cases.csv").write_text("case,image,split\n" + "".join(rows))
    monkeypatch.setattr(lcrf, "train", partial(lcrf.train, settings={"effort": 0.1}))
    monkeypatch.setattr(sys, "argv", ["run.py", str(tmp_path), "--only", "teeth", "-o", str(tmp_path / "out")])
    runpy.run_path(str(SCRIPT), run_name="__main__")

    expected = lcrf.evaluate(
        lcrf.load_model(tmp_path / "out/teeth/model-0.lcrf"), lcrf.read_dataset(folder, "test"), 10
    )
    header, _, row = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[:3])
    assert dict(zip(header, row, strict=True))["Mean error"] == f"{expected.overall.mean_error:.2f}"
    saved = json.loads((tmp_path / "out/results.json").read_text())["teeth"]
    assert (saved["cases"], saved["success"]) == (2, pytest.approx(expected.overall.success))
    assert len((tmp_path / "out/teeth/landmarks.csv").read_text().splitlines()) == 1 + 2 * 3
