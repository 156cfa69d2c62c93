"""File names, listing folders, reading text and atomic writing."""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..limits import MAX_TEXT_BYTES
from ..names import natural_key

PathLike = str | os.PathLike[str]

SEGMENTATION_SUFFIXES = (".seg.nrrd", ".seg.nhdr")
_DOUBLE_SUFFIXES = (".nii.gz", ".mrk.json", *SEGMENTATION_SUFFIXES)
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*%\ud800-\udfff]|^[ .~-]|[ .]\Z')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\.|\Z)", re.IGNORECASE)
_LONGEST_NAME = 120  # bytes, which leaves room for a second name and an extension


def suffix_of(path: Path) -> str:
    """The extension in lower case, with both parts of one such as `.nii.gz`."""
    name = path.name.lower()
    return next((suffix for suffix in _DOUBLE_SUFFIXES if name.endswith(suffix)), path.suffix.lower())


def stem_of(path: Path) -> str:
    """The name without its extension. The last part of a dotted number, such as a DICOM UID, is no extension."""
    suffix = suffix_of(path)
    return path.name if suffix[1:].isdigit() or path.is_dir() else path.name[: len(path.name) - len(suffix)]


def safe_name(name: str) -> str:
    """Percent-encode `name` into one valid path component on any system. Different names stay different."""
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) or "%"
    if _WINDOWS_DEVICE.match(safe):
        safe = f"%{ord(safe[0]):02X}{safe[1:]}"
    if len(encoded := safe.encode()) > _LONGEST_NAME:
        safe = f"{encoded[: _LONGEST_NAME - 17].decode(errors='ignore')}%{hashlib.sha256(encoded).hexdigest()[:16]}"
    return safe


@contextmanager
def reporting_errors(path: PathLike) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names the failing file, or else `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from error


def visible_entries(folder: Path) -> list[Path]:
    """The entries of `folder` in natural order, without hidden files, Office lock files and macOS metadata."""
    with reporting_errors(folder):
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$", "__MACOSX"))]
    return sorted(entries, key=lambda entry: natural_key(entry.name))


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark.

    Raises:
        InputError: If it cannot be read, is not UTF-8 or exceeds `MAX_TEXT_BYTES`.
    """
    with reporting_errors(path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES >> 20} MB")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')") from error


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file. Raises `InputError` as `read_text` does, and for wrong syntax."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "; put a text with backslashes in single quotes" if "\\" in text else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from error


def unique_path(folder: Path, prefix: str, suffix: str = "") -> Path:
    """A path in `folder` with a random name between `prefix` and `suffix`. Nothing is created.

    Use it instead of `tempfile` in a user's folder: on Windows, `tempfile` retries for ever where it may not write.
    """
    return folder / f"{prefix}{os.urandom(6).hex()}{suffix}"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new private folder in `parent`, and delete it after the block. Raises `OSError` if it cannot be made."""
    folder = unique_path(parent, "landmarkcrf-")
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def probe_folder(folder: Path) -> None:
    """Write a file of one byte in `folder`, and delete it. Raises `OSError` if that fails."""
    probe = unique_path(folder, ".partial-")
    probe.touch(exist_ok=False)
    try:
        probe.write_bytes(b"x")
    finally:
        probe.unlink()


def require_writable(folder: Path, wanted: Path) -> None:
    """Raise `InputError`, naming `wanted`, unless a file can be written in `folder` or its nearest existing parent."""
    try:
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists() or place.is_symlink())
        probe_folder(nearest)
    except OSError as error:
        raise InputError(f"{wanted}: cannot be written: {error.strerror}") from error
    except StopIteration:  # on Windows
        raise InputError(f"{wanted}: cannot be written: no such drive") from None


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Write a file under a temporary name and rename it on success, so that a failure keeps the earlier file.

    Args:
        path: The final path. Missing folders are created.

    Yields:
        The temporary path to write to, which has the same extension.

    Raises:
        InputError: For any `OSError`, including one in the block.
    """
    path = Path(path)
    temporary = unique_path(path.parent, ".partial-", suffix_of(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # otherwise a power cut could leave an empty file under the final name
            temporary.replace(path)
        finally:
            with suppress(OSError):  # Windows keeps a file that ITK has left open, and the first error matters
                temporary.unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_text(path: PathLike, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 and with its line endings unchanged. Raises as `atomic_write`."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
