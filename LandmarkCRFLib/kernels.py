"""Decorators for the numba-compiled loops."""

from functools import partial
from typing import Any

import numba

kernel: Any = partial(numba.njit, cache=True, nogil=True)
"""Compiles on first use, caches the machine code on disk and releases the GIL. Takes further numba options."""

inlined: Any = partial(numba.njit, inline="always")
"""For a function that only kernels call."""
