"""The executor that runs on Dask distributed. Importing this module imports Dask."""

import asyncio
import io
import logging
import pickle
import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from time import monotonic
from typing import Any

from distributed import Client, Future, KilledWorker, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from .errors import InputError
from .executor_base import Executor, Item, Output, UnnamedItemError, Work, try_item
from .prefetch import PrefetchQueue
from .progress import Progress
from .release import release_digest

_ITEMS_PER_THREAD = 4  # how many are kept submitted for each thread of the cluster
_POLL_SECONDS = 1.0
_PENDING = object()

_unpickling_lock = threading.Lock()
_exclusive_lock = threading.Lock()  # held by an item that may not overlap with others


class ClusterExecutor(Executor):
    """Runs the items on a Dask cluster. Workers may join or leave; Dask reschedules a lost worker's items."""

    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address

    def try_map(
        self, work: Work[Item, Output], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> Generator[Output | InputError, None, None]:
        """See `Executor.try_map`. An item on which several workers die gives an `UnnamedItemError`."""
        client, name = self._client, f"{self._client.id}-{uuid.uuid4().hex}"
        counted_at, threads = -_POLL_SECONDS, 0

        def submit(index: int) -> Future:
            key = f"landmarkcrf-{name}-{index}"
            return client.submit(_run_on_worker, name, _pickled(items[index]), overlap, key=key, priority=-index)

        queue = PrefetchQueue(submit, range(len(items)))

        @_scheduler_errors(self._address)
        def poll() -> Any:
            nonlocal counted_at, threads
            if monotonic() - counted_at >= _POLL_SECONDS:
                counted_at, threads = monotonic(), sum(client.nthreads().values())
            queue.fill(_ITEMS_PER_THREAD * max(threads, 1))
            return _wait_for_result(queue.pending[0], self._address)

        try:
            with _scheduler_errors(self._address):
                client.register_plugin(_SharedWork(_pickled(work), release_digest()), name)
            for done in range(len(items)):
                while (result := poll()) is _PENDING:
                    progress(stage if threads else "Waiting for a worker", done / len(items))
                queue.pending.popleft().release()
                yield result
                progress(stage, (done + 1) / len(items))
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):  # the scheduler is gone, or never got the work
                    client.cancel(list(queue.pending))
                    client.unregister_worker_plugin(name)


@contextmanager
def connect(address: str, on_warning: Callable[[str], object] | None = None) -> Iterator[ClusterExecutor]:
    """Connect to the Dask scheduler at `address` for the length of a `with` block. See `executors.executor_for`."""
    is_file = address.endswith(".json")
    if not address.strip() or (is_file and not Path(address).is_file()):  # Dask would start a cluster, or wait forever
        raise InputError(f"{address!r} is neither a scheduler's address, such as tcp://host:8786, nor its file")
    with ExitStack() as stack:
        for log in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)  # its failures are reported as an InputError instead
        with _scheduler_errors(address, ValueError, KeyError):
            target = {"scheduler_file" if is_file else "address": address}
            client = stack.enter_context(Client(**target, set_as_default=False))
        with _scheduler_errors(address, ImportError):
            client.register_plugin(_ClientCleanup(), "landmarkcrf-cleanup")
            has_workers = bool(client.nthreads())
        if on_warning and not has_workers:
            on_warning(f"{address}: the cluster has no worker yet, so the work waits for one")
        yield ClusterExecutor(client, address)


@contextmanager
def _scheduler_errors(address: str, *also: type[Exception]) -> Iterator[None]:
    """Turn connection errors, and those of the types `also`, into an `InputError` that names the scheduler."""
    failures: tuple[type[Exception], ...] = (OSError, CancelledError, *also)
    try:
        yield
    except InputError:
        raise
    except failures as error:
        raise InputError(f"{address}: the Dask scheduler cannot be used: {' '.join(str(error).split())}") from error


def _wait_for_result(future: Future, address: str) -> Any:
    """The item's output or `InputError`, or `_PENDING` if it is not ready within `_POLL_SECONDS`."""
    try:
        return pickle.loads(future.result(_POLL_SECONDS))
    except TimeoutError:
        if future.status == "error":
            raise
        return _PENDING
    except KilledWorker:
        return UnnamedItemError("every worker that took it on has died; they may lack memory")
    except _OtherReleaseError as error:
        raise InputError(f"{address}: {error}") from None


class _OtherReleaseError(Exception):
    """Not an `InputError`, since it ends the whole run and not one item."""


class _SharedWork(WorkerPlugin):
    """The work function as a worker plugin, which the scheduler sends once to each worker, also to later ones."""

    def __init__(self, pickled: bytes, release: str) -> None:
        self._pickled, self._release = pickled, release
        self._work: Work[Any, Any] | None = None

    def work(self) -> Work[Any, Any]:
        """Unpickle the function on first use; doing so on arrival would stall the worker's event loop."""
        if self._release != release_digest():
            raise _OtherReleaseError(
                "a worker has another release of LandmarkCRF; install the same one, and restart it"
            )
        with _unpickling_lock:
            if self._work is None:
                self._work, self._pickled = pickle.loads(self._pickled), b""
            return self._work


class _ClientCleanup(SchedulerPlugin):
    """Unregisters the `_SharedWork` of a client that disconnects, which the cluster would otherwise keep."""

    idempotent = True

    def __init__(self) -> None:
        self._removals: set[asyncio.Future[Any]] = set()

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        """Called by Dask when `client` has disconnected."""
        for name in [name for name in scheduler.worker_plugins if name.startswith(client)]:
            removal = asyncio.ensure_future(scheduler.unregister_worker_plugin(None, name))
            self._removals.add(removal)
            removal.add_done_callback(self._removals.discard)


def _run_on_worker(name: str, item: bytes, overlap: bool) -> bytes:
    shared = get_worker().plugins[name]
    assert isinstance(shared, _SharedWork)
    work = shared.work()
    with nullcontext() if overlap else _exclusive_lock:
        return pickle.dumps(try_item(work, pickle.loads(item)), pickle.HIGHEST_PROTOCOL)


class _AbsolutePathPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """Make paths absolute, since a worker has another current folder."""
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else NotImplemented


def _pickled(value: object) -> bytes:
    file = io.BytesIO()
    _AbsolutePathPickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()
