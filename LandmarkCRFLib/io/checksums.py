"""The record of the files that LandmarkCRF wrote into a folder, which tells them from files that a person saved."""

import hashlib
import os
from functools import cached_property
from pathlib import Path

from .files import read_text

_RECORD_NAME = ".landmarkcrf-outputs"


def is_output_folder(folder: Path) -> bool:
    """Whether LandmarkCRF has written results into `folder`."""
    return (folder / _RECORD_NAME).exists()


def file_checksum(path: Path) -> str:
    """The SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class ChecksumRecord:
    """A hidden file in `folder` with one checksum a line. It is read on first use, and only ever appended to."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _RECORD_NAME

    @cached_property
    def _checksums(self) -> set[str]:
        return set(read_text(self._path).split()) if self._path.exists() else set()

    def __contains__(self, path: Path) -> bool:
        """Whether `path` is a file whose content has been recorded."""
        return path.is_file() and file_checksum(path) in self._checksums

    def add(self, path: Path) -> None:
        """Record the content of the file at `path`. The entry is on the disk when this returns."""
        if (checksum := file_checksum(path)) not in self._checksums:
            with self._path.open("a", encoding="utf-8") as record:
                record.write(f"\n{checksum}")
                record.flush()
                os.fsync(record.fileno())
            self._checksums.add(checksum)
