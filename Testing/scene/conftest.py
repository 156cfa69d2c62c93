import os
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

if not find_spec("slicer_core"):  # it has no wheels for every Python
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """The application's stand-in, with a worker that finds its packages in this environment."""
    from LandmarkCRFLib.scene.packages import Packages
    from LandmarkCRFLib.scene.worker import sharedWorker
    from Testing.scene.rig import application, nodes

    home = tmp_path_factory.mktemp("rig") / "Zoë 山"
    home.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LANDMARKCRF_HOME", str(home))
        patch.setenv("NUMBA_CACHE_DIR", os.environ.get("NUMBA_CACHE_DIR", ""))  # share the other tests' compiled code
        patch.setenv("PATH", nodes.write_launcher(home / "bin", sys.executable))
        patch.syspath_prepend(ROOT / "LandmarkCRF")  # as a checkout that is added as a module path
        packages = Packages()
        packages.adopt(packages.create(), "cpu")
        yield application.start(home)
        sharedWorker().stop()


@pytest.fixture(scope="session")
def view(rig):
    import slicer

    from Testing.scene.rig.mrml import SliceView

    return SliceView(slicer.app.applicationLogic())


@pytest.fixture
def scene(rig):
    """An empty scene. The test fails if an observer or a slot has raised, or a dialog was not looked at."""
    import slicer
    from PySide6.QtCore import QSettings

    from Testing.scene.rig.pythonqt import slot_errors

    QSettings().clear()
    slicer.mrmlScene.Clear(0)
    for record in (rig.errors, rig.questions, rig.answers, rig.opened, slot_errors):
        record.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "excepthook", lambda kind, error, trace: slot_errors.append(error))  # VTK's observers
        yield slicer.mrmlScene
    assert (slot_errors, rig.errors, rig.answers) == ([], [], [])


