"""The description of the model or segmenter that is chosen in the panel."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic

from ..jobs import Job, T
from .activity import Activity


class ChosenFile(Generic[T]):
    """Keeps `info` up to date with a file. Describing it also loads it, so that the worker has it ready.

    Args:
        title: Shown beside the progress bar.
        start: Starts the job that describes the file at a path.
        onNew: Gets each new description.
    """

    def __init__(self, title: str, start: Callable[[str], Job[T]], onNew: Callable[[T], None]) -> None:
        self._title, self._start, self._onNew = title, start, onNew
        self.info: T | None = None
        self._version: object = None

    def follow(self, path: str, installed: object, activity: Activity) -> None:
        """Describe `path` in the background if it, its file or the install has changed since the last call.

        `installed` identifies the install, and is false while there is none.
        """
        try:
            version = (path, Path(path).stat().st_mtime_ns, installed) if installed and Path(path).is_file() else None
        except OSError:
            version = None

        def take(info: T) -> None:
            if version == self._version:
                self.info = info
                self._onNew(info)

        if version != self._version:
            self._version, self.info = version, None
            if version:
                activity.run(self._title, lambda: self._start(path), take, quiet=True)
