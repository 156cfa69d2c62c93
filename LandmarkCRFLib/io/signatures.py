"""File signatures, which tell whether files have changed without reading their content."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import suffix_of, visible_entries

_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.*?)\s*$", re.MULTILINE | re.IGNORECASE)
_LONGEST_HEADER = 1 << 20


def file_signature(paths: Iterable[Path], *values: Any) -> str | None:
    """Hash the size, times and inode of some files, together with other values.

    Args:
        paths: Files, or folders of files. The data file of a detached header (.mhd, .nhdr) is included.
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


def _files_of(path: Path) -> list[Path]:
    if path.is_dir():
        return visible_entries(path)
    if suffix_of(path) not in (".mhd", ".nhdr"):
        return [path]
    with path.open("rb") as file:
        names = _DATA_FILE.findall(file.read(_LONGEST_HEADER))
    return [path, *(path.parent / os.fsdecode(name) for name in names)]  # a list or pattern of names fails in `stat`
