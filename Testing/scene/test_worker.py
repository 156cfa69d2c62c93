import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.scene import ROOT
from LandmarkCRFLib.scene.jobs import Cancelled, Job
from LandmarkCRFLib.scene.logic import LandmarkCRFLogic
from LandmarkCRFLib.scene.packages import Packages
from LandmarkCRFLib.scene.process import WorkerError, WorkerProcess
from LandmarkCRFLib.scene.worker import Worker
from Testing.scene.rig import nodes
from Testing.scene.rig.application import run_until


@pytest.fixture
def fresh(scene, tmp_path):
    logic = LandmarkCRFLogic(Worker(Packages(tmp_path / "home")))
    yield logic
    logic.worker.stop()


def test_nothing_is_installed_unasked(fresh, slice_model):
    with pytest.raises(WorkerError, match=r"not installed yet. Call install\(\)"):
        fresh.describeModel(slice_model)
    assert not fresh.worker.packages.home.exists()


def test_new_requirements_need_a_new_install(fresh, monkeypatch):
    packages = fresh.worker.packages
    packages.adopt(old := packages.create())
    assert fresh.isInstalled()
    monkeypatch.setattr("LandmarkCRFLib.scene.packages.requirements", lambda torch: ["numba>=99"])
    assert not fresh.isInstalled()
    packages.adopt(packages.create())
    assert fresh.isInstalled() and not old.exists()


def test_a_failed_install_says_what_to_do_and_keeps_the_old_one(fresh, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    packages = fresh.worker.packages
    packages.adopt(old := packages.create())
    with pytest.raises(InputError, match=r"Check the internet connection.*pip said: ERROR: No matching distribution"):
        fresh.install()
    assert packages.current() == old and list(packages.home.glob("env-*")) == [old]


def test_a_package_folder_that_cannot_be_written_is_named(fresh):
    fresh.worker.packages.home.touch()
    with pytest.raises(InputError, match=r"home: the packages cannot be installed here.*LANDMARKCRF_HOME"):
        fresh.install()


def test_a_cancelled_install_leaves_nothing(fresh):
    job = fresh.startInstall()
    run_until(lambda: job.stage)
    pid = fresh.worker.process.pid
    job.cancel()
    assert not nodes.is_running(pid) and list(fresh.worker.packages.home.iterdir()) == []


def test_cancel_stops_the_interpreter_behind_the_launcher(trainer, slice_set, slice_model, tmp_path):
    training = trainer.startTrain(slice_set, tmp_path / "m.lcrf", settings={"effort": 4})
    waiting = trainer.startDescribeModel(slice_model)
    run_until(lambda: training.progress > 0)
    pid = trainer.worker.process.pid
    assert pid != trainer.worker.process._launcher.pid

    training.cancel()

    assert not nodes.is_running(pid) and list(tmp_path.iterdir()) == []
    with pytest.raises(Cancelled):
        training.wait()
    assert waiting.wait().dimension == 2


def test_a_worker_that_has_only_just_started_is_stopped_too(rig, tmp_path):
    process = WorkerProcess(tmp_path)
    process.stop()
    assert process.pid and not nodes.is_running(process.pid)
    assert not os.path.exists(process._address)  # noqa: PTH110


def test_a_dead_worker_is_reported_and_replaced(trainer, slice_set, slice_model, tmp_path):
    job = trainer.startTrain(slice_set, tmp_path / "m.lcrf", settings={"effort": 4})
    run_until(lambda: job.stage)
    os.kill(trainer.worker.process.pid, signal.SIGKILL)
    with pytest.raises(WorkerError, match="stopped unexpectedly"):
        job.wait()
    assert trainer.describeModel(slice_model).dimension == 2

    os.kill(trainer.worker.process.pid, signal.SIGKILL)  # while idle, nobody need know
    run_until(lambda: not trainer.worker.process.alive)
    assert trainer.describeModel(slice_model).dimension == 2


def test_a_crash_of_slicer_leaves_no_process_and_no_file(rig, slice_set, slice_model, tmp_path):
    """It also shows that the logic needs nothing but a scene."""
    code = f"""
import os, sys
from Testing.scene.rig import mrml, nodes
from LandmarkCRFLib.scene.logic import LandmarkCRFLogic
application = mrml.start_scene()
sys.modules["slicer"].modules.unpacked.cleanup()
logic = LandmarkCRFLogic()
assert logic.localize(nodes.load({str(slice_set / "phantom001.nrrd")!r}), {str(slice_model)!r})
assert "qt" not in sys.modules and "numba" not in sys.modules
print(logic.worker.process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    with tempfile.TemporaryDirectory() as temporary:  # short enough for a socket's name
        environment = os.environ | {"TMPDIR": temporary}
        ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, stdout=subprocess.PIPE)
        run_until(lambda: not nodes.is_running(int(ended.stdout)), 10)
        assert os.listdir(temporary) == []  # noqa: PTH208


@pytest.mark.platforms("linux")  # needs an ELF library
def test_the_worker_loads_none_of_slicers_itk_plugins(fresh, slice_model, tmp_path, monkeypatch):
    """A truncated library stands for them: it crashes whoever loads it."""
    monkeypatch.setenv("PATH", nodes.write_launcher(tmp_path, sys.executable))
    (tmp_path / "ITKFactories").mkdir()
    library = Path(np._core._multiarray_umath.__file__).read_bytes()
    (tmp_path / "ITKFactories" / "libMRMLIDIOPlugin.so").write_bytes(library[:4096])
    assert subprocess.run(["PythonSlicer", "-c", "import SimpleITK; SimpleITK.Image(2, 2, 1)"]).returncode > 128
    fresh.worker.packages.adopt(fresh.worker.packages.create())
    assert fresh.describeModel(slice_model).dimension == 2


def test_an_install_that_cannot_be_recorded_keeps_the_old_one(fresh, full_disk):
    packages = fresh.worker.packages
    packages.adopt(old := packages.create())
    steps = fresh.worker.installSteps(None)
    while next(steps).task != "warm_up.run":
        pass
    with pytest.raises(InputError, match=r"installed\.json: cannot be written"), full_disk(20):
        steps.send(False)
    assert packages.current() == old and sorted(packages.home.iterdir()) == [old, packages.home / "installed.json"]


def test_the_time_left_follows_the_pace(monkeypatch):
    job, clock = Job(iter(()), print, print), iter([90.0, 100.0, 110.0])
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    job.report("Reading", 0.0)
    job.report("Resuming", 0.3)
    assert job.secondsLeft is None
    job.report("Growing", 0.4)
    assert job.secondsLeft == pytest.approx(60)
