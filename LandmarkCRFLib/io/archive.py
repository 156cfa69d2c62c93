"""The file of a model, a segmenter or a checkpoint: a zip of `model.json` and plain .npy arrays. Reading runs no code.

It holds a tree of `components`. `model.json` has an object for each, with its `format`, `version`, fields and `parts`.
A component's arrays lie in the folder that its path in the tree names.
"""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..components import Component, Migrations, upgraded
from ..errors import InputError
from ..ready import refuse_packaged
from .files import PathLike, atomic_write

MAX_BYTES = 2_000_000_000
_MAX_HEADER_BYTES = 10_000_000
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


def format_of(path: PathLike) -> str | None:
    """The format of the file's root component, or None if it is no such file."""
    try:
        with zipfile.ZipFile(path) as file, file.open(_HEADER) as header:
            return msgspec.json.decode(header.read(_MAX_HEADER_BYTES), type=_Node).format
    except (OSError, *_DAMAGE):
        return None


def write_component(path: PathLike, root: Component) -> None:
    """Write a component tree. Entries carry a fixed date, so the same content is always the same bytes.

    Raises:
        InputError: If the file cannot be written, or is that of a ready model. An earlier file then stays as it was.
    """
    refuse_packaged(path)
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
            if sizes > MAX_BYTES or file.getinfo(_HEADER).file_size > _MAX_HEADER_BYTES:
                raise InputError(f"it unpacks to more than the limits ({MAX_BYTES / 1e9:g} GB in all)")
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
