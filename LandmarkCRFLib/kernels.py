"""Decorators for the numba-compiled loops."""

from functools import partial
from typing import Any

import numba

from .kernel_cache import KernelCache


def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile `function` on first use, release the GIL in it, and cache its machine code. Takes numba's `options`."""
    if function is None:
        return partial(kernel, **options)
    dispatcher: Any = numba.njit(function, nogil=True, **options)
    dispatcher._cache = KernelCache(dispatcher)  # numba has no public way to give one function another cache
    return dispatcher


inlined: Any = partial(numba.njit, inline="always")
"""For a function that only kernels call."""
