"""The benchmark command, on a few phantoms."""

import json
import sys

import pytest

import LandmarkCRFLib as lcrf
from benchmarks import run
from LandmarkCRFLib.data.phantoms import write_phantom_dataset

ONLY_UNET_WORKS = """import sys
assert sys.argv[1] == "unet"
print('{"success": 12.5, "predict_s": 0.026}')
"""


@pytest.fixture
def folder(tmp_path):
    folder = write_phantom_dataset(tmp_path / "teeth", 9, landmarks=3)
    rows = [f"phantom{n:03},phantom{n:03}.nrrd,{'train' if n <= 7 else 'test'}\n" for n in range(1, 10)]
    (folder / "cases.csv").write_text("case,image,split\n" + "".join(rows))
    return folder


def benchmark(monkeypatch, data, *options):
    monkeypatch.setattr(sys, "argv", list(map(str, ["run.py", data, "--only", "teeth", "-o", data / "out", *options])))
    run.main()


def table(text):
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in text.splitlines() if "|" in line)
    return {row[2]: dict(zip(header, row, strict=True)) for row in rows}


def test_it_prints_the_figures_of_the_model_that_it_keeps(folder, tmp_path, monkeypatch, capsys):
    (tmp_path / "quick.toml").write_text("effort = 0.1")
    benchmark(monkeypatch, tmp_path, "--localizers", "trees", "--config", tmp_path / "quick.toml")

    model = lcrf.load_model(tmp_path / "out/teeth-trees/model-0.lcrf")
    expected = lcrf.evaluate(model, lcrf.read_dataset(folder, "test"), 10).overall
    assert model.plan.effort == 0.1
    assert table(capsys.readouterr().out)["Default"]["Error"] == f"{expected.mean_error:.2f} mm"
    saved = json.loads((tmp_path / "out/results.json").read_text())["teeth"]["trees"]
    assert (saved["cases"], saved["success"]) == (2, pytest.approx(expected.success))
    assert len((tmp_path / "out/teeth-trees/landmarks.csv").read_text().splitlines()) == 1 + 2 * 3


def test_a_failing_peer_costs_only_its_own_row_and_resuming_measures_only_that(folder, tmp_path, monkeypatch):
    (tmp_path / "score.py").touch()
    (tmp_path / "peers.py").write_text(ONLY_UNET_WORKS)
    with pytest.raises(SystemExit, match="failed"):
        benchmark(monkeypatch, tmp_path, "--tools", tmp_path, "--localizers")
    rows = table((tmp_path / "out/table.md").read_text())
    assert {name: row["Predict, ms"] for name, row in rows.items()} == {"Peer: dlib (failed)": "", "Peer: U-Net": "26"}

    (tmp_path / "peers.py").write_text("""print('{"success": 50}')""")
    benchmark(monkeypatch, tmp_path, "--tools", tmp_path, "--localizers", "--resume")
    rows = table((tmp_path / "out/table.md").read_text())
    assert {name: row["Success, %"] for name, row in rows.items()} == {"Peer: dlib": "50.0", "Peer: U-Net": "12.5"}
