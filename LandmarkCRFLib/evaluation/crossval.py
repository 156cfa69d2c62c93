"""Cross-validation: every case is predicted once, by a model whose plan and training never saw its patient."""

from collections.abc import Mapping
from typing import Any

from ..data.dataset import Dataset
from ..data.outputs import Prediction
from ..localization.training import train
from ..progress import Progress, part, silent
from .folds import make_folds
from .report import Report
from .scoring import predict_dataset, require_valid_radius, score

_TRAINING_SHARE = 0.95  # of a fold's time


def cross_validate(
    dataset: Dataset,
    folds: int | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    radius: float | None = None,
    progress: Progress = silent,
) -> Report:
    """Score all cases together. `radius` None judges each case at the radius of the model that predicted it."""
    require_valid_radius(radius)
    divided, notes = make_folds(dataset, folds, seed)
    predictions: dict[str, Prediction] = {}
    radii: dict[str, float] = {}
    for index, fold in enumerate(divided):
        report = _fold_progress(progress, index, len(divided))
        model = train(fold.training, settings=settings, seed=seed, progress=part(report, 0, _TRAINING_SHARE))
        for prediction in predict_dataset(model, fold.test, part(report, _TRAINING_SHARE, 1)):
            predictions[prediction.case], radii[prediction.case] = prediction, model.plan.radius
    order = [case.name for case in dataset.cases]
    return score(dataset, [predictions[name] for name in order], [radii[name] for name in order], radius, notes)


def _fold_progress(progress: Progress, index: int, count: int) -> Progress:
    return lambda stage, done: progress(f"Fold {index + 1} of {count}: {stage}", (index + done) / count)
