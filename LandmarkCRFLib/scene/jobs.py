"""Work that goes on while the window stays alive."""

import logging
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_LEAP = 0.15  # resumed work skips ahead, which says nothing of its pace


class Cancelled(Exception):
    """The job was cancelled, or its nodes left the scene."""


@dataclass
class Request:
    """One task for `cli/worker.py`."""

    task: str
    arguments: dict[str, Any] = field(default_factory=dict)
    span: tuple[float, float] = (0.0, 1.0)  # its part of the job's progress
    folder: Path | None = None  # packages other than the installed ones
    needsTorch: bool = False


Steps = Generator[Request, Any, T]
"""A job's body: it yields requests and is sent their answers. All between runs on the main thread."""


class Job(Generic[T]):
    """A running or waiting piece of work. `stage` and `progress` (0..1) say how far it is."""

    def __init__(self, steps: Steps[T], advance: Callable[[], None], cancel: Callable[["Job"], None]) -> None:
        self.steps, self._advance, self._cancel = steps, advance, cancel
        self.stage, self.progress = "", 0.0
        self.done = False
        self.error: Exception | None = None
        self._value: Any = None
        self._callbacks: list[Callable[[Job[T]], None]] = []
        self._firstReport: tuple[float, float] | None = None

    def wait(self) -> T:
        """Block until the job ends. Returns its result, or raises its error."""
        try:
            while not self.done:
                self._advance()
        except KeyboardInterrupt:
            self.cancel()
            raise
        if self.error:
            raise self.error
        return self._value

    def cancel(self) -> None:
        if not self.done:
            self._cancel(self)

    def whenDone(self, callback: Callable[["Job[T]"], None]) -> "Job[T]":
        """Call `callback(job)` on the main thread once the job has succeeded, failed or been cancelled."""
        if self.done:
            callback(self)
        else:
            self._callbacks.append(callback)
        return self

    @property
    def secondsLeft(self) -> float | None:
        """From the pace so far; None until that means something."""
        if self._firstReport is None:
            return None
        started, first = self._firstReport
        gained = self.progress - first
        return (time.monotonic() - started) * (1 - self.progress) / gained if gained > 0.03 else None

    def report(self, stage: str, progress: float) -> None:
        if self._firstReport is None or progress - self.progress > _LEAP:
            self._firstReport = time.monotonic(), progress
        self.stage, self.progress = stage, progress

    def finish(self, value: T | None, error: Exception | None) -> None:
        self.done, self._value, self.error = True, value, error

    def announce(self) -> None:
        while self._callbacks:
            try:
                self._callbacks.pop(0)(self)
            except Exception:  # it must not end another job's wait()
                logging.exception("A LandmarkCRF job's callback failed")
