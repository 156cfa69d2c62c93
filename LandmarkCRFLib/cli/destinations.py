"""Refusing an output path before the long work starts, if it cannot be written or would replace a user's file."""

from pathlib import Path

from ..data.archive import format_of
from ..data.dataset import Dataset
from ..data.files import suffix_of
from ..data.images import IMAGE_SUFFIXES
from ..data.markups import MARKUPS_SUFFIXES
from ..data.outputs import require_writable
from ..errors import InputError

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


def sheet_destination(wanted: Path | None, dataset: Dataset) -> Path:
    """A contact sheet replaces only another one, and stays out of the data set, where it would count as an image."""
    from ..evaluation.drawing import is_sheet

    folder = dataset.folder.resolve()
    path = wanted or (folder.parent if Path.cwd().is_relative_to(folder) else Path())
    if wanted is None or suffix_of(path) != ".png":
        path /= f"{folder.name}-check.png"
    if path.parent.resolve().is_relative_to(folder):
        raise InputError(f"{path}: lies in the data set; choose another place with -o")
    require_writable(path.parent, path)
    if path.resolve().exists() and not is_sheet(path.resolve()):
        raise InputError(f"{path}: exists and is not a contact sheet; choose another name with -o")
    return path
