"""The worker's tasks for checking a data set and training on it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..data.check import refuse_if_wrong
from ..data.dataset import read_split
from ..data.destinations import require_model_destination
from ..errors import InputError
from ..progress import Progress
from . import localizing as worker_localizing
from . import segmenting as worker_segmenting


def check(folder: str, split: str | None, masks: bool, progress: Progress) -> list[str]:
    """The data check's warnings. Plainly wrong data is refused."""
    dataset = read_split(folder, split or None, "train")
    warnings = [str(finding) for finding in refuse_if_wrong(dataset)]
    masked = set(dataset.masked_cases() if masks else dataset.cases)
    return warnings + [f"{case.name}: has no masks" for case in dataset.cases if case not in masked]


def model(path: str, **options: Any) -> dict[str, Any]:
    from ..training.pipeline import train

    require_model_destination(Path(path))
    _train(train, Path(path), **options)
    return worker_localizing.describe(path, options["progress"])


def segmenter(path: str, **options: Any) -> dict[str, Any]:
    from ..segmentation.training import train_segmenter

    require_model_destination(Path(path), "segmenter")
    _train(train_segmenter, Path(path), **options)
    return worker_segmenting.describe(path, options["progress"])


def _train(train: Callable[..., Any], path: Path, folder: str, split: str | None, **options: Any) -> None:
    """Goes on from the checkpoint beside `path`. One of a run with other cases or settings is started anew."""
    options["progress"]("Reading the training set", 0.0)
    dataset, checkpoint = read_split(folder, split or None, "train"), path.with_name(f".{path.name}.checkpoint")
    try:
        trained = train(dataset, checkpoint=checkpoint, **options)
    except InputError as error:
        if not (checkpoint.is_file() and str(error).startswith(f"{checkpoint}:")):
            raise
        checkpoint.unlink()
        trained = train(dataset, checkpoint=checkpoint, **options)
    trained.save(path)
    checkpoint.unlink(missing_ok=True)  # trees, trained after a cancelled network, have not looked at it
