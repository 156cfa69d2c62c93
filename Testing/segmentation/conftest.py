import shutil
from types import SimpleNamespace

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main
from LandmarkCRFLib.data.phantoms import write_phantom_dataset


@pytest.fixture(scope="session")
def quick():
    """Counts steps, so that a slow machine learns as much as a fast one."""
    pytest.importorskip("torch")
    return {"steps": 120, "widths": [16, 16], "batch": 4}


@pytest.fixture(scope="session")
def files(tmp_path_factory, quick):
    folder = tmp_path_factory.mktemp("segmentation")
    cases = write_phantom_dataset(folder / "cases", 10, masks=True, landmarks=4)
    write_phantom_dataset(folder / "new", 4, seed=1, masks=True, landmarks=4)
    lcrf.train_segmenter(lcrf.read_dataset(cases), settings=quick).save(folder / "discs.lcrf")
    return folder


@pytest.fixture(scope="session")
def segmenter(files):
    return lcrf.load_segmenter(files / "discs.lcrf")


@pytest.fixture
def run(files, tmp_path, monkeypatch, capfd):
    """Runs a command in a folder that holds the data sets `cases` and `new`, and `discs.lcrf`."""
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command):
        status = main(command.split())
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
