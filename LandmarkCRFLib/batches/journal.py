"""Which cases of a batch are done, from what, and with which answer. It lets a batch resume, and feeds its tables."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from ..data.outputs import Prediction
from ..io.files import atomic_write


class Record(msgspec.Struct, frozen=True):
    """What the tables need to know of a case."""

    prediction: Prediction | None = None
    proven: bool = True
    placed: dict[str, bool] = {}  # for each structure, whether its landmark was
    measures: dict[str, tuple[float, float, str]] = {}


class Entry(msgspec.Struct, frozen=True):
    case: str
    stamp: str | None  # of all that the answer depends on
    files: dict[str, str | None]  # name -> checksum
    record: Record


class Journal(Mapping[str, Entry]):
    """A file with one line a case, of which the last counts. Only each line's place is held in memory.

    A line that a crash has cut off is passed over, so its case is done again.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._places: dict[str, int] = {}
        self._file: BinaryIO | None = None
        if path.exists() and self._scan() > 2 * len(self._places):
            with atomic_write(path) as temporary, temporary.open("wb") as file:
                file.writelines(self._line(case) for case in self)
                self.close()
            self._scan()

    def __getitem__(self, case: str) -> Entry:
        return _decoded(self._line(case))

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def add(self, entry: Entry) -> None:
        line, file = _encoded(entry) + b"\n", self._opened()
        file.seek(0, os.SEEK_END)
        file.write(b"\n" + line)  # the line before may lack its end
        file.flush()
        self._places[entry.case] = file.tell() - len(line)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _opened(self) -> BinaryIO:
        self._file = self._file or self._path.open("a+b")
        return self._file

    def _line(self, case: str) -> bytes:
        place, file = self._places[case], self._opened()
        file.seek(place)
        return file.readline()

    def _scan(self) -> int:
        """Find each case's line, and count the lines."""
        place = count = 0
        with self._path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    if line.endswith(b"\n"):
                        self._places[_decoded(line).case] = place
                        count += 1
                place += len(line)
        return count


def _encoded(entry: Entry) -> bytes:
    """By the standard library, whose JSON keeps NaN and file names that are no valid Unicode."""
    return json.dumps(msgspec.to_builtins(entry, enc_hook=lambda value: value.tolist())).encode()


def _decoded(line: bytes) -> Entry:
    return msgspec.convert(json.loads(line), Entry, dec_hook=lambda _, value: np.array(value, float))
