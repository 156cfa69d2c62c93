"""Where an image's voxels are stored: the text headers of NRRD and MetaImage, and the data file of a NIfTI pair."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..files import suffix_of
from .compression import decompressed_chunks, has_checksum_of

TEXT_HEADER_SUFFIXES = {".nrrd", ".nhdr", ".seg.nrrd", ".seg.nhdr", ".mha", ".mhd"}

_NRRD_FIELD = re.compile(rb"([a-zA-Z ]+): (.*)")
_META_FIELD = re.compile(rb"\s*(\w+)\s*[=:](.*)")
_LIST = re.compile(r"LIST(?:\s+(\d)D?)?")
_PATTERN = re.compile(r"(.*%\d*d.*?)\s+(-?\d+)\s+(-?\d+)(?:\s+(-?\d+))?(?:\s+(\d))?")
_LONGEST_HEADER = 1 << 24
_MOST_DATA_FILES = 100_000


@dataclass(frozen=True)
class TextHeader:
    """The fields of a NRRD or MetaImage header that say where and how the voxels are stored."""

    path: Path
    is_nrrd: bool
    lines: list[bytes]  # without those that name data files
    fields: dict[str, str]  # by name, in lower case and without spaces
    data_files: list[Path]  # empty if the voxels follow the header
    file_dimension: str  # of each data file, if the header states it
    length: int  # in bytes

    def naming(self, names: list[str]) -> bytes:
        """The header's text with `names` as its data files."""
        field, unit = ("data file: ", "") if self.is_nrrd else ("ElementDataFile = ", "D")
        if len(names) > 1 or self.file_dimension:
            names = [f"LIST {self.file_dimension}{unit}" if self.file_dimension else "LIST", *names]
        return b"\n".join([*self.lines, (field + "\n".join(names)).encode(), b""])

    def verify(self, voxels: np.ndarray) -> None:
        """Raise `InputError` unless compressed data pass their checksum and are the `voxels` that ITK has read."""
        if self.is_nrrd:
            is_compressed = self.fields.get("encoding", "").lower() in ("gz", "gzip")
        else:
            is_compressed = self.fields.get("compresseddata", "").startswith(("T", "t", "1"))
        if not is_compressed:
            return
        streams = [(file, self._data_start(file)) for file in self.data_files or [self.path]]
        if len(streams) == 1 and has_checksum_of(*streams[0], [voxels]):
            return
        length = total = 0
        for chunk in (chunk for stream in streams for chunk in decompressed_chunks(*stream)):
            length, total = length + len(chunk), total + _byte_sum(chunk)
        # Swapping bytes or axes keeps the sum. ITK reads garbage from a MetaImage with a wrong CompressedDataSize.
        if length < voxels.nbytes or (length == voxels.nbytes and total != _byte_sum(voxels.data)):
            raise InputError(f"{self.path}: the file is damaged, as its compressed data do not fit its header")

    def _data_start(self, file: Path) -> int:
        start = 0 if self.data_files else self.length
        if not self.is_nrrd:
            return max(start, int(self.fields.get("headersize", 0)))
        with file.open("rb") as data:
            data.seek(start)
            for _ in range(int(self.fields.get("lineskip", 0))):
                data.readline()
            return data.tell()


def _byte_sum(buffer: bytes | memoryview) -> int:
    return int(np.frombuffer(buffer, np.uint8).sum(dtype=np.uint64))


def read_text_header(path: Path) -> TextHeader:
    """Read the header of the NRRD or MetaImage file at `path`. It is left to ITK to refuse an invalid one."""
    is_nrrd = suffix_of(path) not in (".mha", ".mhd")
    lines, fields, names, file_dimension = [], {}, [], ""
    with path.open("rb") as file:
        while file.tell() < _LONGEST_HEADER and (line := file.readline(_LONGEST_HEADER)):
            if not (line := line.rstrip(b"\r\n")) and is_nrrd:
                break
            match = (_NRRD_FIELD if is_nrrd else _META_FIELD).match(line)
            key, value = (match[1].decode().lower().replace(" ", ""), _decoded(match[2])) if match else ("", "")
            if key not in ("datafile", "elementdatafile"):
                lines.append(line)
                fields[key] = value
                continue
            if listed := _LIST.fullmatch(value):
                names = [name for row in file.read(_LONGEST_HEADER).splitlines() if (name := _decoded(row))]
                file_dimension = listed[1] or ""
            elif pattern := _PATTERN.fullmatch(value):
                first, last, step = int(pattern[2]), int(pattern[3]), int(pattern[4] or 1) or 1
                numbers = range(first, last + (1 if step > 0 else -1), step)[:_MOST_DATA_FILES]
                names = [re.sub(r"%\d*d", lambda match: match[0] % n, pattern[1]) for n in numbers]  # noqa: B023
                file_dimension = pattern[5] or ""
            elif is_nrrd or value.upper() != "LOCAL":
                names = [value]
            if not is_nrrd:
                break  # it is a MetaImage's last field
        length = file.tell()
    files = [path.parent / name for name in names]
    if not is_nrrd and len(files) == 1 and not files[0].exists():  # ITK then looks for a compressed namesake
        namesakes = [files[0].parent / (files[0].name + suffix) for suffix in (".gz", ".Z")]
        if found := [file for file in namesakes if file.exists()][:1]:
            files, fields["compresseddata"], lines = found, "True", [*lines, b"CompressedData = True"]
    return TextHeader(path, is_nrrd, lines, fields, files, file_dimension, length)


def _decoded(text: bytes) -> str:
    try:
        return os.fsdecode(text.strip())
    except UnicodeDecodeError:  # only on Windows, where older programs write names in the system's code page
        return text.strip().decode("mbcs", errors="replace")


def data_files_of(path: Path) -> list[Path]:
    """The other files that hold the voxels of the image at `path`, whether or not they exist. Mostly there are none."""
    if suffix_of(path) == ".hdr":
        candidates = [path.with_suffix(suffix) for suffix in (".img", ".img.gz", ".IMG", ".IMG.GZ")]
        return [next(filter(Path.exists, candidates), candidates[0])]
    return read_text_header(path).data_files if suffix_of(path) in TEXT_HEADER_SUFFIXES else []
