"""The progress callback that long-running functions take."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the current stage's name and the finished fraction (0..1) of the whole job. Raising cancels the job."""


def silent(stage: str, done: float) -> None:
    """The default callback, which ignores the progress."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """A callback for a sub-job, which maps its 0..1 to `start`..`end` and passes that on to `progress`."""
    return lambda stage, done: progress(stage, start + (end - start) * done)
