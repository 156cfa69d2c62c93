"""Refusing an output path before the long work starts, if it cannot be written or would replace a user's file."""

from pathlib import Path

from ..errors import InputError
from ..io.annotations.markups import MARKUPS_SUFFIXES
from ..io.archive import format_of
from ..io.files import suffix_of
from ..io.images.reader import IMAGE_SUFFIXES
from .outputs import require_writable

_DATA_SUFFIXES = {*IMAGE_SUFFIXES, *MARKUPS_SUFFIXES, ".csv", ".tps", ".dcm", ".seg.nrrd"}


def require_model_destination(path: Path, kind: str = "model") -> None:
    """A model replaces only another model, and a segmenter another segmenter."""
    require_writable(path.parent, path)
    existing = path.resolve()  # `new/../file` exists as soon as the folder `new` is made
    if existing.is_dir():
        raise InputError(f"{path}: is a folder; name the {kind}'s file, such as {path / kind}.lcrf")
    if suffix_of(path) in _DATA_SUFFIXES:
        raise InputError(f"{path}: is the name of an image or an annotation; end a {kind}'s name in .lcrf")
    found = format_of(existing) if existing.is_file() else None
    if existing.exists() and found != f"landmarkcrf-{kind}" and (found or suffix_of(path) != ".lcrf"):
        raise InputError(f"{path}: exists and is not a {kind}, so nothing is written over it")


def checkpoint_destination(wanted: Path | None, output: Path) -> Path:
    """Training refuses a file there that is not its own checkpoint."""
    path = wanted or output.with_name(f"{output.name}.checkpoint")
    require_writable(path.parent, path)
    return path
