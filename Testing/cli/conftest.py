import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main
from LandmarkCRFLib.data.phantoms import write_phantom_dataset


@pytest.fixture(scope="session")
def phantom_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    write_phantom_dataset(folder / "cases", 10, landmarks=4)
    write_phantom_dataset(folder / "new", 3, seed=1, landmarks=4)
    (folder / "quick.toml").write_text("effort = 0.1\n")
    lcrf.train(lcrf.read_dataset(folder / "cases"), settings={"effort": 0.1}).save(folder / "model.lcrf")
    return folder


@pytest.fixture
def run(phantom_files, tmp_path, monkeypatch, capfd):
    """Runs a command in a folder that holds the data sets `cases` and `new`, `model.lcrf` and `quick.toml`."""
    shutil.copytree(phantom_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, *more):
        status = main([*command.split(), *more])
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def refused(run, tmp_path):
    """Runs a command that must fail with one line, before any progress and without changing a file."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(command, *more, status=1):
        before = files()
        answer = run(command, *more)
        (line,) = answer.err.splitlines()
        assert (answer.status, line[:7]) == (status, "Error: ")
        assert files() == before
        return line

    return refused


@pytest.fixture(scope="session")
def segmenter_file(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("segmenter")
    dataset = lcrf.read_dataset(write_phantom_dataset(folder / "masked", 4, masks=True, landmarks=4))
    lcrf.train_segmenter(dataset, settings={"steps": 20, "widths": [8, 8], "batch": 2}).save(folder / "discs.lcrf")
    return folder / "discs.lcrf"


@pytest.fixture
def segmenter(run, segmenter_file):
    shutil.copy(segmenter_file, "discs.lcrf")


@pytest.fixture
def tiny_segmenter():
    """Its settings. One thread is quicker for so small a network, and rounds as a cluster's workers do."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield {"steps": 20, "widths": [8, 8], "batch": 2}
    torch.set_num_threads(threads)


@pytest.fixture
def split_table(run):
    """Makes `cases` a data set with splits: seven cases for training and three for testing."""
    rows = [f"phantom{n:03},phantom{n:03}.nrrd,{'train' if n <= 7 else 'test'},{n % 2}\n" for n in range(1, 11)]
    Path("cases/cases.csv").write_text("case,image,split,fold\n" + "".join(rows))
