"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the current stage's name and the finished share (0..1) of the whole job. Raising stops the job."""


def silent(stage: str, done: float) -> None:
    """Report nothing."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a sub-job that spans `start`..`end` of the whole."""
    return lambda stage, done: progress(stage, start + (end - start) * done)
