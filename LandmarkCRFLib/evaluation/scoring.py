"""Scoring a model's predictions against a data set's annotations."""

import math
from collections.abc import Sequence

import numpy as np

from ..data.cases import Case
from ..data.check import refuse_wrong_annotations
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
    """Predict every case of a data set, and score the predictions against its annotations.

    Args:
        model: The model to score.
        dataset: The annotated cases. Landmarks are matched to the model's by name.
        radius: The error below which a landmark counts as localized, in mm if all cases have a pixel size and else in
            pixels. None takes the model's own.
        conservative: From 0, as learned, to 1, where no landmark is placed.
        progress: Called with the stage's name and the finished fraction. An exception from it cancels the work.

    Returns:
        The metrics and predictions.

    Raises:
        InputError: An argument is invalid, the data set has no case or none of the model's landmarks, its
            annotations are wrong or ambiguous, or a case cannot be read or does not fit the model.
    """
    require_valid_radius(radius)
    if not set(map(name_key, model.names)) & set(map(name_key, dataset.names)):
        raise InputError(f"{dataset.folder}: has none of the model's landmarks, such as {model.names[0]!r}")
    refuse_wrong_annotations(dataset)
    predictions = predict_dataset(model, dataset, progress, conservative)
    return score(dataset, predictions, radii_of(model, predictions), radius)


def require_valid_radius(radius: float | None) -> None:
    """Raise an `InputError` unless `radius` is None, or positive and finite."""
    if radius is not None and not 0 < radius < math.inf:
        raise InputError(f"the radius must be a positive number, not {radius}")


def predict_dataset(model: Model, dataset: Dataset, progress: Progress, conservative: float = 0.0) -> list[Prediction]:
    """Predict each case in order. An unusable case raises `InputError`, since metrics without it would mislead."""
    predictions = []
    for case, scan in read_ahead(model, dataset.cases):
        predictions.append(prediction_of(case, model.predict(scan.result(), conservative=conservative)))
        progress("Predicting", len(predictions) / len(dataset))
    return predictions


def radii_of(model: Model, predictions: Sequence[Prediction]) -> list[float]:
    """The model's radius in the frame of each prediction. It spans more pixels where a picture's pixels are smaller."""
    config = model.predictor.config
    return [config.radius * config.pixel_scale.magnification(each.geometry) for each in predictions]


def score(
    dataset: Dataset,
    predictions: Sequence[Prediction],
    model_radii: Sequence[float],
    radius: float | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """Score predictions that have already been made.

    Args:
        dataset: The annotated cases.
        predictions: One for each case, in the data set's order.
        model_radii: For each case, the radius of the model that predicted it, in the prediction's frame.
        radius: As for `evaluate`.
        notes: The first of the report's notes.

    Raises:
        InputError: The data set has no case.
    """
    if not dataset.cases:
        raise InputError(f"{dataset.folder}: no case is left to score")
    notes = list(notes)
    scales = [prediction.geometry.mm_per_unit for prediction in predictions]
    in_mm = None not in scales
    if any(scales) and not in_mm:
        notes.append(
            f"Errors and the radius are in pixels: {dataset.cases[scales.index(None)].name!r} has no spacing_mm."
        )
    learned = set.intersection(*(set(map(name_key, prediction.names)) for prediction in predictions))
    if unlearned := [name for name in dataset.names if name_key(name) not in learned]:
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
    confidences = {name_key(name): value for name, value in prediction.confidence.items()}
    confidence = np.array([confidences.get(name_key(name)) for name in dataset.names], float)
    return Comparison(annotation.points * scale, annotation.known, points * scale, confidence, model_radius * scale)
