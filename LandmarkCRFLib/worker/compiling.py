"""Telling the user when a task waits for numba, which compiles each kernel when it is first used."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from ..progress import Progress

COMPILING = "Compiling for this processor, the first time only"


class _CompilingProgress(event.Listener):
    """A progress callback that replaces the stage by `COMPILING` while numba compiles."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._stage, self._done = progress, "", 0.0
        self._depth = 0  # a kernel compiles those that it calls; numba's lock keeps other threads out

    def __call__(self, stage: str, done: float) -> None:
        self._stage, self._done = stage, done
        self._progress(COMPILING if self._depth else stage, done)

    def on_start(self, _event: Any) -> None:
        self._depth += 1
        self(self._stage, self._done)

    def on_end(self, _event: Any) -> None:
        self._depth -= 1
        self(self._stage, self._done)


@contextmanager
def reporting_compilation(progress: Progress) -> Iterator[Progress]:
    """A callback that passes reports on to `progress`, and says when a kernel is compiled within the block."""
    with event.install_listener("numba:compile", reporter := _CompilingProgress(progress)):
        yield reporter
