"""Verifying the checksums of gzip and zlib streams.

ITK and libtiff stop decompressing once they have enough pixels, so they never reach the checksum at a stream's end.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ...errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_CHUNK_BYTES = 1 << 18


def is_gzip(path: Path) -> bool:
    """Whether the file at `path` starts with the gzip magic number."""
    with path.open("rb") as file:
        return file.read(2) == _GZIP_MAGIC


def has_checksum_of(path: Path, start: int, content: Iterable[bytes | np.ndarray]) -> bool:
    """Whether the stream from byte `start` to the end of `path` ends in the checksum of the buffers in `content`.

    True proves that pixels were decoded correctly, without decompressing them again. False proves nothing, since the
    reader may have converted them.
    """
    with path.open("rb") as file:
        file.seek(start)
        has_crc = file.read(2) == _GZIP_MAGIC
        file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
        trailer = file.read()
    update = zlib.crc32 if has_crc else zlib.adler32
    checksum, length = update(b""), 0
    for part in (np.frombuffer(one, np.uint8).data for one in content):
        checksum, length = update(part, checksum), length + part.nbytes
    if has_crc:
        return trailer == checksum.to_bytes(4, "little") + (length % 2**32).to_bytes(4, "little")
    return trailer[-4:] == checksum.to_bytes(4, "big")


def decompressed_chunks(path: Path, start: int = 0) -> Iterator[bytes]:
    """Yield the content of the gzip or zlib stream at byte `start` of `path`, and of the gzip members that follow it.

    Raises `InputError` if a stream is cut off or fails its checksum.
    """
    with path.open("rb") as file:
        file.seek(start)
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        while True:
            compressed = stream.unconsumed_tail or file.read(_CHUNK_BYTES)
            try:
                chunk = stream.decompress(compressed, 16 * _CHUNK_BYTES)
            except zlib.error as error:
                raise damaged(path) from error
            yield chunk
            if stream.eof:
                end = file.seek(-len(stream.unused_data), os.SEEK_CUR)
                if file.read(2) != _GZIP_MAGIC:
                    return
                file.seek(end)
                stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            elif not compressed and not chunk:
                raise InputError(f"{path}: the file ends within its compressed data")


def decompressed_length(path: Path, start: int = 0) -> int:
    """The number of bytes that `decompressed_chunks` yields. Raises as it does."""
    return sum(map(len, decompressed_chunks(path, start)))


def damaged(path: Path) -> InputError:
    """The error for a file that fails its checksum."""
    return InputError(f"{path}: the file is damaged, as its data fail their checksum; restore it from another copy")
