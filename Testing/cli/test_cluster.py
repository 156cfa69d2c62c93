"""A real Dask scheduler and two workers, each a process that listens on 127.0.0.1 alone."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.executor_base import UnnamedItemError
from LandmarkCRFLib.progress import silent
from LandmarkCRFLib.training import crf

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# With the release fixed, saving a source file while the tests run does not fail them.
FIXED_RELEASE = "import LandmarkCRFLib.cluster as cluster\ncluster.release_digest = lambda: 'tested'"
WORKER = ["--no-nanny", "--nthreads", "1", "--memory-limit", "0", "--preload", FIXED_RELEASE]


@pytest.fixture(autouse=True)
def fixed_release(monkeypatch):
    monkeypatch.setattr("LandmarkCRFLib.cluster.release_digest", lambda: "tested")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Cluster:
    """Its processes have another current folder than the tests, and one thread where the tests have several."""

    def __init__(self, folder, environment):
        self.folder, self.file, self.processes, self.workers = folder, folder / "scheduler.json", [], []
        places = {"DASK_TEMPORARY_DIRECTORY": str(folder), "PYTHONPATH": str(Path(__file__).resolve().parents[2])}
        self.environment = os.environ | {"NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | places | environment

    def start(self, program, *arguments):
        command = [sys.executable, "-m", "dask", program, *LOOPBACK, "--scheduler-file", self.file, *arguments]
        with (self.folder / "log.txt").open("a") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, env=self.environment, stderr=log))
        return self.processes[-1]

    def executed(self):
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    def held_work(self):
        return self.client.run_on_scheduler(
            lambda dask_scheduler: [n for n in dask_scheduler.worker_plugins if "Client" in n]
        )


@contextmanager
def running(folder, **environment):
    cluster = Cluster(folder, environment)
    try:
        cluster.scheduler = cluster.start("scheduler", "--port", "0")
        wait_until(lambda: cluster.file.exists() and cluster.file.read_text().rstrip().endswith("}"))
        cluster.address = json.loads(cluster.file.read_text())["address"]
        assert cluster.address.startswith("tcp://127.0.0.1:")
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with (
        running(tmp_path_factory.mktemp("cluster")) as cluster,
        distributed.Client(cluster.address, set_as_default=False) as cluster.client,
    ):
        yield cluster


@pytest.fixture
def cluster(scheduler):
    scheduler.workers = [worker for worker in scheduler.workers if worker.poll() is None]
    scheduler.workers += [scheduler.start("worker", *WORKER) for _ in range(2 - len(scheduler.workers))]
    wait_until(lambda: len(scheduler.client.nthreads()) == 2)
    return scheduler


def invert(number, progress):
    if number < 0:
        os._exit(1)
    return 1 / number


def results(folder):
    """Every visible file. The review table has paths, which the messages of a cluster give in full."""
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file() and path.name != "review.csv")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_batch_gives_the_local_files_and_each_worker_loads_the_model_once(run, cluster):
    def count_loads():
        from LandmarkCRFLib.model import model_file

        opened, model_file.loads = model_file.open_component, []
        model_file.open_component = lambda *arguments: model_file.loads.append(1) or opened(*arguments)

    Path("cases/phantom004.nrrd").write_text("no image")
    cluster.client.run(count_loads)
    local = run("predict model.lcrf cases new --heatmaps -o local")
    remote = run("predict model.lcrf cases new --heatmaps -o remote --cluster", cluster.address)
    assert (remote.status, remote.out) == (1, local.out.replace("local", "remote"))
    assert "phantom004.nrrd" in remote.err
    assert results("remote") == results("local") and len(results("local")) == 12 * 5 + 1
    assert [item.case for item in lcrf.read_review("remote")] == [item.case for item in lcrf.read_review("local")]
    loads = cluster.client.run(lambda: sys.modules["LandmarkCRFLib.model.model_file"].loads)
    assert list(loads.values()) == [[1], [1]] and cluster.held_work() == []
    assert "(12 done before)" in run("predict model.lcrf cases new --heatmaps -o remote").out


def test_folds_give_the_local_report(run, cluster):
    before = cluster.executed()
    command = "crossval cases --folds 2 --config quick.toml -o"
    assert run(command, "remote", "--cluster", str(cluster.file)).out == run(command, "local").out
    assert results("remote") == results("local") and Path("report.html") in results("local")
    assert [count - before[worker] for worker, count in cluster.executed().items()] == [1, 1]


def test_the_parameter_grid_gives_the_local_model(run, cluster, monkeypatch):
    grid = crf.hyperparameter_grid
    monkeypatch.setattr(crf, "hyperparameter_grid", lambda *arguments: grid(*arguments)[::30])
    Path("grid.toml").write_text('effort = 0.1\nsearch = "full"\nlearning_steps = 8\n')
    before = sum(cluster.executed().values())
    assert run("train cases --config grid.toml -o remote.lcrf --cluster", cluster.address).status == 0
    assert run("train cases --config grid.toml -o local.lcrf").status == 0
    assert Path("remote.lcrf").read_bytes() == Path("local.lcrf").read_bytes()
    assert sum(cluster.executed().values()) - before >= 7


def test_segmenting_gives_the_local_files(run, cluster, tiny_segmenter):
    dataset = lcrf.read_dataset(write_phantom_dataset("masked", 4, masks=True, landmarks=4))
    lcrf.train_segmenter(dataset, settings=tiny_segmenter).save("discs.lcrf")
    assert run("segment discs.lcrf masked -o local").status == 0
    assert run("segment discs.lcrf masked -o remote --cluster", cluster.address).status == 0
    assert results("remote") == results("local") and b"segmented" in Path("local/segments.csv").read_bytes()
    assert run("segment discs.lcrf masked --model model.lcrf -o local").status == 0
    assert run("segment discs.lcrf masked --model model.lcrf -o remote --cluster", cluster.address).status == 0
    assert Path("remote/landmarks.csv").read_bytes() == Path("local/landmarks.csv").read_bytes()


def test_a_worker_of_another_release_is_refused(run, cluster, monkeypatch):
    monkeypatch.setattr("LandmarkCRFLib.cluster.release_digest", lambda: "another")
    answer = run("predict model.lcrf new -o out --cluster", cluster.address)
    assert answer.status == 1 and answer.err.count("another release") == 1 and not Path("out").exists()


def test_a_client_that_leaves_midway_leaves_no_model_behind(cluster):
    with lcrf.executor_for(cluster.address) as executor:
        with pytest.raises(ZeroDivisionError):  # a fault of the work itself arrives as it is
            executor.map(invert, [2, 0], silent, "")
        answers = executor.try_map(invert, range(2, 100), silent, "")
        assert next(answers) == 0.5 and len(cluster.held_work()) == 1
    wait_until(lambda: not cluster.held_work())


def test_a_worker_that_is_killed_midway_changes_nothing(run, cluster):
    for number in range(60):
        shutil.copy(f"cases/phantom{number % 10 + 1:03}.nrrd", f"new/copy{number}.nrrd")
    victim, before = cluster.workers[0], cluster.executed()

    def kill_once_both_have_worked(stage, done):
        if victim.poll() is None and all(count > before[worker] for worker, count in cluster.executed().items()):
            assert done < 0.9
            victim.kill()
            victim.wait()

    with lcrf.executor_for(cluster.address) as executor:
        batch = lcrf.predict_batch(
            "model.lcrf", "new", "remote", executor=executor, progress=kill_once_both_have_worked
        )
    assert victim.poll() is not None and len(cluster.client.nthreads()) == 1
    assert (len(batch.finished), batch.failures) == (63, [])
    run("predict model.lcrf new -o local")
    assert results("remote") == results("local")


def test_work_waits_for_a_worker_outlives_one_that_it_kills_and_ends_with_its_scheduler(tmp_path):
    warnings, workers = [], []

    def wait(stage, done):
        if stage == "Waiting for a worker" and not workers:
            workers.append(cluster.start("worker", *WORKER))
        elif stage == "Waiting for a worker" and done:
            cluster.scheduler.kill()

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        running(tmp_path, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0") as cluster,
        lcrf.executor_for(cluster.address, warnings.append) as executor,
    ):
        answers = executor.try_map(invert, [-1, *range(1, 9)], wait, "")
        died = next(answers)
        assert isinstance(died, UnnamedItemError) and "has died" in str(died) and "no worker yet" in warnings[0]
        with pytest.raises(lcrf.InputError, match="the Dask scheduler cannot be used"):
            list(answers)


def test_a_scheduler_that_does_not_answer_is_one_line(refused):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert address in refused("predict model.lcrf new -o out --cluster", address)
    for address in ("", "gone.json"):
        assert "neither a scheduler's address" in refused("predict model.lcrf new -o out --cluster", address)
