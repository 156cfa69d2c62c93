"""The worker's tasks for localizing. Positions are LPS."""

from collections.abc import Mapping
from typing import Any

import SimpleITK as sitk

from ..geometry.landmarks import Positions
from ..model.model import Model
from ..model.model_file import load_model
from ..model.result import Result
from ..progress import Progress
from .inputs import in_lps, in_user_coordinates, loaded_from, scan_of

KEPT_RESULTS = 4
_results: dict[tuple[str, str], Result] = {}  # as predicted, by image key and model digest; the oldest first


def _model(path: str) -> tuple[Model, str]:
    return loaded_from(path, load_model)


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
        "localizer": loaded.plan.localizer,
        "plan": loaded.plan.describe(),
    }


def predict(key: str, model: str, image: Mapping[str, Any], progress: Progress) -> None:
    """Run the appearance models, and keep the result for `solve` and `heatmap`."""
    progress("Localizing", 0.0)
    loaded, digest = _model(model)
    _results[key, digest] = loaded.predict(scan_of(loaded.unit, **image))
    while len(_results) > KEPT_RESULTS:
        del _results[next(iter(_results))]


def _kept(key: str, digest: str) -> Result | None:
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
    """The answer under the user's choices, or None if the image has to be predicted again."""
    if (result := _kept(key, digest)) is None:
        return None
    geometry = result.geometry
    if pins or conservative:
        result = result.resolve(in_user_coordinates(pins, geometry), conservative=conservative)
    solutions = [result, *result.alternatives()] if alternative else [result]
    result = solutions[alternative % len(solutions)]
    return {
        "positions": in_lps(result.positions, result.points, geometry),
        "confidence": result.confidence,
        "alternative": alternative % len(solutions),
        "alternatives": len(solutions) if alternative else None,
    }


def heatmap(key: str, digest: str, name: str, progress: Progress) -> sitk.Image | None:
    return None if (result := _kept(key, digest)) is None else result.heatmap(name)
