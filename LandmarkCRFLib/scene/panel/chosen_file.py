"""The model or segmenter that is chosen in the panel, and its description."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic

from ...errors import InputError
from ...ready import READY_MODELS
from ..jobs import Job, T
from ..trained_files import FileKind
from .activity import Activity
from .recent_files import RecentFiles
from .settings import Settings


class ChosenFile(Generic[T]):
    """Keeps `info` up to date with a setting. Describing a file also loads it, so the worker has it ready.

    Args:
        settings: The panel's.
        kind: Whether it is the model or the segmenter. Its noun, capitalized, is the setting's key.
        title: Shown beside the progress bar.
        startDescribe: Starts the job that describes a file.
        onNew: Gets each new description of a file that is no ready model's.
    """

    def __init__(
        self,
        settings: Settings,
        kind: FileKind,
        title: str,
        startDescribe: Callable[[str], Job[T]],
        onNew: Callable[[T], None],
    ) -> None:
        self._settings, self._kind, self._key, self._title = settings, kind, kind.noun.capitalize(), title
        self.startDescribe, self._onNew = startDescribe, onNew
        self.recent = RecentFiles(self._key)
        self.info: T | None = None
        self._version: object = None

    @property
    def reference(self) -> str:
        """A ready model's name, a path, or "" for none."""
        return self._settings[self._key]

    @property
    def isReady(self) -> bool:
        """Whether it is a ready model's."""
        return self.reference in READY_MODELS

    def set(self, file: str) -> None:
        """Choose a ready model's name, a path, or "". The old file and the new one become recent ones."""
        reference = file if file in ("", self.reference) else self._kind.reference(file)
        for path in (self.reference, reference):
            if path and path not in READY_MODELS:
                self.recent.add(path)
        self._settings[self._key] = reference

    def follow(self, installed: Path | None, activity: Activity) -> None:
        """Describe the file in the background if the choice, the file or the install has changed since the last call.

        `installed` is the install's folder, or None while there is none.
        """
        reference, version = self.reference, None
        with suppress(InputError, OSError, RuntimeError):  # the first release stored any text that was typed
            if installed and reference and (path := Path(self._kind.path(reference))).is_file():
                version = reference, path.stat().st_mtime_ns, installed

        def take(info: T) -> None:
            if version == self._version and reference == self.reference:
                self.info = info
                if not self.isReady:
                    self._onNew(info)

        if version != self._version:
            self._version, self.info = version, None
            if version:
                activity.run(self._title, lambda: self.startDescribe(reference), take, quiet=True)
