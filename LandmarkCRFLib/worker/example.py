"""The worker's tasks on phantoms: the example, and the first run after an install."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..data.dataset import read_dataset
from ..data.phantoms import spine_phantom, write_phantom_dataset
from ..errors import InputError
from ..io.files import require_writable, scratch_folder
from ..model.model_file import load_model
from ..progress import Progress, part
from ..segmentation.segmenter_file import load_segmenter
from ..segmentation.training import train_segmenter
from ..training.pipeline import train
from .trained_files import load_cached

_SMALL_SEGMENTER = {"steps": 150, "widths": [16, 16]}


def _trained_on_phantoms(
    learn: Callable[..., Any],
    count: int,
    dimension: int,
    settings: Mapping[str, Any],
    scratch: Path,
    progress: Progress,
) -> Any:
    with scratch_folder(scratch) as folder:
        dataset = read_dataset(write_phantom_dataset(folder, count, dimension, masks=learn is train_segmenter))
        return learn(dataset, settings=settings, progress=progress)


def warm_up(folder: str, torch: bool, progress: Progress) -> bool:
    """Train and predict on phantoms in `folder`, to fill numba's cache.

    Returns whether `torch` is set and can compute on a GPU.
    """
    for dimension, start, end in ((2, 0.0, 0.85), (3, 0.85, 1.0)):
        share = part(lambda _stage, done: progress("Compiling", done), start, end)
        share("", 0.0)
        model = _trained_on_phantoms(train, 6, dimension, {"effort": 0.05}, Path(folder), share)
        image, positions = spine_phantom(0, dimension, crop=False)
        first = model.names[0]
        result = model.predict(image).resolve({first: positions[first]})
        _ = result.confidence, result.alternatives(), result.heatmap(first)
    if not torch:
        return False
    from ..networks.device import best_device

    return best_device().is_gpu


def _train_unless_present(
    path: str, load: Callable[[Path], Any], learn: Callable[..., Any], settings: Mapping[str, Any], progress: Progress
) -> None:
    try:
        load_cached(path, load)
    except InputError:  # not there yet, or from a version with another format
        require_writable(Path(path).parent, Path(path))
        progress("Generating phantoms", 0.0)
        _trained_on_phantoms(learn, 12, 3, settings, Path(path).parent, progress).save(path)


def localizer(model: str, seed: int, progress: Progress) -> sitk.Image:
    """Train a model on phantoms unless the file `model` holds one, and return the unseen phantom of that seed."""
    _train_unless_present(model, load_model, train, {"effort": 0.3}, progress)
    return spine_phantom(seed, 3)[0]


def segmenter(path: str, progress: Progress) -> None:
    """Train a small segmenter on phantoms, unless the file `path` holds one."""
    _train_unless_present(path, load_segmenter, train_segmenter, _SMALL_SEGMENTER, progress)
