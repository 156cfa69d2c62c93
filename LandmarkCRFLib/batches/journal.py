"""The journal of a batch: an append-only file of its finished cases, for resuming and for writing its tables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..io.files import atomic_write
from .journal_format import Entry, decode_entry, encode_entry


class Journal(Mapping[str, Entry]):
    """The entries of the file at `path`, by case. A case's last line counts, and only its offset is held in memory.

    A line that a crash cut off, or that has an unknown version, is ignored, so its case is computed again. Opening
    compacts a file in which most lines are superseded.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[str, int] = {}
        self._file: BinaryIO | None = None
        if path.exists() and self._scan() > 2 * len(self._offsets):
            with atomic_write(path) as temporary, temporary.open("wb") as file:
                file.writelines(self._line(case) for case in self)
                self.close()
            self._scan()

    def __getitem__(self, case: str) -> Entry:
        return decode_entry(self._line(case))

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, entry: Entry) -> None:
        """Append `entry`, which supersedes any earlier one of its case."""
        line, file = encode_entry(entry) + b"\n", self._opened()
        file.seek(0, os.SEEK_END)
        file.write(b"\n" + line)  # the line before may lack its end
        file.flush()
        self._offsets[entry.case] = file.tell() - len(line)

    def close(self) -> None:
        """Close the file. A later access opens it again."""
        if self._file:
            self._file.close()
            self._file = None

    def _opened(self) -> BinaryIO:
        self._file = self._file or self._path.open("a+b")
        return self._file

    def _line(self, case: str) -> bytes:
        offset, file = self._offsets[case], self._opened()
        file.seek(offset)
        return file.readline()

    def _scan(self) -> int:
        """Index the offset of each case's last line, and return the number of valid lines."""
        offset = count = 0
        with self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    if line.endswith(b"\n"):
                        self._offsets[decode_entry(line).case] = offset
                        count += 1
                offset += len(line)
        return count
