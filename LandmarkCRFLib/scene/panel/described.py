"""What a chosen model's or segmenter's file holds."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic

from ..jobs import Job, T
from .activity import Activity


class Described(Generic[T]):
    """Asking also loads the file, so that it is ready when a button is pressed."""

    def __init__(self, title: str, start: Callable[[str], Job[T]], onNew: Callable[[T], None]) -> None:
        self._title, self._start, self._onNew = title, start, onNew
        self.info: T | None = None
        self._version: object = None

    def follow(self, path: str, installed: object, activity: Activity) -> None:
        """`installed` tells one install from the next, and is None while there is none."""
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
