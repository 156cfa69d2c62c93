"""What the worker can do. Positions are LPS, and answers hold nothing but plain values and SimpleITK images."""

import hashlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..data.check import refuse_if_wrong
from ..data.dataset import Dataset, has_splits, read_dataset
from ..data.images import open_image
from ..data.phantoms import spine_phantom, write_phantom_dataset
from ..data.scan import Scan, read_scan
from ..errors import InputError
from ..localization.model import Model
from ..localization.model_file import load_model
from ..localization.result import Result
from ..progress import Progress, part

KEPT_RESULTS = 4
_results: dict[tuple[str, str], Result] = {}  # as predicted, by image key and model digest; the oldest first


@lru_cache(maxsize=2)
def _load(path: Path, version: tuple[int, ...]) -> tuple[Model, str]:
    return load_model(path), hashlib.sha256(path.read_bytes()).hexdigest()


def _model(path: str) -> tuple[Model, str]:
    """The model as it now is on disk, and its digest."""
    try:
        status = Path(path).stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return _load(Path(path), (status.st_ino, status.st_mtime_ns, status.st_size))


def describe(model: str, progress: Progress) -> dict[str, Any]:
    loaded, digest = _model(model)
    expected = loaded.expected
    return {
        "path": model,
        "digest": digest,
        "names": tuple(loaded.names),
        "channels": tuple(loaded.channels),
        "unit": loaded.unit,
        "dimension": int(loaded.dimension),
        "radius": float(loaded.plan.radius),
        "cases": int(expected.cases),
        "success": float(expected.success),
        "meanError": None if expected.mean_error is None else float(expected.mean_error),
        "plan": loaded.plan.describe(),
    }


def _scan(images: Sequence[sitk.Image], name: str, picture: bool, model: Model, spacing_mm: float | None) -> Scan:
    """A node that came from a picture counts as one: its spacing is the file's DPI, not a measurement."""
    if not picture:
        return replace(read_scan(images, unit=model.unit), name=name)
    grid = replace(open_image(images[0]).grid, unit="px", is_picture=True)
    geometry = grid.geometry(name, model.unit, spacing_mm)
    return replace(read_scan(images, unit="px", spacing_mm=1.0), geometry=geometry, name=name)


def predict(
    key: str,
    model: str,
    images: Sequence[sitk.Image],
    name: str,
    picture: bool,
    spacing_mm: float | None,
    progress: Progress,
) -> None:
    """Run the appearance models, and keep the result for `solve` and `heatmap`."""
    progress("Localizing", 0.0)
    loaded, digest = _model(model)
    _results[key, digest] = loaded.predict(_scan(images, name, picture, loaded, spacing_mm))
    while len(_results) > KEPT_RESULTS:
        del _results[next(iter(_results))]


def _kept(key: str, digest: str) -> Result | None:
    if (key, digest) in _results:
        _results[key, digest] = _results.pop((key, digest))
    return _results.get((key, digest))


def solve(
    key: str,
    digest: str,
    pins: Mapping[str, Sequence[float] | None],
    conservative: float,
    alternative: int,
    progress: Progress,
) -> dict[str, Any] | None:
    """The answer under the user's choices, or None if the image has to be predicted again."""
    if (result := _kept(key, digest)) is None:
        return None
    geometry = result.geometry
    in_user = {
        name: None if lps is None else tuple(geometry.to_user(geometry.from_physical([lps]))[0])
        for name, lps in pins.items()
    }
    if pins or conservative:
        result = result.resolve(in_user, conservative=conservative)
    solutions = [result, *result.alternatives()] if alternative else [result]
    result = solutions[alternative % len(solutions)]
    rows = zip(result.positions, geometry.to_physical(result.points), strict=True)
    return {
        "positions": {name: None if np.isnan(lps[0]) else lps.tolist() for name, lps in rows},
        "confidence": result.confidence,
        "alternative": alternative % len(solutions),
        "alternatives": len(solutions) if alternative else None,
    }


def heatmap(key: str, digest: str, name: str, progress: Progress) -> sitk.Image | None:
    return None if (result := _kept(key, digest)) is None else result.heatmap(name)


def _training_cases(folder: str, split: str | None) -> Dataset:
    return read_dataset(folder, split or ("train" if has_splits(folder) else None))


def check(folder: str, split: str | None, progress: Progress) -> list[str]:
    """The data check's warnings. Plainly wrong data is refused."""
    return [str(finding) for finding in refuse_if_wrong(_training_cases(folder, split))]


def train(
    folder: str, model: str, split: str | None, settings: Mapping[str, Any] | None, seed: int, progress: Progress
) -> dict[str, Any]:
    from ..localization import training

    progress("Reading the training set", 0.0)
    training.train(_training_cases(folder, split), settings=settings, seed=seed, progress=progress).save(model)
    return describe(model, progress)


def _train_on_phantoms(count: int, dimension: int, effort: float, scratch: str, progress: Progress) -> Model:
    from ..localization import training

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        dataset = read_dataset(write_phantom_dataset(folder, count, dimension))
        return training.train(dataset, settings={"effort": effort}, progress=progress)


def compile_kernels(folder: str, progress: Progress) -> None:
    """Use everything once, so that numba's cache is full before the first real image."""
    for dimension, start, end in ((2, 0.0, 0.85), (3, 0.85, 1.0)):
        share = part(lambda _stage, done: progress("Compiling", done), start, end)
        share("", 0.0)
        model = _train_on_phantoms(6, dimension, 0.05, folder, share)
        image, positions = spine_phantom(0, dimension, crop=False)
        first = model.names[0]
        result = model.predict(image).resolve({first: positions[first]})
        _ = result.confidence, result.alternatives(), result.heatmap(first)


def example(model: str, seed: int, progress: Progress) -> sitk.Image:
    """Make sure that `model` holds a model of phantoms, and return a phantom that it has not seen."""
    try:
        _model(model)
    except InputError:  # not there yet, or from a version with another format
        progress("Drawing phantoms", 0.0)
        _train_on_phantoms(12, 3, 0.3, str(Path(model).parent), progress).save(model)
    return spine_phantom(seed, 3)[0]


TASKS: dict[str, Callable[..., Any]] = {
    task.__name__: task for task in (describe, predict, solve, heatmap, check, train, compile_kernels, example)
}
