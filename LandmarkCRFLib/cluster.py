"""The executor that runs on Dask distributed. Importing this imports Dask."""

import asyncio
import io
import logging
import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any

from distributed import Client, Future, KilledWorker, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from .errors import InputError
from .executors import Answer, Executor, Item, Work, attempt, release_digest
from .progress import Progress

_AHEAD = 4  # items for each thread of the cluster
_POLL_SECONDS = 1.0
_PENDING = object()

_unpacking = threading.Lock()
_whole_process = threading.Lock()


class ClusterExecutor(Executor):
    """Workers may come and go. Dask hands the items of a lost worker to the others."""

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address

    def attempts(
        self, work: Work[Item, Answer], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> Generator[Answer | InputError, None, None]:
        client, name = self._client, f"{self._client.id}-{uuid.uuid4().hex}"
        remaining, asked, threads = enumerate(items), -_POLL_SECONDS, 0
        waiting: deque[Future] = deque()

        @_reaching(self._address)
        def poll() -> Any:
            nonlocal asked, threads
            if monotonic() - asked >= _POLL_SECONDS:
                asked, threads = monotonic(), sum(client.nthreads().values())
            for index, item in islice(remaining, max(0, _AHEAD * max(threads, 1) - len(waiting))):
                key = f"landmarkcrf-{name}-{index}"
                waiting.append(client.submit(_run, name, _pickled(item), overlap, key=key, priority=-index))
            return _answer_of(waiting[0], self._address)

        try:
            with _reaching(self._address):
                client.register_plugin(_SharedWork(_pickled(work), release_digest()), name)
            for done in range(len(items)):
                while (answer := poll()) is _PENDING:
                    progress(stage if threads else "Waiting for a worker", done / len(items))
                waiting.popleft().release()
                yield answer
                progress(stage, (done + 1) / len(items))
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):  # the scheduler is gone, or never got the work
                    client.cancel(list(waiting))
                    client.unregister_worker_plugin(name)


@contextmanager
def connect(address: str, on_warning: Callable[[str], object] | None = None) -> Iterator[ClusterExecutor]:
    is_file = address.endswith(".json")
    if not address.strip() or (is_file and not Path(address).is_file()):  # Dask would start a cluster, or wait forever
        raise InputError(f"{address!r} is neither a scheduler's address, such as tcp://host:8786, nor its file")
    with ExitStack() as stack:
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)  # its failures reach the user as one line of ours
        with _reaching(address, ValueError, KeyError):
            place = {"scheduler_file" if is_file else "address": address}
            client = stack.enter_context(Client(**place, set_as_default=False))
        with _reaching(address, ImportError):
            client.register_plugin(_Sweeper(), "landmarkcrf-sweeper")
            has_workers = bool(client.nthreads())
        if on_warning and not has_workers:
            on_warning(f"{address}: the cluster has no worker yet, so the work waits for one")
        yield ClusterExecutor(client, address)


@contextmanager
def _reaching(address: str, *further: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (OSError, CancelledError, *further)
    try:
        yield
    except InputError:
        raise
    except failures as error:
        raise InputError(f"{address}: the Dask scheduler cannot be used: {' '.join(str(error).split())}") from error


def _answer_of(future: Future, address: str) -> Any:
    try:
        return pickle.loads(future.result(_POLL_SECONDS))
    except TimeoutError:
        if future.status == "error":
            raise
        return _PENDING
    except KilledWorker:
        return InputError("every worker that took it on has died; they may lack memory")
    except _OtherReleaseError as error:
        raise InputError(f"{address}: {error}") from None


class _OtherReleaseError(Exception):
    pass


class _SharedWork(WorkerPlugin):
    """The scheduler sends a plugin once to each worker, also to those that join later."""

    def __init__(self, pickled: bytes, release: str) -> None:
        self._pickled, self._release = pickled, release
        self._work: Work[Any, Any] | None = None

    def work(self) -> Work[Any, Any]:
        """Unpickled by the first item, since loading libraries would stall the worker's event loop."""
        if self._release != release_digest():
            raise _OtherReleaseError(
                "a worker has another release of LandmarkCRF; install the same one, and restart it"
            )
        with _unpacking:
            if self._work is None:
                self._work, self._pickled = pickle.loads(self._pickled), b""
            return self._work


class _Sweeper(SchedulerPlugin):
    """Takes the work of a client that was killed off the cluster, which would else hold it for good."""

    idempotent = True

    def __init__(self) -> None:
        self._removals: set[asyncio.Future[Any]] = set()

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for name in [name for name in scheduler.worker_plugins if name.startswith(client)]:
            removal = asyncio.ensure_future(scheduler.unregister_worker_plugin(None, name))
            self._removals.add(removal)
            removal.add_done_callback(self._removals.discard)


def _run(name: str, item: bytes, overlap: bool) -> bytes:
    shared = get_worker().plugins[name]
    assert isinstance(shared, _SharedWork)
    work = shared.work()
    with nullcontext() if overlap else _whole_process:
        return pickle.dumps(attempt(work, pickle.loads(item)), pickle.HIGHEST_PROTOCOL)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """A worker has another current folder, where a relative path could name another file."""
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else NotImplemented


def _pickled(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
