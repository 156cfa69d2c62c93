"""Jobs: work that the worker process does while Slicer's window stays responsive."""

import logging
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_RESUME_JUMP = 0.15  # a larger step in progress is resumed work, and restarts the estimate of the time left


class Cancelled(Exception):
    """The job was cancelled, or its nodes left the scene."""


@dataclass
class Request:
    """One call of a worker task. `task` is "module.function", for a module of `LandmarkCRFLib.worker`."""

    task: str
    arguments: dict[str, Any] = field(default_factory=dict)
    span: tuple[float, float] = (0.0, 1.0)  # its part of the job's progress
    folder: Path | None = None  # packages other than the installed ones
    needsTorch: bool = False


Steps = Generator[Request, Any, T]
"""A job's body: a generator that yields requests and is sent their answers. It runs on the main thread."""


def localSteps(work: Callable[[], T]) -> Steps[T]:
    """The steps of a job that asks nothing of the worker."""
    yield from ()
    return work()


class Job(Generic[T]):
    """Queued or running work, as the `start...` methods return it.

    Attributes:
        stage: What the worker is doing.
        progress: The part that is done, from 0 to 1.
        done: Whether it has succeeded, failed or been cancelled.
        error: The exception that has ended it, or None.
    """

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
        """Stop the job, whose `error` then is `Cancelled`. Does nothing if it is done."""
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
        """The remaining time at the rate so far; None until there is enough progress to estimate it."""
        if self._firstReport is None:
            return None
        started, first = self._firstReport
        gained = self.progress - first
        return (time.monotonic() - started) * (1 - self.progress) / gained if gained > 0.03 else None

    def report(self, stage: str, progress: float) -> None:
        """Record a progress report of the worker."""
        if self._firstReport is None or progress - self.progress > _RESUME_JUMP:
            self._firstReport = time.monotonic(), progress
        self.stage, self.progress = stage, progress

    def finish(self, value: T | None, error: Exception | None) -> None:
        """Mark the job as done, with its result or its error."""
        self.done, self._value, self.error = True, value, error

    def runCallbacks(self) -> None:
        """Call and remove the `whenDone` callbacks. Their exceptions are logged."""
        while self._callbacks:
            try:
                self._callbacks.pop(0)(self)
            except Exception:  # it must not end another job's wait()
                logging.exception("A LandmarkCRF job's callback failed")
