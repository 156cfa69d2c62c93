"""Getting PyTorch into the worker's folder, and training networks. No test here downloads anything."""

import logging
import os
import shutil
import sys
import zipfile

import pytest

from LandmarkCRFLib.appearance.registry import LOCALIZERS
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.networks.availability import TorchMissingError
from LandmarkCRFLib.scene import packages
from LandmarkCRFLib.scene.worker import Worker
from Testing.scene.rig import nodes

QUICK = {"effort": 0.05, "network": {"steps": 40, "widths": [8, 8], "spacing": 6}}


def write_wheel(folder, name, version, *needs):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        about = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {n}" for n in needs)]
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join(about))
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}-{version}.dist-info/RECORD", "")
    (folder / "index.html").write_text(f'<a href="{path.name}">{path.name}</a>')


@pytest.fixture
def installer(rig, tmp_path, monkeypatch):
    """A worker whose pip sees two small indexes on disk, of which the usual one has the newer torch."""
    write_wheel(tmp_path / "usual" / "torch", "torch", "9.0", "cuda")
    write_wheel(tmp_path / "usual" / "base", "base", "1.0")
    write_wheel(tmp_path / "usual" / "sympy", "sympy", "1.0")
    write_wheel(tmp_path / "cpu" / "torch", "torch", "2.5+cpu", "sympy")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "usual").as_uri())
    monkeypatch.setenv("LANDMARKCRF_TORCH_INDEX", (tmp_path / "cpu").as_uri())
    project = packages._project() | {"dependencies": ["base"]}
    monkeypatch.setattr(packages, "_project", lambda: project)
    worker = Worker(packages.Packages(tmp_path / "home"))
    worker.packages.adopt(worker.packages.create())
    yield worker
    worker.stop()


def without_warm_up(steps):
    request = next(steps)
    while request.task != "warm_up.run":
        try:
            answer = yield request
        except InputError as error:
            steps.throw(error)
        request = steps.send(answer)
    with pytest.raises(StopIteration):
        steps.send(False)


def test_the_chosen_build_is_installed_with_all_else_and_swapped_in(installer):
    old = installer.packages.current()
    (old / "jit").mkdir()
    (old / "jit" / "kernel.nbc").touch()

    installer.run(without_warm_up(installer.installSteps("cpu")))

    new = installer.packages.current()
    assert installer.packages.torch == "cpu" and not old.exists()
    assert sorted(path.relative_to(new).as_posix() for path in new.glob("*/*")) == [
        "jit/kernel.nbc",
        "lib/base-1.0.dist-info",
        "lib/sympy-1.0.dist-info",
        "lib/torch-2.5+cpu.dist-info",
    ]


def test_a_missing_build_is_not_replaced_by_another(installer, tmp_path):
    shutil.rmtree(tmp_path / "cpu" / "torch")
    old = installer.packages.current()
    with pytest.raises(InputError, match="No matching distribution found for torch"):
        installer.run(without_warm_up(installer.installSteps("cpu")))
    assert installer.packages.torch is None and list(installer.packages.home.glob("env-*")) == [old]


@pytest.mark.parametrize(
    ("system", "machine", "build", "index", "extra"),
    [
        ("linux", "x86_64", "cpu", "cpu", []),
        ("linux", "x86_64", "cuda", None, []),
        ("win32", "AMD64", "cpu", None, []),
        ("win32", "AMD64", "cuda", "cu130", []),
        ("darwin", "x86_64", "cpu", None, ["numpy<2"]),
        ("darwin", "arm64", "cpu", None, []),
    ],
)
def test_what_each_system_asks_pip_for(monkeypatch, system, machine, build, index, extra):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr("platform.machine", lambda: machine)
        patch.delenv("LANDMARKCRF_TORCH_INDEX", raising=False)
        found, wanted, plain = packages.torchIndex(build), packages.requirements(build), packages.requirements()
    assert (found and found.rpartition("/")[2]) == index and wanted == [*plain, "torch>=2.2", *extra]


def test_the_panel_offers_every_localizer(user):
    assert user["localizerBox"].count() == len(LOCALIZERS)


def test_the_console_says_how_to_get_torch(without_torch, trainer, segmenting, slice_set, slice_segmenter, tmp_path):
    with pytest.raises(TorchMissingError, match=r'install\(torch="cpu"\)'):
        trainer.train(slice_set, tmp_path / "m.lcrf", localizer="unet")
    volume, summary = nodes.load(slice_set / "phantom001.nrrd"), segmenting.describeSegmenter(slice_segmenter)
    with pytest.raises(TorchMissingError):
        segmenting.segment(volume, trainer.createPoints(volume, ["L5-S1"]), slice_segmenter)
    segmenting.install(torch="cuda")
    segmenting.install()
    assert without_torch == ["cuda", "cuda"] and segmenting.describeSegmenter(slice_segmenter) == summary


def test_choosing_a_network_offers_torch(without_torch, user, slice_set, tmp_path, monkeypatch):
    monkeypatch.setattr("LandmarkCRFLib.scene.panel.activity.hasNvidiaDriver", lambda: True)
    monkeypatch.setattr(user.panel.train, "_options", lambda: {"settings": QUICK})
    user.enter("folderPath", shutil.copytree(slice_set, tmp_path / "set"))
    user.reach("localizerBox").setCurrentText("U-Net")
    user.press("trainButton", False)
    assert user.dialogs.questions[0].startswith("This localizer needs PyTorch") and without_torch == []
    user.press("trainButton", True, True, True)
    user.dialogs.answers.clear()
    assert without_torch == ["cuda"] and "cannot use this graphics card" in user.dialogs.errors.pop()
    assert user.panel.context.files.model.info.localizer == "unet"

    packages.Packages().adopt(packages.Packages().current())  # as for someone who was only given the model
    nodes.load(slice_set / "phantom001.nrrd")
    user.press("localizeButton", True, False)
    assert without_torch == ["cuda", "cpu"] and len(user.rows) == 7


def test_a_cancelled_network_goes_on_unless_the_run_differs(trainer, slice_set, tmp_path, caplog):
    folder = shutil.copytree(slice_set, tmp_path / "set")
    (folder / "phantom008.mrk.json").unlink()
    checkpoint = folder / ".set-1.lcrf.checkpoint"

    def interrupted(**options):
        """Returns the progress after the run's first step."""
        job = trainer.startTrain(folder, localizer="unet", settings=QUICK, **options)
        while job.stage != "Training the network":
            trainer.worker._advance(0.01)
            assert not job.done, job.error
        job.cancel()
        return job.progress

    with caplog.at_level(logging.WARNING):
        first = interrupted()
    assert "phantom008: left out" in caplog.text and checkpoint.is_file()
    assert interrupted() > first
    assert trainer.train(folder, localizer="unet", settings=QUICK, seed=1).path == str(folder / "set-1.lcrf")
    assert not checkpoint.exists()
