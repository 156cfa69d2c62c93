"""A study: an evaluation or a cross-validation, with the tables and the page that it writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.dataset import Dataset
from ..data.outputs import FOLDS_FILE, OutputFolder
from ..errors import InputError
from ..io.files import PathLike
from ..io.tables import table_text
from ..model.card import Card
from ..progress import Progress, part, silent
from .inspection import LearnedGraph, graph_of
from .report import REPORT_FILES, Report
from .scoring import evaluate
from .segment_report import OVERLAP_FILES, SegmentReport
from .segment_scoring import evaluate_segmenter, require_scorable

if TYPE_CHECKING:
    from ..model.model import Model
    from ..segmentation.segmenter import Segmenter

PAGE_FILE = "report.html"


@dataclass(frozen=True, eq=False)
class Study:
    """The outcome of `evaluation_study` or `crossval_study`.

    Attributes:
        dataset: The cases that were scored.
        report: The model's scores; None if there was no model.
        overlaps: The segmenter's scores; None if there was no segmenter.
        graphs: The learned graph of each model.
        folds: The fold of each case, by the case's name; empty unless this is a cross-validation.
        fold_notes: Notes on how the folds were made.
        cards: Those of the "model" and the "segmenter", under these keys; in a cross-validation, of one fold.
    """

    dataset: Dataset = field(repr=False)
    report: Report | None
    overlaps: SegmentReport | None
    graphs: tuple[LearnedGraph, ...] = field(default=(), repr=False)
    folds: Mapping[str, str] = field(default_factory=dict, repr=False)
    fold_notes: tuple[str, ...] = ()
    cards: Mapping[str, Card] = field(default_factory=dict, repr=False)

    @property
    def notes(self) -> list[str]:
        """The notes of the report or the folds, followed by the cases that were left out."""
        left_out = [f"{name} was left out, because {reason}." for name, reason in self.dataset.left_out.items()]
        if len(left_out) > 3:
            left_out[2:] = [f"{len(left_out) - 2} more were left out, which `landmarkcrf check` lists."]
        return [*(self.report.notes if self.report else self.fold_notes), *left_out]

    def describe(self) -> str:
        """The scores as plain-text tables."""
        parts = [each.describe() for each in (self.report, self.overlaps) if each]
        return "\n\n".join([*parts, *(() if self.report else self.fold_notes)])

    def save(self, output: PathLike) -> Path:
        """Write the tables and `report.html`. The page is written last, since it reads images again.

        Args:
            output: The folder, which is created if needed.

        Returns:
            The path of `report.html`.

        Raises:
            InputError: The folder cannot be written, or holds files that must not be replaced or mixed with these.
        """
        from .page import page_text

        folder = study_folder(output, self.dataset, bool(self.report), bool(self.overlaps), bool(self.folds))
        if self.folds:
            rows = [[case.name, case.patient, self.folds[case.name]] for case in self.dataset.cases]
            folder.write(FOLDS_FILE, table_text([["case", "patient", "fold"], *rows]))
        if self.folds and self.report:
            folder.write_landmarks(self.report.predictions)
        if self.report:
            self.report.save(folder)
        if self.overlaps:
            self.overlaps.save(folder)
        folds = len(set(self.folds.values()))
        page = page_text(
            self.dataset, self.report, self.overlaps, self.graphs, self.cards, folds=folds, notes=self.notes
        )
        return folder.write(PAGE_FILE, page)


def study_folder(output: PathLike, dataset: Dataset, landmarks: bool, masks: bool, folds: bool) -> OutputFolder:
    """Open `output` for a study of `dataset`. The flags say whether it has a model, a segmenter, and folds.

    Raises `InputError` if the folder cannot take the study's files, or holds those of another kind of run.
    """
    names = [PAGE_FILE, *REPORT_FILES * landmarks, *OVERLAP_FILES * masks, *[FOLDS_FILE] * folds]
    folder = OutputFolder(output, dataset.cases, names)
    for name in (*REPORT_FILES, *OVERLAP_FILES, FOLDS_FILE):
        if name not in names and (stale := folder.folder / name).exists():  # it would be mistaken for this study's
            raise InputError(f"{stale}: is of another kind of study; choose another output folder")
    if folds and (predicted := folder.folder / "landmarks.csv").exists() and not (folder.folder / FOLDS_FILE).exists():
        raise InputError(f"{predicted}: holds the results of predict; choose another output folder")
    return folder


def evaluation_study(
    dataset: Dataset,
    model: "Model | None" = None,
    segmenter: "Segmenter | None" = None,
    *,
    output: PathLike | None = None,
    radius: float | None = None,
    conservative: float = 0.0,
    progress: Progress = silent,
) -> Study:
    """Score a model, a segmenter or both on a data set, as `landmarkcrf evaluate` does.

    Args:
        dataset: The annotated cases.
        model: The model to score.
        segmenter: The segmenter to score, at the annotated landmarks and at the model's.
        output: A folder for the study's files. It is checked before the work starts. None writes nothing.
        radius: The error below which a landmark counts as localized, in mm if all cases have a pixel size and else in
            pixels. None takes the model's own.
        conservative: From 0, as learned, to 1, where no landmark is placed.
        progress: Called with the stage's name and the finished fraction. An exception from it cancels the work.

    Returns:
        The study.

    Raises:
        InputError: There is neither a model nor a segmenter, they do not fit each other or the data set, a case
            cannot be read, or `output` cannot be used.
    """
    if not (model or segmenter):
        raise InputError("an evaluation needs a model or a segmenter")
    if output is not None:
        study_folder(output, dataset, bool(model), bool(segmenter), False)
    if segmenter:
        require_scorable(segmenter, dataset)
    if model and segmenter:
        segmenter.require_compatible(model, "the model")
    report, overlaps, model_share = None, None, bool(model) / (bool(model) + bool(segmenter))
    if model:
        report = evaluate(model, dataset, radius, conservative=conservative, progress=part(progress, 0, model_share))
    if segmenter:
        overlaps = evaluate_segmenter(segmenter, dataset, report, progress=part(progress, model_share, 1))
    cards = {trained.noun: trained.card for trained in (model, segmenter) if trained}
    study = Study(dataset, report, overlaps, (graph_of(model),) if model else (), cards=cards)
    if output is not None:
        study.save(output)
    return study
