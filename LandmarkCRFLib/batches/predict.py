"""Running a model over many images, and writing the results to an output folder."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.cases import Case, CaseFinder
from ..data.outputs import FOLDS_FILE, OutputFolder, Prediction, markups_name
from ..data.pins import read_pins
from ..data.validation import read_for, require_any_fit
from ..errors import InputError
from ..evaluation.batch import prediction_of
from ..executors import LOCAL, Executor
from ..io.annotations.landmark_tables import read_landmark_table
from ..io.content import Content
from ..io.files import PathLike, safe_name, suffix_of
from ..model.model import Model
from ..model.model_file import load_model
from ..model.result import checked_conservative
from ..progress import Progress, silent
from .job import CaseOutput, Job, LoadedFile, Task
from .journal import Journal
from .journal_format import Record
from .review import REVIEW_FILE, review_table
from .run import Batch, BatchRun, MessageCallback


def predict_batch(
    model_file: PathLike,
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    *,
    split: str | None = None,
    heatmaps: bool = False,
    tps: bool = False,
    pin: PathLike | None = None,
    conservative: float = 0.0,
    executor: Executor = LOCAL,
    progress: Progress = silent,
    on_failure: MessageCallback | None = None,
    on_warning: MessageCallback | None = None,
) -> Batch:
    """Find a model's landmarks in many images, and write the files of `landmarkcrf predict`.

    A bad input or case is reported and the others go on. A second call computes only the cases that are new, or whose
    image, model, pins or options have changed.

    Args:
        model_file: The path of the model.
        inputs: One path or several: images, DICOM folders, folders of images, or data sets.
        output: The folder for the results, which is created if needed.
        split: Takes only this split of the data sets that have splits.
        heatmaps: Also writes one heatmap for each landmark of each case.
        tps: Also writes `landmarks.tps`. Needs a two-dimensional model.
        pin: A landmark file of points to hold fixed. With several cases, a table with a case column.
        conservative: From 0, as learned, to 1, where only pins are placed.
        executor: Where the cases are computed; see `executor_for`.
        progress: Called after each case, if there are several. An exception from it interrupts the batch.
        on_failure: Called with one line for each input or case that fails.
        on_warning: Called with one line for each case whose labelling the solver could not prove optimal, and for
            each that `split` leaves out although it is in neither train nor test.

    Returns:
        The finished cases, the failures, the review order and the path of `landmarks.csv`.

    Raises:
        InputError: The model, an option or the output folder cannot be used, none of several cases fits the model, or
            a result cannot be written.
    """
    job = _PredictionJob(LoadedFile(model_file, load_model), checked_conservative(conservative), heatmaps)
    if tps and job.model.loaded.dimension != 2:
        raise InputError(f"{model_file}: is for volumes, and TPS holds points on two-dimensional images")
    run = BatchRun(executor, progress, on_failure, on_warning)
    if not (cases := run.find_cases(inputs, split)):
        return run.batch
    if len(cases) > 1:
        require_any_fit(job.model.loaded, cases)
    pins = _pins_by_case(Path(pin), cases) if pin else {}
    folder = OutputFolder(output, cases, [REVIEW_FILE, *(name for case in cases for name in job.file_names(case)[1:])])
    if (folder.folder / FOLDS_FILE).exists():
        raise InputError(f"{output}: holds a cross-validation, whose table would be lost; choose another output folder")

    with run.process(job, [Task(case, pins.get(case)) for case in cases], folder) as journal:
        if run.batch.finished:
            predictions = _JournalPredictions(journal, run.batch.finished)
            run.batch.table = folder.write_landmarks(predictions)
            folder.write(REVIEW_FILE, review_table(run.batch.review))
            if tps:
                folder.write_tps(predictions, cases)
    return run.batch


@dataclass(frozen=True)
class _PredictionJob(Job):
    stage = "Predicting"
    journal_file = ".landmarkcrf-predicted"

    model: LoadedFile[Model]
    conservative: float
    heatmaps: bool

    @property
    def channels(self) -> Sequence[str]:
        return self.model.loaded.channels

    def dependencies(self) -> object:
        return self.model.digest, self.conservative

    def file_names(self, case: Case) -> list[str]:
        landmarks = self.model.loaded.names if self.heatmaps else ()
        return [markups_name(case.name), *(f"heatmaps/{safe_name(case.name)}/{safe_name(n)}.nrrd" for n in landmarks)]

    def compute(self, task: Task) -> CaseOutput:
        model, case = self.model.loaded, task.case
        result = model.predict(read_for(model, case), conservative=self.conservative)
        if task.pins:
            result = result.resolve(read_pins(task.pins, model.names, result.geometry, case))
        prediction = prediction_of(case, result)
        contents: list[Content] = [
            prediction.markups_text(),
            *map(result.heatmap, model.names if self.heatmaps else ()),
        ]
        return CaseOutput(dict(zip(self.file_names(case), contents, strict=True)), Record(prediction, result.proven))


@dataclass(frozen=True)
class _JournalPredictions:
    """The predictions of `cases`, read from the journal on each iteration so that memory never holds them all."""

    journal: Journal
    cases: Sequence[str]

    def __iter__(self) -> Iterator[Prediction]:
        return filter(None, (self.journal[case].record.prediction for case in self.cases))


def _pins_by_case(pin: Path, cases: Sequence[Case]) -> dict[Case, Path]:
    """The pin file of each case that has pins. With several cases, the file must name those that it is for."""
    if len(cases) == 1:
        return dict.fromkeys(cases, pin)
    named = list(read_landmark_table(pin)) if suffix_of(pin) == ".csv" else [""]
    if "" in named:
        raise InputError(f"{pin}: pins one image, but {len(cases)} are given; use a table with a case column")
    finder = CaseFinder(cases)
    found = {name: finder.find(name, pin) for name in named}
    if unknown := [name for name, case in found.items() if case is None]:
        raise InputError(f"{pin}: the case {unknown[0]!r} is not among the inputs")
    return {case: pin for case in found.values() if case}
