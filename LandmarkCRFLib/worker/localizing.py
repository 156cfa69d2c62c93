"""The worker's tasks for localizing. Positions are LPS."""

from collections.abc import Mapping
from typing import Any

import SimpleITK as sitk

from ..geometry.landmarks import Positions
from ..model.model_file import load_model
from ..model.result import Result
from ..progress import Progress
from .inputs import in_lps, in_user_coordinates, scan_of
from .trained_files import file_info, load_cached

CACHED_RESULTS = 4
_results: dict[tuple[str, str], Result] = {}  # as predicted, by image key and model digest; the oldest first


def describe(model: str, progress: Progress) -> dict[str, Any]:
    """The fields of the scene's `ModelInfo` for the file `model`."""
    loaded, digest = load_cached(model, load_model)
    expected = loaded.expected
    return file_info(model, loaded, digest) | {
        "radius": float(loaded.plan.radius),
        "cases": int(expected.cases),
        "success": float(expected.success),
        "meanError": None if expected.mean_error is None else float(expected.mean_error),
        "localizer": loaded.plan.localizer,
        "mmPerUnit": loaded.mm_per_unit,
    }


def predict(key: str, model: str, image: Mapping[str, Any], progress: Progress) -> None:
    """Predict on `image`, the arguments of `scan_of`, and cache the result under `key` and the model's digest."""
    progress("Localizing", 0.0)
    loaded, digest = load_cached(model, load_model)
    _results[key, digest] = loaded.predict(scan_of(loaded.unit, **image))
    while len(_results) > CACHED_RESULTS:
        del _results[next(iter(_results))]


def _cached(key: str, digest: str) -> Result | None:
    """The cached result, which becomes the most recently used one; None if there is none."""
    if (key, digest) in _results:
        _results[key, digest] = _results.pop((key, digest))
    return _results.get((key, digest))


def solve(
    key: str,
    digest: str,
    pins: Positions,
    conservative: float,
    alternative: int,
    progress: Progress,
) -> dict[str, Any] | None:
    """Solve a cached prediction again under the user's choices.

    Args:
        key: The image's key, as given to `predict`.
        digest: The model file's digest.
        pins: By name, LPS positions to hold, or None for absent.
        conservative: From 0, as learned, to 1, where only pins are placed.
        alternative: The solution's rank, modulo their number. 0 is the best.
        progress: Not used.

    Returns:
        `positions`, `confidence`, the `sliceAxis` across which a slice model has searched a volume, `alternative` and,
        unless the best solution was asked for, the number of `alternatives`. None if the prediction is not cached.
    """
    if (result := _cached(key, digest)) is None:
        return None
    solutions = _solutions(result, pins, conservative, alternative)
    result = solutions[alternative % len(solutions)]
    return {
        "positions": in_lps(result.positions, result.points, result.geometry),
        "confidence": result.confidence,
        "sliceAxis": reformation.stack.axis if (reformation := result.state.reformation) else None,
        "alternative": alternative % len(solutions),
        "alternatives": len(solutions) if alternative else None,
    }


def shift(
    key: str,
    digest: str,
    pins: Positions,
    conservative: float,
    alternative: int,
    members: int,
    name: str | None,
    progress: Progress,
) -> dict[str, Any] | None:
    """The LPS `pins` of `Result.shift`, for the solution that `solve` gives. None if the prediction is not cached.

    If `name` is in no chain, all chains are shifted.
    """
    if (result := _cached(key, digest)) is None:
        return None
    solutions, names = _solutions(result, pins, conservative, alternative), list(result.positions)
    is_in_chain = any(names[landmark] == name for chain in result.solver.chains.landmarks for landmark in chain.flat)
    result = solutions[alternative % len(solutions)].shift(members, name if is_in_chain else None)
    positions = in_lps(result.positions, result.points, result.geometry)
    return {"pins": {pinned: positions[pinned] for pinned in result.pins}}


def _solutions(result: Result, pins: Positions, conservative: float, alternative: int) -> list[Result]:
    """The best solution under these choices, and its alternatives if one of them is asked for."""
    if pins or conservative:
        result = result.resolve(in_user_coordinates(pins, result.geometry), conservative=conservative)
    return [result, *result.alternatives()] if alternative else [result]


def heatmap(key: str, digest: str, name: str, progress: Progress) -> sitk.Image | None:
    """One landmark's heatmap from a cached prediction; None if that is not cached."""
    return None if (result := _cached(key, digest)) is None else result.heatmap(name)
