"""File signatures, which tell whether files have changed without reading their content."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import PathLike, visible_entries
from .images.headers import data_files_of


def file_signature(paths: Iterable[Path], *values: Any) -> str | None:
    """Hash the size, times and inode of some files, together with other values.

    Args:
        paths: Files, or folders of files. The data files of a detached header (.mhd, .nhdr, .hdr) are included.
        *values: Anything with a stable `repr` that the signature should also depend on.

    Returns:
        The signature, or None if a file cannot be examined. Callers must treat None as changed.
    """
    try:
        states = [file.stat() for path in paths for file in _files_of(path)]
    except (OSError, InputError, ValueError):
        return None
    metadata = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino) for state in states]
    return hashlib.sha256(ascii((metadata, values)).encode()).hexdigest()


class FileVersion:
    """A file as it is now."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path).absolute()
        self._signature = file_signature([self._path])

    def delete_if_unchanged(self) -> None:
        """Delete the file, unless it has been changed or replaced since, or cannot be deleted."""
        if self._signature and self._signature == file_signature([self._path]):
            with suppress(OSError):
                self._path.unlink()


def _files_of(path: Path) -> list[Path]:
    return visible_entries(path) if path.is_dir() else [path, *data_files_of(path)]
