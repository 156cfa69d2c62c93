"""The package installs and runs away from the checkout. Slow and needs a package index, so it runs only on request:

    LANDMARKCRF_TEST_INSTALLATION=1 pytest Testing/test_installation.py

Both routes take the last commit, not the working tree.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.skipif(
    not os.environ.get("LANDMARKCRF_TEST_INSTALLATION"), reason="slow; set LANDMARKCRF_TEST_INSTALLATION=1"
)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_fresh_installation_runs_the_demo(tmp_path, route):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    run(sys.executable, "-m", "venv", "venv")
    programs = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run("git", "clone", "--quiet", ROOT, "source")
        run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
        (source,) = (tmp_path / "dist").glob("*.whl")
    run(programs / "pip", "install", "--no-compile", source)

    assert str(tmp_path / "venv") in run(programs / "python", "-c", "import LandmarkCRFLib as lib; print(lib.__file__)")
    command = programs / "landmarkcrf"
    run(command, "demo", "-o", "demo")
    run(command, "evaluate", "demo/spine.lcrf", "demo/test", "--radius", "5", "-o", "scores")
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["overall"]["success"] >= 90
    assert "phantom001" in (tmp_path / "scores/report.html").read_text(encoding="utf-8")
    without_dask = run(command, "predict", "demo/spine.lcrf", "demo/test", "-o", "out", "--cluster", "a.json", status=1)
    assert "pip install distributed" in without_dask
