"""A first-time user: the files that CMake installs, in a Python that has only what Slicer bundles."""

import os
import re
import shutil
import subprocess
import sysconfig
import venv
from importlib.metadata import files
from pathlib import Path

from Testing.scene.cmake_lists import ROOT, shipped_files
from Testing.scene.rig import nodes

BUNDLED = ("numpy", "scipy", "SimpleITK", "pillow", "pydicom", "pip", "vtk")
RIG = ("slicer-core", "PySide6-Essentials", "shiboken6")

SESSION = """
import importlib.util, sys, unittest
from pathlib import Path
modules, scratch = sys.argv[1:]
assert not any(map(importlib.util.find_spec, ["numba", "sklearn", "matplotlib", "msgspec", "LandmarkCRFLib"]))
from Testing.scene.rig import application, mrml, user
import slicer
dialogs = application.start(scratch)
sys.path.insert(0, modules)
import LandmarkCRF
user = user.User(LandmarkCRF.LandmarkCRFWidget(), dialogs, mrml.SliceView(slicer.app.applicationLogic()))
logic, packages = user.widget.logic, user.widget.logic.worker.packages

user.press("exampleButton", False)
assert not logic.isInstalled() and not packages.home.exists()
assert user.volumes[0].GetName() == "Lumbar MR example" and "SPIDER" in user["creditLabel"].text()

user.press("bothButton", True, False, wait=False)  # but not PyTorch
install, shown = logic.worker.jobs[0], set()
application.run_until(lambda: shown.add(user["progressLabel"].text()) or install.done, 900)
assert not install.error, install.error
assert any("Compiling" in text for text in shown) and any("Unpacking" in text for text in shown), shown
compiled = set(packages.current().rglob("*.nbc"))
user.wait()
assert dialogs.errors == [] and "Found" in user.rows.values(), (dialogs.errors, user.rows)
assert "PyTorch" in dialogs.questions[-1] and not logic.isInstalled(torch=True)
assert slicer.util.arrayFromVolume(logic.heatmap(user.points, "L5-S1")).max() > 0.1  # from a newer SimpleITK
assert compiled and compiled == set(packages.current().rglob("*.nbc")), "the install left something to compile"
maps = Path(f"/proc/{logic.worker.process.pid}/maps")
if maps.exists():
    loaded = [line for line in maps.read_text().splitlines() if "_multiarray_umath" in line]
    assert loaded and all(str(packages.current()) in line for line in loaded), "the worker uses Slicer's numpy"

from LandmarkCRFLib.data.phantoms import write_phantom_dataset
training = LandmarkCRF.LandmarkCRFTrainingLogic().startTrain(write_phantom_dataset(Path(scratch, "set"), 3), warn=False)
application.run_until(lambda: training.stage.startswith("Compiling") or training.done)
assert not training.done, "the install has compiled for training, or training does not say that it compiles"
training.cancel()

assert unittest.TextTestRunner().run(LandmarkCRF.LandmarkCRFTest("test_example")).wasSuccessful()
assert not importlib.util.find_spec("numba")
print("worker", logic.worker.process.pid)
"""


def install_extension(target):
    for name in shipped_files():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, target / name)
    shutil.copy(ROOT / "LandmarkCRF" / "LandmarkCRF.py", target)


def make_python(folder):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for name in {file.parts[0] for package in BUNDLED + RIG for file in files(package)} - {"..", "__pycache__"}:
        (site / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    (site / "Testing").symlink_to(ROOT / "Testing")
    return folder / "bin" / "python", site


def test_from_nothing_to_the_example(tmp_path):
    modules = tmp_path / "Éxtensions 山" / "qt-scripted-modules"
    install_extension(modules)
    python, site = make_python(tmp_path / "slicer")
    bundled = set(site.iterdir())
    environment = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "PYTHONPATH")}
    environment |= {"LANDMARKCRF_HOME": str(tmp_path / "Zoë"), "PATH": nodes.write_launcher(tmp_path / "bin", python)}

    command = [python, "-c", SESSION, modules, tmp_path]
    session = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert session.returncode == 0, session.stderr[-4000:]
    assert not nodes.is_running(int(re.search(r"worker (\d+)", session.stdout)[1]))
    assert set(site.iterdir()) - {site / "__pycache__"} == bundled
    shutil.rmtree(tmp_path / "Zoë")  # pytest would keep it
