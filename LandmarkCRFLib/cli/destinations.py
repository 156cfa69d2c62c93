"""Refusing an output path before the long work starts, if it cannot be written or would replace a user's file."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ..data.archive import format_of
from ..data.cases import Case
from ..data.dataset import Dataset
from ..data.files import suffix_of
from ..data.images import IMAGE_SUFFIXES
from ..data.markups import MARKUPS_SUFFIXES
from ..data.outputs import OutputFolder
from ..errors import InputError

_DATA_SUFFIXES = {*IMAGE_SUFFIXES, *MARKUPS_SUFFIXES, ".csv", ".tps", ".dcm", ".seg.nrrd"}


class ReadyFolder(OutputFolder):
    """An output folder that is known to take the files `names`."""

    def __init__(self, folder: Path, inputs: Iterable[Case] = (), names: Iterable[str] = ()) -> None:
        require_writable(folder, folder)
        super().__init__(folder, inputs)
        recorded = self._recorded()
        for name in names:
            if (self.folder / name).exists():
                self._refuse_unless_ours(self.folder / name, recorded, "was changed or not written by LandmarkCRF")


def require_writable(folder: Path, wanted: Path) -> None:
    """Try a nameless file in the nearest folder that exists, which leaves nothing behind."""
    try:
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists() or place.is_symlink())
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"x")
    except OSError as error:
        raise InputError(f"{wanted}: cannot be written: {error.strerror}") from error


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
