"""Runs work on all cores. Kernels release the GIL, so plain threads are enough."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from .progress import Progress, silent

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_worker = threading.local()


def thread_count() -> int:
    """All cores that the process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "active", True))


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(
    work: Callable[[Item], Answer], items: Iterable[Item], progress: Progress = silent, stage: str = ""
) -> list[Answer]:
    """`work` for each item, in order. Progress is reported on the calling thread; an error drops what is queued."""
    if getattr(_worker, "active", False):  # waiting for the pool from inside it could deadlock
        return [work(item) for item in items]
    futures = [_pool(thread_count()).submit(work, item) for item in items]
    answers = []
    try:
        for future in futures:
            answers.append(future.result())
            progress(stage, len(answers) / len(futures))
    finally:
        for future in futures:
            future.cancel()
    return answers


def shares(count: int) -> list[slice]:
    """`count` items in one consecutive piece for each thread."""
    pieces = min(thread_count(), count)
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]