@pytest.fixture(autouse=True)
def no_hidden_failures(caplog):
    yield
    assert [record.exc_text for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def logic(scene):
    import LandmarkCRF

    return LandmarkCRF.LandmarkCRFLogic()


@pytest.fixture
def trainer(scene):
    import LandmarkCRF

    return LandmarkCRF.LandmarkCRFTrainingLogic()


@pytest.fixture
def segmenting(scene):
    import LandmarkCRF

    return LandmarkCRF.LandmarkCRFSegmentationLogic()


@pytest.fixture
def studies(scene):
    import LandmarkCRF

    return LandmarkCRF.LandmarkCRFStudyLogic()


@pytest.fixture
def tasks(monkeypatch):
    """The names of the tasks that the worker is sent from now on."""
    from LandmarkCRFLib.scene.process import WorkerProcess

    sent, send = [], WorkerProcess.send

    def record(process, message):
        sent.append(message[0].partition(".")[2])
        send(process, message)

    monkeypatch.setattr(WorkerProcess, "send", record)
    return sent


@pytest.fixture
def without_torch(rig, monkeypatch):
    """The record says that there is none, and an install only changes the record. Yields the builds asked for."""
    from LandmarkCRFLib.scene.packages import Packages
    from LandmarkCRFLib.scene.worker import Worker

    folder, builds = Packages().current(), []

    def install(worker, torch):
        builds.append(torch)
        worker.packages.adopt(folder, torch)
        yield from ()
        return False

    monkeypatch.setattr(Worker, "installSteps", install)
    monkeypatch.setattr("LandmarkCRFLib.scene.panel.activity.hasNvidiaDriver", lambda: False)
    Packages().adopt(folder)
    yield builds
    Packages().adopt(folder, "cpu")


@pytest.fixture
def full_disk():
    """A context in which this process cannot write past that many bytes of any file."""
    import resource

    @contextmanager
    def limited(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return limited


@pytest.fixture
def open_panel(scene, rig, view):
    """Opens the panel as in a new session of Slicer, after closing the one before. Returns its user."""
    import LandmarkCRF
    from Testing.scene.rig.user import User

    users = []

    def close():
        while users:
            user = users.pop()
            with pytest.MonkeyPatch.context() as patch:
                worker = user.panel.context.logic.worker
                patch.setattr(worker, "_stopProcess", lambda: None)  # the next test need not wait for one
                user.wait()
                user.widget.cleanup()
            user.window.close()

    def start():
        if users:
            close()
            scene.Clear(0)
        view.node.SetOrientation("Axial")
        users.append(User(LandmarkCRF.LandmarkCRFWidget(), rig, view))
        return users[0]

    yield start
    close()


@pytest.fixture
def user(open_panel):
    """Someone who has chosen no model. `open_panel()` gives a new user, who has the ready one."""
    from PySide6.QtCore import QSettings

    QSettings().setValue("LandmarkCRF/Model", "")
    return open_panel()


def _trained(folder):
    import LandmarkCRFLib as lcrf

    lcrf.train(lcrf.read_dataset(folder), settings={"effort": 0.1}).save(path := folder.with_suffix(".lcrf"))
    return path


@pytest.fixture(scope="session")
def volume_set(tmp_path_factory):
    from LandmarkCRFLib.data.phantoms import write_phantom_dataset

    return write_phantom_dataset(tmp_path_factory.mktemp("volumes") / "Wirbelsäule", 8, 3)


@pytest.fixture(scope="session")
def volume_model(volume_set):
    return _trained(volume_set)


@pytest.fixture(scope="session")
def slice_set(tmp_path_factory):
    from LandmarkCRFLib.data.phantoms import write_phantom_dataset

    return write_phantom_dataset(tmp_path_factory.mktemp("slices") / "slices", 8, 2)


@pytest.fixture(scope="session")
def slice_model(slice_set):
    return _trained(slice_set)


def _trained_segmenter(folder, dimension):
    import LandmarkCRFLib as lcrf
    from LandmarkCRFLib.data.phantoms import write_phantom_dataset

    dataset = lcrf.read_dataset(write_phantom_dataset(folder / "masked", 4, dimension, masks=True))
    lcrf.train_segmenter(dataset, settings={"steps": 60, "widths": [8, 8], "batch": 4}).save(folder / "discs.lcrf")
    return folder / "discs.lcrf"


@pytest.fixture(scope="session")
def volume_segmenter(tmp_path_factory):
    return _trained_segmenter(tmp_path_factory.mktemp("volume-segmenter"), 3)


@pytest.fixture(scope="session")
def slice_segmenter(tmp_path_factory):
    """Its data set is the folder `masked` beside it."""
    return _trained_segmenter(tmp_path_factory.mktemp("slice-segmenter"), 2)


@pytest.fixture(scope="session")
def picture_set(tmp_path_factory):
    """Colour TIFFs that claim 300 dpi, with a table of pixel positions."""
    import PIL.Image
    import SimpleITK as sitk

    from LandmarkCRFLib.data.phantoms import spine_phantom

    folder = tmp_path_factory.mktemp("pictures") / "pictures"
    folder.mkdir()
    rows = ["case,landmark,x,y"]
    for seed in range(8):
        image, points = spine_phantom(seed)
        grey = PIL.Image.fromarray(sitk.GetArrayFromImage(image))
        tinted = PIL.Image.merge("RGB", [grey, grey.point(lambda v: v * 0.8), grey.point(lambda v: v * 0.5)])
        tinted.save(folder / f"p{seed}.tif", dpi=(300, 300))
        for name, point in points.items():
            x, y = image.TransformPhysicalPointToContinuousIndex(point) if point else ("", "")
            rows.append(f"p{seed},{name},{x},{y}")
    (folder / "landmarks.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="session")
def picture_model(picture_set):
    return _trained(picture_set)


@pytest.fixture
def phantom(tmp_path):
    """The path of a volume that no model has seen, with every disc in view."""
    import SimpleITK as sitk

    from LandmarkCRFLib.data.phantoms import spine_phantom

    sitk.WriteImage(spine_phantom(100, 3, crop=False)[0], path := tmp_path / "new.nrrd")
    return path
