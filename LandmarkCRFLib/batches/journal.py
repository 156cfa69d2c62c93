"""The journal of a batch: an append-only file of its cases, for resuming and for writing its tables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..io.files import atomic_write
from .journal_format import Entry, decode_entry, encode_entry


class Journal(Mapping[str, Entry]):
    """The entries of the file at `path`, by case. A case's last line counts, and only its offset is held in memory.

    Several processes may share the file if each holds one lock from `read_new_entries` to `close`. A line that a crash
    cut off, or that has an unknown version, is ignored, so its case is computed again.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._offsets: dict[str, int] = {}
        self._first_line, self._end, self._valid_lines = b"", 0, 0  # of the part that has been read

    def __getitem__(self, case: str) -> Entry:
        return decode_entry(self._line(case))

    def __contains__(self, case: object) -> bool:
        return case in self._offsets

    def __iter__(self) -> Iterator[str]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)

    def read_new_entries(self) -> Iterator[Entry]:
        """Index and yield the entries that this object has not seen: all of them if the file has been replaced."""
        if not self._path.exists():
            self._start_over(b"")
            return
        with self._path.open("rb") as file:
            if (first_line := file.readline()) != self._first_line or file.seek(0, os.SEEK_END) < self._end:
                self._start_over(first_line)
            file.seek(self._end)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                offset, self._end = self._end, self._end + len(line)
                with suppress(ValueError):
                    entry = decode_entry(line)
                    self._offsets[entry.case] = offset
                    self._valid_lines += 1
                    yield entry

    def add(self, entry: Entry) -> None:
        """Append `entry`, which supersedes any earlier one of its case."""
        line, file = encode_entry(entry) + b"\n", self._opened()
        file.seek(0, os.SEEK_END)
        file.write(b"\n" + line)  # the line before may lack its end
        file.flush()
        self._first_line, self._end = self._first_line or b"\n", file.tell()
        self._offsets[entry.case] = self._end - len(line)
        self._valid_lines += 1

    def compact(self) -> None:
        """Drop the superseded lines, if they are the majority. Call `read_new_entries` before any further access."""
        if self._valid_lines > 2 * len(self):
            with atomic_write(self._path) as temporary, temporary.open("wb") as file:
                # A random first line shows every reader that its offsets are out of date.
                file.write(f'"{os.urandom(8).hex()}"\n'.encode())
                file.writelines(self._line(case) for case in self)
                self.close()

    def close(self) -> None:
        """Close the file. A later access opens it again."""
        if self._file:
            self._file.close()
            self._file = None

    def _start_over(self, first_line: bytes) -> None:
        self._offsets, self._first_line, self._end, self._valid_lines = {}, first_line, 0, 0

    def _opened(self) -> BinaryIO:
        self._file = self._file or self._path.open("a+b")
        return self._file

    def _line(self, case: str) -> bytes:
        offset, file = self._offsets[case], self._opened()
        file.seek(offset)
        return file.readline()
