"""Validating a model's or checkpoint's path before training starts."""

from pathlib import Path

from ..errors import InputError
from ..io.annotations.markups import MARKUPS_SUFFIXES
from ..io.annotations.tps import TPS_SUFFIX
from ..io.archive import format_of
from ..io.files import require_writable, suffix_of
from ..io.images.reader import IMAGE_SUFFIXES
from ..ready import refuse_packaged

_DATA_SUFFIXES = {*IMAGE_SUFFIXES, *MARKUPS_SUFFIXES, ".csv", TPS_SUFFIX, ".dcm", ".seg.nrrd"}


def require_model_destination(path: Path, kind: str = "model") -> None:
    """Check that a model or segmenter can be saved without overwriting anything but another of its kind.

    Args:
        path: Where it will be saved.
        kind: "model" or "segmenter".

    Raises:
        InputError: If the path is not writable, is a folder, is named like data, or holds another kind of file or
            a ready model.
    """
    refuse_packaged(path)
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
    """The checkpoint's path: `wanted`, or else `<output>.checkpoint`. Raises `InputError` if it is not writable.

    An existing file is not examined here. Training refuses one that is not its own checkpoint.
    """
    path = wanted or output.with_name(f"{output.name}.checkpoint")
    require_writable(path.parent, path)
    return path
