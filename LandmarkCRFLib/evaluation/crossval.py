"""Cross-validation: every case is predicted once, by a model whose plan and training never saw its patient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..data.dataset import Dataset
from ..data.outputs import Prediction
from ..errors import InputError
from ..executors import LOCAL, Executor
from ..io.files import PathLike
from ..model.card import Card, CardSource
from ..progress import Progress, part, silent
from ..segmentation.training import train_segmenter
from ..training.pipeline import train
from .folds import Fold, make_folds
from .inspection import LearnedGraph, graph_of
from .report import Report
from .scoring import predict_dataset, radii_of, require_valid_radius, score
from .segment_report import OverlapRow
from .segment_scoring import compare_masks, segment_report
from .study import Study, study_folder

Settings = Mapping[str, Any]

_TRAINING_SHARE = 0.95  # training's share of the progress of a fold's model or segmenter
_MODEL_SHARE = 0.2  # the model's share of a fold's progress, if there is a segmenter too


def cross_validate(
    dataset: Dataset,
    folds: int | None = None,
    *,
    settings: Settings | None = None,
    seed: int = 0,
    radius: float | None = None,
    executor: Executor = LOCAL,
    progress: Progress = silent,
) -> Report:
    """Cross-validate a model, with folds grouped by patient, and score all predictions together.

    Args:
        dataset: The annotated cases.
        folds: The fold count. None gives 5, or fewer if patients are fewer. A `fold` column overrides it.
        settings: Overrides each fold's plan, as for `train`.
        seed: Seeds the split into folds, and training.
        radius: The error below which a landmark counts as localized, in mm if all cases have a pixel size and else in
            pixels. None takes, for each case, the radius of the model that predicted it.
        executor: Where the folds run; see `executor_for`.
        progress: Called with the stage's name and the finished fraction. An exception from it cancels the work.

    Returns:
        The metrics and predictions of all cases.

    Raises:
        InputError: The data set cannot be split into these folds or trained on, or an argument is invalid.
    """
    study = crossval_study(
        dataset, folds, settings=settings, seed=seed, radius=radius, executor=executor, progress=progress
    )
    assert study.report
    return study.report


def crossval_study(
    dataset: Dataset,
    folds: int | None = None,
    *,
    output: PathLike | None = None,
    model: bool = True,
    segmenter: bool = False,
    settings: Settings | None = None,
    segmenter_settings: Settings | None = None,
    card: CardSource | None = None,
    seed: int = 0,
    radius: float | None = None,
    executor: Executor = LOCAL,
    progress: Progress = silent,
) -> Study:
    """Cross-validate a model, a segmenter or both, as `landmarkcrf crossval` does.

    A fold's segmenter is scored at the annotated landmarks, and at those that the same fold's model finds.

    Args:
        dataset: The annotated cases.
        folds: The fold count. None gives 5, or fewer if patients are fewer. A `fold` column overrides it.
        output: A folder for the study's files. It is checked before the work starts. None writes nothing.
        model: Whether to train and score a model in each fold.
        segmenter: Whether to train and score a segmenter in each fold.
        settings: Overrides each model's plan, as for `train`.
        segmenter_settings: Overrides each segmenter's plan, as for `train_segmenter`.
        card: The author's fields for the cards that the report shows, as for `train`.
        seed: Seeds the split into folds, and training.
        radius: The error below which a landmark counts as localized, in mm if all cases have a pixel size and else in
            pixels. None takes, for each case, the radius of the model that predicted it.
        executor: Where the folds run; see `executor_for`.
        progress: Called with the stage's name and the finished fraction. An exception from it cancels the work.

    Returns:
        The study, with the fold of each case.

    Raises:
        InputError: The data set cannot be split into these folds or trained on, an argument is invalid, `output`
            cannot be used, or a segmenter is asked for without masks or PyTorch.
    """
    require_valid_radius(radius)
    if not (model or segmenter):
        raise InputError("cross-validation needs a model or a segmenter to train")
    if output is not None:
        study_folder(output, dataset, model, segmenter, True)
    if segmenter:
        require_segmenter_training(dataset, segmenter_settings)
    Card().changed(card, dataset.names)  # refuses a wrong one now
    splits, notes = make_folds(dataset, folds, seed)
    work = _FoldWork(splits, model, segmenter, settings, segmenter_settings, seed)
    results = executor.map(work, range(len(splits)), progress, "Cross-validating")

    tested = {case.name: (case, fold.name) for fold in splits for case in fold.test.cases}
    dataset = dataset.subset(tested[case.name][0] for case in dataset.cases)  # with the merged patients of the folds
    report = overlaps = None
    if model:
        found = {
            pair[0].case: pair for result in results for pair in zip(result.predictions, result.radii, strict=True)
        }
        predictions, radii = zip(*(found[case.name] for case in dataset.cases), strict=True)
        report = score(dataset, predictions, radii, radius, notes)
    if segmenter:
        overlaps = segment_report(dataset, [row for result in results for row in result.rows], report)
    graphs = tuple(result.graph for result in results if result.graph)
    cards = {noun: own.changed(card, dataset.names) for noun, own in results[0].cards.items()}
    fold_names = {name: fold for name, (_, fold) in tested.items()}
    study = Study(dataset, report, overlaps, graphs, fold_names, tuple(notes), cards)
    if output is not None:
        study.save(output)
    return study


def require_segmenter_training(dataset: Dataset, settings: Settings | None) -> None:
    """Raise an `InputError` now, not after the first fold's model, if PyTorch, masks or valid settings are lacking."""
    from ..networks.availability import require_torch
    from ..segmentation.plan import checked

    require_torch("Training a segmenter")
    checked(settings)
    dataset.masked_cases()  # refuses a data set without any


class _FoldOutput(NamedTuple):
    """What one fold gives for its test cases. The first three fields are the model's, and `rows` the segmenter's."""

    predictions: list[Prediction]
    radii: list[float]
    graph: LearnedGraph | None
    rows: list[OverlapRow]
    cards: dict[str, Card]  # as in `Study`


@dataclass(frozen=True)
class _FoldWork:
    """Trains and tests the fold with a given index. It is pickled to run on a cluster's workers."""

    folds: list[Fold]
    model: bool
    segmenter: bool
    settings: Settings | None
    segmenter_settings: Settings | None
    seed: int

    def __call__(self, index: int, progress: Progress) -> _FoldOutput:
        def fold_progress(stage: str, done: float) -> None:
            progress(f"Fold {index + 1} of {len(self.folds)}: {stage}", done)

        fold, result = self.folds[index], _FoldOutput([], [], None, [], {})
        model_share = self.model * (_MODEL_SHARE if self.segmenter else 1)
        if self.model:
            training, testing = _training_and_testing(part(fold_progress, 0, model_share))
            model = train(fold.training, settings=self.settings, seed=self.seed, progress=training)
            predictions = predict_dataset(model, fold.test, testing)
            result = _FoldOutput(
                predictions, radii_of(model, predictions), graph_of(model), [], {model.noun: model.card}
            )
        if self.segmenter and any(case.labels for case in fold.test.cases):
            training, testing = _training_and_testing(part(fold_progress, model_share, 1))
            settings = self.segmenter_settings
            segmenter = train_segmenter(fold.training, settings=settings, seed=self.seed, progress=training)
            result = result._replace(rows=compare_masks(segmenter, fold.test, result.predictions, testing))
            result.cards[segmenter.noun] = segmenter.card
        return result


def _training_and_testing(progress: Progress) -> tuple[Progress, Progress]:
    return part(progress, 0, _TRAINING_SHARE), part(progress, _TRAINING_SHARE, 1)
