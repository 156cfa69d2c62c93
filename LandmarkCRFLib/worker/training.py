"""The worker's tasks for checking a data set and training on it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..data.check import refuse_if_wrong
from ..data.dataset import read_split
from ..data.destinations import require_model_destination
from ..errors import CheckpointError
from ..progress import Progress
from . import localizing, segmenting


def check(folder: str, split: str | None, masks: bool, progress: Progress) -> list[str]:
    """The data check's warnings; with `masks`, also the cases without any. Raises `InputError` for unusable data."""
    dataset = read_split(folder, split or None, "train")
    warnings = [str(finding) for finding in refuse_if_wrong(dataset)]
    masked = set(dataset.masked_cases() if masks else dataset.cases)
    return warnings + [f"{case.name}: has no masks" for case in dataset.cases if case not in masked]


def model(path: str, **options: Any) -> dict[str, Any]:
    """Train a model, save it to `path`, and describe it. `options` are `folder`, `split` and those of `train`."""
    from ..training.pipeline import train

    require_model_destination(Path(path))
    _train(train, Path(path), **options)
    return localizing.describe(path, options["progress"])


def segmenter(path: str, **options: Any) -> dict[str, Any]:
    """Like `model`, for a segmenter."""
    from ..segmentation.training import train_segmenter

    require_model_destination(Path(path), "segmenter")
    _train(train_segmenter, Path(path), **options)
    return segmenting.describe(path, options["progress"])


def _train(train: Callable[..., Any], path: Path, folder: str, split: str | None, **options: Any) -> None:
    """Train and save. Resumes from the checkpoint beside `path`, and starts anew if this run cannot use that."""
    options["progress"]("Reading the training set", 0.0)
    dataset, checkpoint = read_split(folder, split or None, "train"), path.with_name(f".{path.name}.checkpoint")
    try:
        trained = train(dataset, checkpoint=checkpoint, **options)
    except CheckpointError:
        if not checkpoint.is_file():
            raise
        checkpoint.unlink()
        trained = train(dataset, checkpoint=checkpoint, **options)
    trained.save(path)
    checkpoint.unlink(missing_ok=True)  # trees, trained after a cancelled network, leave it behind
