"""An evaluation or cross-validation with all that it writes: tables, JSON and the page."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.dataset import Dataset
from ..data.outputs import FOLDS_FILE, OutputFolder
from ..errors import InputError
from ..io.files import PathLike
from ..io.tables import table_text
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
    dataset: Dataset = field(repr=False)
    report: Report | None  # of the landmarks
    overlaps: SegmentReport | None
    graphs: tuple[LearnedGraph, ...] = field(default=(), repr=False)  # one for each model
    folds: Mapping[str, str] = field(default_factory=dict, repr=False)  # by case, in a cross-validation
    fold_notes: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        left_out = [f"{name} was left out, because {reason}." for name, reason in self.dataset.left_out.items()]
        if len(left_out) > 3:
            left_out[2:] = [f"{len(left_out) - 2} more were left out, which `landmarkcrf check` lists."]
        return [*(self.report.notes if self.report else self.fold_notes), *left_out]

    def describe(self) -> str:
        parts = [each.describe() for each in (self.report, self.overlaps) if each]
        return "\n\n".join([*parts, *(() if self.report else self.fold_notes)])

    def save(self, output: PathLike) -> Path:
        """Write every file, and return the page's path. The page comes last, since it reads images again."""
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
        page = page_text(self.dataset, self.report, self.overlaps, self.graphs, folds=folds, notes=self.notes)
        return folder.write(PAGE_FILE, page)


def study_folder(output: PathLike, dataset: Dataset, landmarks: bool, masks: bool, folds: bool) -> OutputFolder:
    """Refuses a folder that cannot take a study's files."""
    names = [PAGE_FILE, *REPORT_FILES * landmarks, *OVERLAP_FILES * masks, *[FOLDS_FILE] * folds]
    folder = OutputFolder(output, dataset.cases, names)
    for name in (*REPORT_FILES, *OVERLAP_FILES, FOLDS_FILE):
        if name not in names and (stale := folder.folder / name).exists():  # it would pass for this study's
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
    """Score a model, a segmenter, or both. `output` is tried before the work, and gets the study's files after it."""
    if not (model or segmenter):
        raise InputError("an evaluation needs a model or a segmenter")
    if output is not None:
        study_folder(output, dataset, bool(model), bool(segmenter), False)
    if segmenter:
        require_scorable(segmenter, dataset)
    if model and segmenter:
        segmenter.require_partner(model, "the model")
    report, overlaps, turn = None, None, bool(model) / (bool(model) + bool(segmenter))
    if model:
        report = evaluate(model, dataset, radius, conservative=conservative, progress=part(progress, 0, turn))
    if segmenter:
        overlaps = evaluate_segmenter(segmenter, dataset, report, progress=part(progress, turn, 1))
    study = Study(dataset, report, overlaps, (graph_of(model),) if model else ())
    if output is not None:
        study.save(output)
    return study
