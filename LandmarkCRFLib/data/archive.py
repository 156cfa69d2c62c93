"""The container of trained models: a zip of model.json and plain .npy arrays. Reading one runs no code."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from ..errors import InputError
from .files import PathLike, atomic_write

MOST_BYTES = 2_000_000_000
_MOST_HEADER_BYTES = 10_000_000
_HEADER = "model.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    msgspec.DecodeError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
    MemoryError,
)


class Signature(msgspec.Struct):
    """How every header begins."""

    format: str
    version: int


Header = TypeVar("Header", bound=Signature)


def write_archive(path: PathLike, header: Signature, groups: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Entries carry a fixed date, so the same content is always the same bytes."""
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), msgspec.json.format(msgspec.json.encode(header)))
        for group, arrays in groups.items():
            for name, array in arrays.items():
                with archive.open(f"{group}/{name}.npy", "w") as file:
                    np.lib.format.write_array(file, np.asarray(array, order="C"), allow_pickle=False)


class Archive:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def header(self, kind: type[Header]) -> Header:
        return msgspec.json.decode(self._archive.read(_HEADER), type=kind)

    def array(self, name: str, kind: str, *shape: int | None) -> np.ndarray:
        """A finite array of that numpy kind and, if one is given, that shape. Lengths given as None are free."""
        with self._archive.open(f"{name}.npy") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        fits = array.ndim == len(shape) and all(
            want in (None, got) for want, got in zip(shape, array.shape, strict=True)
        )
        if array.dtype.kind != kind or (shape and not fits) or (kind == "f" and not np.isfinite(array).all()):
            raise ValueError(f"{name} has the wrong shape or values")
        return np.asarray(array, order="C")


def format_of(path: PathLike) -> str | None:
    """What the file says that it is, or None if it is no archive of ours."""
    try:
        with zipfile.ZipFile(path) as file, file.open(_HEADER) as header:
            return msgspec.json.decode(header.read(_MOST_HEADER_BYTES), type=Signature).format
    except (OSError, *_DAMAGE):
        return None


@contextmanager
def open_archive(path: PathLike, expected: Signature) -> Iterator[Archive]:
    """Whatever goes wrong inside, the caller's own ValueError included, becomes one line that names the file."""
    path = Path(path)
    try:
        with zipfile.ZipFile(path) as file:
            sizes = sum(entry.file_size for entry in file.infolist())
            if sizes > MOST_BYTES or file.getinfo(_HEADER).file_size > _MOST_HEADER_BYTES:
                raise InputError(f"it unpacks to more than the limits ({MOST_BYTES / 1e9:g} GB in all)")
            archive = Archive(file)
            found = archive.header(Signature)
            if found.format != expected.format:
                raise InputError(f"it is a {found.format!r}, not a {expected.format!r}")
            if found.version != expected.version:
                remedy = "update LandmarkCRF" if found.version > expected.version else "train it again"
                raise InputError(
                    f"it has the format version {found.version}, and this release reads {expected.version}; {remedy}"
                )
            yield archive
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: not a {expected.format} file, or a damaged one ({cause})") from None
