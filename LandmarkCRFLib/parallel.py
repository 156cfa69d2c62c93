"""A thread pool over all cores. The kernels release the GIL, so threads run in parallel."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from .progress import Progress, silent

Item = TypeVar("Item")
Output = TypeVar("Output")

_worker = threading.local()


def thread_count() -> int:
    """The number of cores that the process may use, or NUMBA_NUM_THREADS if that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "active", True))


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(
    work: Callable[[Item], Output], items: Iterable[Item], progress: Progress = silent, stage: str = ""
) -> list[Output]:
    """Call `work` on each item in the shared thread pool. A call from within the pool runs sequentially.

    Args:
        work: Called with each item. The first error is raised, and cancels the items that have not started.
        items: All are submitted at once.
        progress: Called after each item, on the calling thread.
        stage: The name that `progress` gets.

    Returns:
        The outputs, in the order of the items.
    """
    if getattr(_worker, "active", False):  # waiting for the pool from inside it could deadlock
        return [work(item) for item in items]
    futures = [_pool(thread_count()).submit(work, item) for item in items]
    outputs = []
    try:
        for future in futures:
            outputs.append(future.result())
            progress(stage, len(outputs) / len(futures))
    finally:
        for future in futures:
            future.cancel()
    return outputs


def shares(count: int) -> list[slice]:
    """Split `range(count)` into consecutive slices of nearly equal length, at most one for each thread."""
    pieces = min(thread_count(), count)
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]
