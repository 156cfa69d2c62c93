"""The container of trained models: a zip of model.json and plain .npy arrays. Reading one runs no code."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from ..components import Component, Migrations, upgraded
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


def write_component(path: PathLike, root: Component) -> None:
    """Write a component tree. Entries carry a fixed date, so the same content is always the same bytes.

    Raises:
        InputError: If the file cannot be written. An earlier file then stays as it was.
    """
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), msgspec.json.format(msgspec.json.encode(_header_of(root))))
        for name, array in _arrays_of(root):
            with archive.open(f"{name}.npy", "w") as file:
                np.lib.format.write_array(file, np.asarray(array, order="C"), allow_pickle=False)


@contextmanager
def open_component(path: PathLike, format: str, migrations: Migrations | None = None) -> Iterator[Component]:
    """Read a component tree whose root has that `format`, and upgrade it by `migrations`.

    Raises:
        InputError: If the file is unreadable, too large or of another format. Errors of the `with` block that mean
            wrong content, such as ValueError and KeyError, also become one line that names the file.
    """
    path = Path(path)
    try:
        with zipfile.ZipFile(path) as file:
            sizes = sum(entry.file_size for entry in file.infolist())
            if sizes > MOST_BYTES or file.getinfo(_HEADER).file_size > _MOST_HEADER_BYTES:
                raise InputError(f"it unpacks to more than the limits ({MOST_BYTES / 1e9:g} GB in all)")
            header = msgspec.json.decode(file.read(_HEADER))
            if (found := msgspec.convert(header, _Node).format) != format:
                raise InputError(f"it is a {found!r}, not a {format!r}")
            names = [name for name in file.namelist() if name.endswith(".npy")]
            arrays = {name.removesuffix(".npy"): _read_array(file, name) for name in names}
        yield upgraded(_component_of(header, arrays), migrations or {})
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path}: not a {format} file, or a damaged one ({cause})") from None


class _Node(msgspec.Struct):
    """The keys of a JSON object in the header that are not its component's fields."""

    format: str
    version: int
    parts: dict[str, dict[str, Any]] = {}


def _header_of(component: Component) -> dict[str, Any]:
    header = {"format": component.format, "version": component.version, **component.fields}
    parts = {name: _header_of(part) for name, part in component.parts.items()}
    return header | {"parts": parts} if parts else header


def _arrays_of(component: Component) -> Iterator[tuple[str, np.ndarray]]:
    yield from component.arrays.items()
    for folder, part in component.parts.items():
        yield from ((f"{folder}/{name}", array) for name, array in _arrays_of(part))


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def _component_of(header: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Component:
    node = msgspec.convert(header, _Node)
    fields = {key: value for key, value in header.items() if key not in _Node.__struct_fields__}
    whole = Component(node.format, node.version, fields, arrays)
    own = {name: array for name, array in arrays.items() if name.partition("/")[0] not in node.parts}
    parts = {name: _component_of(part, whole.arrays_under(name)) for name, part in node.parts.items()}
    return replace(whole, arrays=own, parts=parts)
