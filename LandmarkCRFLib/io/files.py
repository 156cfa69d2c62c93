"""Reading text, and writing files so that a failure never damages an earlier one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from ..limits import MAX_TEXT_BYTES
from ..names import natural_key

PathLike = str | os.PathLike[str]

SEGMENTATION_SUFFIXES = (".seg.nrrd", ".seg.nhdr")
_DOUBLE_SUFFIXES = (".nii.gz", ".mrk.json", *SEGMENTATION_SUFFIXES)


def suffix_of(path: Path) -> str:
    """The extension in lower case, with both parts of one such as `.nii.gz`."""
    name = path.name.lower()
    return next((suffix for suffix in _DOUBLE_SUFFIXES if name.endswith(suffix)), path.suffix.lower())


def stem_of(path: Path) -> str:
    """The name without its extension. The last part of a dotted number, such as a DICOM UID, is no extension."""
    suffix = suffix_of(path)
    return path.name if suffix[1:].isdigit() or path.is_dir() else path.name[: len(path.name) - len(suffix)]


@contextmanager
def reporting_errors(path: PathLike) -> Iterator[None]:
    """Turn the system's refusal to show a file into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from error


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, without hidden files such as the `._` twins that macOS leaves."""
    with reporting_errors(folder):
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$", "__MACOSX"))]
    return sorted(entries, key=lambda entry: natural_key(entry.name))


def read_text(path: Path) -> str:
    with reporting_errors(path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES >> 20} MB")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')") from error


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which takes the place of `path` if the block succeeds."""
    path = Path(path)
    temporary = path.with_name(f".partial-{os.urandom(6).hex()}{suffix_of(path)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could leave the new name with no content
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
