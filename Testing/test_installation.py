"""The package installs and runs away from the checkout. It needs a package index, so it runs only in CI or with

    LANDMARKCRF_TEST_INSTALLATION=1 pytest Testing/test_installation.py

The package is built from the last commit, not the working tree.
"""

import json
import os
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.skipif(
    not os.environ.get("LANDMARKCRF_TEST_INSTALLATION"), reason="slow; set LANDMARKCRF_TEST_INSTALLATION=1"
)


def run(folder, *command, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(folder, "git", "clone", "--quiet", ROOT, "source")
    run(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./source")
    (wheel,) = (folder / "dist").glob("*.whl")
    return wheel


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_wheel_holds_every_file_of_the_library_and_no_test(wheel):
    committed = run(ROOT, "git", "ls-tree", "-r", "--name-only", "HEAD", "LandmarkCRFLib").splitlines()
    assert {name for name in contents(wheel) if ".dist-info/" not in name} == set(committed)


def test_a_git_address_gives_the_same_wheel(wheel, tmp_path):
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{ROOT.as_uri()}")
    assert contents(tmp_path / wheel.name) == contents(wheel)


def test_a_clone_installs_runs_the_example_and_the_demo_and_installs_again_as_editable(tmp_path):
    """The README's two installs in order, without the test tools."""
    run(tmp_path, "git", "clone", "--quiet", ROOT, clone := tmp_path / "clone")
    in_clone, here = partial(run, clone), partial(run, tmp_path)
    in_clone(sys.executable, "-m", "venv", ".venv")
    programs = clone / ".venv" / ("Scripts" if sys.platform == "win32" else "bin")
    command = programs / "landmarkcrf"

    def imported_from():
        return Path(here(programs / "python", "-c", "import LandmarkCRFLib as l; print(l.__file__)").strip()).parent

    in_clone(programs / "pip", "install", "--no-compile", ".")
    installed = imported_from()
    assert installed.is_relative_to(clone / ".venv")
    without_torch = here(command, "example")
    assert "L5-S1, L4-L5" in without_torch and "pip install 'torch" in without_torch
    assert (tmp_path / "landmarkcrf-example/overlay.png").is_file()
    assert "SPIDER" in here(command, "inspect", "lumbar-mr", "--segmenter")
    in_clone(command, "demo", "-o", tmp_path / "demo")
    no_dask = here(command, "predict", "demo/spine.lcrf", "demo/test", "-o", "out", "--cluster", "a.json", status=1)
    assert "pip install distributed" in no_dask
    stored = ROOT / "Testing" / "compatibility" / "v1"  # upgrading an old model must not need PyTorch either
    here(command, "predict", stored / "models/trees.lcrf", stored / "images/slice-whole.nrrd", "-o", "old")

    (tmp_path / "file").touch()  # not even root can make a folder under it
    no_home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "LOCALAPPDATA"], str(tmp_path / "file/home"))
    evaluate = ["evaluate", "demo/spine.lcrf", "demo/test", "--radius", "5", "-o", "scores"]
    here(command, *evaluate, NUMBA_CACHE_DIR="", **no_home)
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["overall"]["success"] >= 90
    assert "phantom001" in (tmp_path / "scores/report.html").read_text(encoding="utf-8")

    in_clone(programs / "pip", "install", "--editable", ".")
    assert not installed.exists()
    (installed / "crf" / "__pycache__").mkdir(parents=True)  # as the first release's kernels left it
    (installed / "crf" / "__pycache__" / "graph._energy-70.py311.nbi").touch()
    assert imported_from() == clone / "LandmarkCRFLib"
    here(command, "predict", "demo/spine.lcrf", "demo/test", "-o", "again")
    assert "phantom001" in (tmp_path / "again/landmarks.csv").read_text(encoding="utf-8")
    assert not list(clone.rglob("*.nbc"))


def test_a_deleted_module_does_not_return_from_an_earlier_build(wheel, tmp_path):
    run(tmp_path, "git", "clone", "--quiet", ROOT, "source")
    (earlier := tmp_path / "source/build/lib/LandmarkCRFLib").mkdir(parents=True)
    (earlier / "deleted.py").touch()
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", "./source")
    assert contents(tmp_path / wheel.name) == contents(wheel)
