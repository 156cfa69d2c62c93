"""Running a segmenter over many images, and writing the results to an output folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.cases import Case, list_cases
from ..data.dataset import read_landmarks
from ..data.landmark_sources import unread_parts
from ..data.outputs import OutputFolder, masks_name
from ..data.scan import Scan
from ..data.validation import read_for, require_any_fit
from ..errors import InputError
from ..evaluation.segment_scoring import require_known_landmark
from ..executor_base import UnnamedItemError
from ..executors import LOCAL, Executor
from ..geometry.landmarks import LandmarkList, Positions, positions_of
from ..io.files import PathLike, suffix_of
from ..model.model import Model
from ..model.model_file import load_model
from ..names import name_key, some_of
from ..progress import Progress, silent
from ..ready import model_path, ready_model, segmenter_path
from ..segmentation.measures import Measures, segments_table
from ..segmentation.segmenter_file import load_segmenter
from .identity import pixel_digest
from .job import CaseOutput, Job, LoadedFile, Task
from .journal_format import SEGMENT_JOURNAL, Entry, Record
from .predict import PredictionJob
from .review import REVIEW_FILE
from .run import Batch, BatchRun, MessageCallback, paths_of

if TYPE_CHECKING:
    from ..segmentation.segmenter import Segmenter

SEGMENTS_FILE = "segments.csv"

_NO_LANDMARKS = "has no landmarks of its own; name a model with --model to find them"


def segment_batch(
    segmenter_file: PathLike,
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    *,
    split: str | None = None,
    spacing_mm: float | None = None,
    model_file: PathLike | None = None,
    annotated: bool = False,
    executor: Executor = LOCAL,
    progress: Progress = silent,
    on_failure: MessageCallback | None = None,
    on_warning: MessageCallback | None = None,
) -> Batch:
    """Segment many images, and write the files of `landmarkcrf segment`. It resumes as `predict_batch` does.

    With a model, it also writes the files of `predict_batch`.

    Args:
        segmenter_file: The path of the segmenter, or a ready model's name.
        inputs: One path or several: images, DICOM folders, folders of images, or data sets.
        output: The folder for the results, which is created if needed.
        split: Takes only this split of the data sets that have splits.
        spacing_mm: The pixel size of the inputs that have none in their header or `cases.csv`.
        model_file: The path or the name of the model that finds the landmarks. None takes the ready model that
            `segmenter_file` names, or else the inputs' annotations.
        annotated: Takes the inputs' annotations also for a ready model. With annotations, no case has a confidence,
            and no `review.csv` is created.
        executor: Where the cases are computed; see `executor_for`.
        progress: Called after each case, if there are several. An exception from it interrupts the batch.
        on_failure: Called with one line for each input or case that fails.
        on_warning: Called with one line for each case whose labelling the solver could not prove optimal, that
            `split` leaves out although it is in neither train nor test, whose own pixel size is not `spacing_mm`, or
            that has another name in the output folder; and for earlier results of another model or options.

    Returns:
        The finished cases, the failures, the review order and the path of `segments.csv`.

    Raises:
        InputError: The segmenter, the model or the output folder cannot be used, none of several cases fits them,
            there is neither a model nor an annotation, or a result cannot be written.
    """
    if annotated and model_file:
        raise InputError("the landmarks come from a model or from the annotations, not from both")
    if ready_model(segmenter_file) and not (model_file or annotated):
        model_file = segmenter_file
    run, paths = BatchRun(executor, progress, on_failure, on_warning), paths_of(inputs)
    if not (cases := run.find_cases(paths, split, spacing_mm)):
        return run.batch
    folder = OutputFolder(output, cases, [SEGMENTS_FILE])
    segmenter = LoadedFile(segmenter_path(segmenter_file), load_segmenter)
    if model := LoadedFile(model_path(model_file), load_model) if model_file else None:
        segmenter.loaded.require_compatible(model.loaded, model_file)
    if len(cases) > 1:
        require_any_fit(segmenter.loaded, cases)
        if model:
            require_any_fit(model.loaded, cases)
    lists = {} if model else _annotations_by_image(paths, run.leave_out)
    tasks = [Task(case, landmarks=_annotation_of(case, lists.get(case.images[0].resolve(), {}))) for case in cases]
    run.open(_SegmentationJob(segmenter, model), cases, folder)
    return run.process(tasks)


@dataclass(frozen=True)
class _SegmentationJob(Job):
    stage = "Segmenting"
    journal_file = SEGMENT_JOURNAL
    tables = (SEGMENTS_FILE,)

    segmenter: "LoadedFile[Segmenter]"
    model: LoadedFile[Model] | None

    @property
    def channels(self) -> Sequence[str]:
        return self.segmenter.loaded.channels

    @property
    def included(self) -> Sequence[PredictionJob]:
        return [PredictionJob(self.model)] if self.model else []

    def dependencies(self) -> object:
        return self.segmenter.digest, self.model and self.model.digest

    def file_names(self, case: str) -> list[str]:
        return [masks_name(case)]

    def asks_for(self, table: str) -> bool:
        return self.model is not None or table != REVIEW_FILE

    def table_text(self, table: str, entries: Iterable[Entry]) -> str:
        return segments_table(
            (entry.case, {name: Measures(*row) for name, row in entry.record.measures.items()}, entry.record.placed)
            for entry in entries
        )

    def could_have_made(self, record: Record) -> bool:
        has_model = record.prediction is not None
        return has_model == (self.model is not None) and set(record.placed) <= set(self.segmenter.loaded.names)

    def compute(self, task: Task) -> CaseOutput:
        segmenter, case = self.segmenter.loaded, task.case
        scan = read_for(segmenter, case)
        positions: Positions
        if model := self.model and self.model.loaded:
            is_same_scan = (model.channels, model.unit) == (segmenter.channels, segmenter.unit)
            models_scan = scan if is_same_scan else read_for(model, case)
            result = model.predict(models_scan)
            positions, included = result.positions, [job.output_of(case, models_scan, result) for job in self.included]
        else:
            positions, included = self._annotated_positions(task, scan), []
        masks = segmenter.segment(scan, positions)
        given = {name_key(name): position for name, position in positions.items()}
        placed = {name: bool(given[name_key(name)]) for name in segmenter.names if name_key(name) in given}
        measures = {
            name: (size, height, unit) for name, (size, height, unit) in segmenter.measure(masks, positions).items()
        }
        record = replace(included[0].record if included else Record(), placed=placed, measures=measures)
        return CaseOutput([masks], record, pixel_digest(scan), included)

    def _annotated_positions(self, task: Task, scan: Scan) -> Positions:
        segmenter, listed = self.segmenter.loaded, task.landmarks
        if listed is None:
            raise InputError(f"{task.case.images[0]}: {_NO_LANDMARKS}")
        try:
            require_known_landmark(segmenter, listed.labels, listed.source)
            annotation = listed.annotation(segmenter.landmarks, scan.geometry)
            if positions := positions_of(segmenter.landmarks, annotation, scan.geometry):
                require_known_landmark(segmenter, positions, listed.source)  # its points may be undefined
            return positions
        except InputError as error:
            if suffix_of(listed.source) in (".csv", ".tps"):  # such a file holds all cases
                raise UnnamedItemError(str(error)) from error
            raise


def _annotations_by_image(inputs: Sequence[Path], on_left_out: MessageCallback) -> dict[Path, dict[str, LandmarkList]]:
    """The inputs' annotations, by each case's first image and then by its name, since raters may share an image.

    `on_left_out` gets a line for each unused annotation or part of one: of a whole folder, or else of the given images.
    """
    lists: dict[Path, dict[str, LandmarkList]] = {}
    for folder in dict.fromkeys(path if path.is_dir() else path.parent for path in inputs if path.exists()):
        if [case.images for case in list_cases(folder)] == [(folder,)]:
            folder = folder.resolve().parent  # a DICOM series, whose markups lie beside it
        cases = list_cases(folder)
        found, unused = read_landmarks(folder, cases)
        if folder not in inputs:
            given = {path.resolve() for path in inputs}
            names = {case.name for case in cases if case.images[0].resolve() in given}
            unused = unread_parts(listed for name, listed in found.items() if name in names)
        for name, reason in unused.items():
            on_left_out(f"{folder}: {name}: left out, because {reason}")
        for case in (case for case in cases if case.name in found):
            lists.setdefault(case.images[0].resolve(), {}).setdefault(case.name, found[case.name])
    if not lists:
        raise InputError(f"{inputs[0]}: {_NO_LANDMARKS}")
    return lists


def _annotation_of(case: Case, lists: dict[str, LandmarkList]) -> LandmarkList | None:
    """Pick the case's annotation from those of its image. Its name as an input may differ from that in its data set."""
    if case.name not in lists and len(lists) > 1:
        raise InputError(f"{case.images[0]}: has the landmarks of several cases ({some_of(lists)}); give its data set")
    return lists.get(case.name, next(iter(lists.values()), None))
