"""The ready models, which ship inside the package. Slicer imports this, so it needs the standard library alone."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .errors import InputError

READY_FOLDER = Path(__file__).resolve().parent / "model" / "ready"
_FILES = ("model.lcrf", "segmenter.lcrf", "example.nii.gz")


@dataclass(frozen=True)
class ReadyModel:
    """A model, with its segmenter and an image to try them on.

    Attributes:
        name: Stands for its files wherever a model or a segmenter is asked for.
        title: What it finds, and in which images.
        model: The model's file.
        segmenter: The segmenter's file.
        example: The image.
        example_credit: Its source and licence, to be shown with it.
    """

    name: str
    title: str
    model: Path
    segmenter: Path
    example: Path
    example_credit: str = ""


def _packaged(name: str, title: str, example_credit: str) -> ReadyModel:
    model, segmenter, example = (READY_FOLDER / name / file for file in _FILES)
    return ReadyModel(name, title, model, segmenter, example, example_credit)


_SPIDER = "Scan adapted from SPIDER (van der Graaf et al., doi:10.1038/s41597-024-03090-w), CC BY 4.0."

READY_MODELS: Mapping[str, ReadyModel] = {
    each.name: each for each in [_packaged("lumbar-mr", "Lumbar discs in sagittal MR", _SPIDER)]
}


def ready_model(name_or_path: str | os.PathLike[str]) -> ReadyModel | None:
    """The ready model of that name, in any letter case, or None for a path.

    A file of that name in the current folder comes first, as it did before the model was shipped. A folder does not.

    Raises:
        InputError: For a bare name that is neither a file nor a ready model, and does not end in `.lcrf`.
    """
    path = Path(name_or_path)
    # Unlike the methods of `Path`, those of `os.path` raise no error for an unreadable folder or too long a name.
    if path.name != str(path) or path.suffix.lower() == ".lcrf" or os.path.isfile(path):  # noqa: PTH113
        return None
    if ready := READY_MODELS.get(path.name.lower()):
        return ready
    cause = "Is a directory" if os.path.isdir(path) else "No such file"  # noqa: PTH112
    raise InputError(
        f"{path}: {cause}, and no ready model has that name; the ready ones are: {', '.join(READY_MODELS)}"
    )


def model_path(name_or_path: str | os.PathLike[str]) -> Path:
    """The file of the ready model of that name, or else the path itself. Raises as `ready_model`."""
    return ready.model if (ready := ready_model(name_or_path)) else Path(name_or_path)


def segmenter_path(name_or_path: str | os.PathLike[str]) -> Path:
    """The segmenter's file of the ready model of that name, or else the path itself. Raises as `ready_model`."""
    return ready.segmenter if (ready := ready_model(name_or_path)) else Path(name_or_path)


def refuse_packaged(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if `path` is an existing file of a ready model. A rebuild saves elsewhere and copies."""
    target = Path(os.path.realpath(path))
    if target.is_relative_to(READY_FOLDER) and target.is_file():
        raise InputError(f"{path}: belongs to a ready model, so nothing is written over it; save under another name")
