"""Stops glibc's allocator from returning freed memory to the system while a network trains."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_LARGEST_BLOCK = 32 << 20  # where glibc's own adjustment of the second ends; it sets the first to twice that


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """Keep freed memory in the process until the block ends. Does nothing without glibc.

    Otherwise, page faults on large temporaries take about a quarter of a training step.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _LARGEST_BLOCK)
    libc.mallopt(_TRIM_THRESHOLD, 1 << 30)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_BLOCK)
        libc.malloc_trim(0)
