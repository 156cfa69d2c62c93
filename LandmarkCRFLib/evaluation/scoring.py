"""Comparing a model's answers with a data set's annotations."""

import math
from collections.abc import Sequence

import numpy as np

from ..data.cases import Case
from ..data.dataset import Dataset
from ..data.outputs import Prediction
from ..errors import InputError
from ..model.model import Model
from ..names import name_key
from ..progress import Progress, silent
from .batch import prediction_of, read_ahead
from .metrics import Comparison, Outcomes
from .report import Report


def evaluate(
    model: Model,
    dataset: Dataset,
    radius: float | None = None,
    *,
    conservative: float = 0.0,
    progress: Progress = silent,
) -> Report:
    """Predict every case and score it. `radius` is in mm if all cases have a pixel size; None takes the model's own."""
    require_valid_radius(radius)
    if not set(map(name_key, model.names)) & set(map(name_key, dataset.names)):
        raise InputError(f"{dataset.folder}: has none of the model's landmarks, such as {model.names[0]!r}")
    predictions = predict_dataset(model, dataset, progress, conservative)
    return score(dataset, predictions, [model.plan.radius] * len(dataset), radius)


def require_valid_radius(radius: float | None) -> None:
    if radius is not None and not 0 < radius < math.inf:
        raise InputError(f"the radius must be a positive number, not {radius}")


def predict_dataset(model: Model, dataset: Dataset, progress: Progress, conservative: float = 0.0) -> list[Prediction]:
    """A case that cannot be read stops the work, since figures without it would mislead."""
    predictions = []
    for case, scan in read_ahead(model, dataset.cases):
        predictions.append(prediction_of(case, model.predict(scan.result(), conservative=conservative)))
        progress("Predicting", len(predictions) / len(dataset))
    return predictions


def score(
    dataset: Dataset,
    predictions: Sequence[Prediction],
    model_radii: Sequence[float],
    radius: float | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """Score one prediction for each case, in the data set's order. `model_radii` are in the models' unit."""
    if not dataset.cases:
        raise InputError(f"{dataset.folder}: no case is left to score")
    notes = list(notes)
    scales = [prediction.geometry.mm_per_unit for prediction in predictions]
    in_mm = None not in scales
    if any(scales) and not in_mm:
        notes.append(
            f"Errors and the radius are in pixels: {dataset.cases[scales.index(None)].name!r} has no spacing_mm."
        )
    answered = set.intersection(*(set(map(name_key, prediction.names)) for prediction in predictions))
    if unlearned := [name for name in dataset.names if name_key(name) not in answered]:
        notes.append(f"Counted as predicted absent where the model has not learned them: {', '.join(unlearned)}.")

    comparisons = [
        _compare(dataset, case, prediction, model_radius, scale if scale and in_mm else 1.0)
        for case, prediction, model_radius, scale in zip(dataset.cases, predictions, model_radii, scales, strict=True)
    ]
    outcomes = Outcomes(comparisons, radius, in_mm=in_mm)
    landmarks = {name: outcomes.scores([index]) for index, name in enumerate(dataset.names)}
    unit, patients = "mm" if in_mm else "px", tuple(case.patient for case in dataset.cases)
    return Report(unit, outcomes.scores(), landmarks, tuple(notes), tuple(predictions), outcomes, patients)


def _compare(dataset: Dataset, case: Case, prediction: Prediction, model_radius: float, scale: float) -> Comparison:
    annotation = dataset.annotation(case, prediction.geometry)
    points = prediction.points_of(dataset.names)
    chances = {name_key(name): chance for name, chance in prediction.confidence.items()}
    confidence = np.array([chances.get(name_key(name)) for name in dataset.names], float)
    return Comparison(annotation.points * scale, annotation.known, points * scale, confidence, model_radius * scale)
