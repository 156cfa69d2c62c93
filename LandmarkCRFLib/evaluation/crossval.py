"""Cross-validation: every case is predicted once, by a model whose plan and training never saw its patient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..data.dataset import Dataset
from ..data.outputs import Prediction
from ..errors import InputError
from ..executors import LOCAL, Executor
from ..io.files import PathLike
from ..progress import Progress, part, silent
from ..segmentation.training import train_segmenter
from ..training.pipeline import train
from .folds import Fold, make_folds
from .inspection import LearnedGraph, graph_of
from .report import Report
from .scoring import predict_dataset, require_valid_radius, score
from .segment_report import Row
from .segment_scoring import compare_masks, segment_report
from .study import Study, study_folder

Settings = Mapping[str, Any]

_TRAINING_SHARE = 0.95  # of the time of a fold's model, and of its segmenter
_MODEL_SHARE = 0.2  # of a fold's time, if it has both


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
    """Score all cases together. `radius` None judges each case at the radius of the model that predicted it."""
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
    seed: int = 0,
    radius: float | None = None,
    executor: Executor = LOCAL,
    progress: Progress = silent,
) -> Study:
    """Train and score a model, a segmenter or both in each fold. `output` is as for `evaluation_study`.

    A fold's segmenter works at the annotated landmarks, and at those that the same fold's model finds.
    """
    require_valid_radius(radius)
    if not (model or segmenter):
        raise InputError("cross-validation needs a model or a segmenter to train")
    if output is not None:
        study_folder(output, dataset, model, segmenter, True)
    if segmenter:
        require_segmenter_training(dataset, segmenter_settings)
    divided, notes = make_folds(dataset, folds, seed)
    work = _FoldWork(divided, model, segmenter, settings, segmenter_settings, seed)
    answers = executor.map(work, range(len(divided)), progress, "Cross-validating")

    tested = {case.name: (case, fold.name) for fold in divided for case in fold.test.cases}
    dataset = dataset.subset(tested[case.name][0] for case in dataset.cases)  # with the patients of the folds
    report = overlaps = None
    if model:
        found = {each.case: (each, answer.radius) for answer in answers for each in answer.predictions}
        predictions, radii = zip(*(found[case.name] for case in dataset.cases), strict=True)
        report = score(dataset, predictions, radii, radius, notes)
    if segmenter:
        overlaps = segment_report(dataset, [row for answer in answers for row in answer.rows], report)
    graphs = tuple(answer.graph for answer in answers if answer.graph)
    study = Study(dataset, report, overlaps, graphs, {name: fold for name, (_, fold) in tested.items()}, tuple(notes))
    if output is not None:
        study.save(output)
    return study


def require_segmenter_training(dataset: Dataset, settings: Settings | None) -> None:
    """What would otherwise show only after the first fold's model has been trained."""
    from ..networks.availability import require_torch
    from ..segmentation.plan import checked

    require_torch("Training a segmenter")
    checked(settings)
    dataset.masked_cases()  # refuses a data set without any


class _FoldAnswer(NamedTuple):
    predictions: list[Prediction]
    radius: float
    graph: LearnedGraph | None
    rows: list[Row]


@dataclass(frozen=True)
class _FoldWork:
    folds: list[Fold]
    model: bool
    segmenter: bool
    settings: Settings | None
    segmenter_settings: Settings | None
    seed: int

    def __call__(self, index: int, progress: Progress) -> _FoldAnswer:
        def titled(stage: str, done: float) -> None:
            progress(f"Fold {index + 1} of {len(self.folds)}: {stage}", done)

        fold, answer = self.folds[index], _FoldAnswer([], 0.0, None, [])
        turn = self.model * (_MODEL_SHARE if self.segmenter else 1)
        if self.model:
            training, testing = _stages(part(titled, 0, turn))
            model = train(fold.training, settings=self.settings, seed=self.seed, progress=training)
            answer = _FoldAnswer(predict_dataset(model, fold.test, testing), model.plan.radius, graph_of(model), [])
        if self.segmenter and any(case.labels for case in fold.test.cases):
            training, testing = _stages(part(titled, turn, 1))
            settings = self.segmenter_settings
            segmenter = train_segmenter(fold.training, settings=settings, seed=self.seed, progress=training)
            answer = answer._replace(rows=compare_masks(segmenter, fold.test, answer.predictions, testing))
        return answer


def _stages(progress: Progress) -> tuple[Progress, Progress]:
    return part(progress, 0, _TRAINING_SHARE), part(progress, _TRAINING_SHARE, 1)
