"""Running a model over many images, and writing the results to an output folder."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..data.cases import Case, CaseFinder
from ..data.outputs import FOLDS_FILE, LANDMARKS_FILE, TPS_FILE, OutputFolder, Prediction, landmarks_table, markups_name
from ..data.pins import read_pins
from ..data.scan import Scan
from ..data.validation import read_for, require_any_fit
from ..errors import InputError
from ..evaluation.batch import prediction_of
from ..executors import LOCAL, Executor
from ..io.annotations.landmark_tables import read_landmark_table
from ..io.annotations.tps import tps_text
from ..io.content import Content
from ..io.files import PathLike, safe_name, suffix_of
from ..model.model import Model
from ..model.model_file import load_model
from ..model.result import Result, checked_conservative
from ..progress import Progress, silent
from ..ready import model_path
from .identity import pixel_digest
from .job import CaseOutput, Job, LoadedFile, Task
from .journal_format import PREDICT_JOURNAL, Entry, Record
from .run import Batch, BatchRun, MessageCallback


def predict_batch(
    model_file: PathLike,
    inputs: Iterable[PathLike] | PathLike,
    output: PathLike,
    *,
    split: str | None = None,
    spacing_mm: float | None = None,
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
    image, model, pins or options have changed. A result of another input is never replaced, and the tables also cover
    the results of earlier calls.

    Args:
        model_file: The path of the model, or a ready model's name.
        inputs: One path or several: images, DICOM folders, folders of images, or data sets.
        output: The folder for the results, which is created if needed.
        split: Takes only this split of the data sets that have splits.
        spacing_mm: The pixel size of the inputs that have none in their header or `cases.csv`.
        heatmaps: Also writes one heatmap for each landmark of each case.
        tps: Also writes `landmarks.tps`. Needs a two-dimensional model.
        pin: A landmark file of points to hold fixed. With several cases, a table with a case column.
        conservative: From 0, as learned, to 1, where only pins are placed.
        executor: Where the cases are computed; see `executor_for`.
        progress: Called after each case, if there are several. An exception from it interrupts the batch.
        on_failure: Called with one line for each input or case that fails.
        on_warning: Called with one line for each case whose labelling the solver could not prove optimal, that
            `split` leaves out although it is in neither train nor test, whose own pixel size is not `spacing_mm`, or
            that has another name in the output folder; and for earlier results of another model or options.

    Returns:
        The finished cases, the failures, the review order and the path of `landmarks.csv`.

    Raises:
        InputError: The model, an option or the output folder cannot be used, none of several cases fits the model, or
            a result cannot be written.
    """
    job = PredictionJob(
        LoadedFile(model_path(model_file), load_model), checked_conservative(conservative), heatmaps, tps
    )
    if tps and job.model.loaded.dimension != 2:
        raise InputError(f"{model_file}: is for volumes, and TPS holds points on two-dimensional images")
    run = BatchRun(executor, progress, on_failure, on_warning)
    if not (cases := run.find_cases(inputs, split, spacing_mm)):
        return run.batch
    if len(cases) > 1:
        require_any_fit(job.model.loaded, cases)
    known_names = run.open(job, cases, OutputFolder(output, cases))
    return run.process(_pinned_tasks(Path(pin), cases, known_names) if pin else list(map(Task, cases)))


@dataclass(frozen=True)
class PredictionJob(Job):
    """Finds the landmarks of a case, with the options of `predict_batch`."""

    stage = "Predicting"
    journal_file = PREDICT_JOURNAL
    tables = (LANDMARKS_FILE, TPS_FILE)

    model: LoadedFile[Model]
    conservative: float = 0.0
    heatmaps: bool = False
    tps: bool = False

    @property
    def channels(self) -> Sequence[str]:
        """The model's."""
        return self.model.loaded.channels

    def require_usable(self, folder: Path) -> None:
        """Refuse the folder of a cross-validation, which has a `landmarks.csv` too."""
        if (folder / FOLDS_FILE).exists():
            raise InputError(
                f"{folder}: holds a cross-validation, whose table would be lost; choose another output folder"
            )

    def dependencies(self) -> object:
        """The model's digest and `conservative`."""
        return self.model.digest, float(self.conservative)

    def file_names(self, case: str) -> list[str]:
        """The markups, and any heatmaps."""
        landmarks = self.model.loaded.names if self.heatmaps else ()
        return [markups_name(case), *(f"heatmaps/{safe_name(case)}/{safe_name(name)}.nrrd" for name in landmarks)]

    def asks_for(self, table: str) -> bool:
        """Every table but the TPS file, which needs `tps`."""
        return self.tps or table != TPS_FILE

    def table_text(self, table: str, entries: Iterable[Entry]) -> Iterator[str] | None:
        """`landmarks.csv`, or the TPS file if all cases are two-dimensional."""
        if table == LANDMARKS_FILE:
            return landmarks_table(_Predictions(entries))
        return _tps_specimens(entries) if all(one.geometry.dimension == 2 for one in _Predictions(entries)) else None

    def could_have_made(self, record: Record) -> bool:
        """Whether it has the model's landmarks and dimension."""
        model, one = self.model.loaded, record.prediction
        return one is not None and (tuple(one.names), one.geometry.dimension) == (tuple(model.names), model.dimension)

    def compute(self, task: Task) -> CaseOutput:
        """Predict, and solve again with the task's pins."""
        model, case = self.model.loaded, task.case
        scan = read_for(model, case)
        if self.tps and scan.geometry.dimension == 3:
            raise InputError(f"{scan.name}: is a volume, and TPS holds points on two-dimensional images")
        result = model.predict(scan, conservative=self.conservative)
        if task.pins:
            result = result.resolve(read_pins(task.pins, model.names, result.geometry, case))
        return self.output_of(case, scan, result)

    def output_of(self, case: Case, scan: Scan, result: Result) -> CaseOutput:
        """What is stored of the `result` for the `scan` of `case`."""
        prediction, heatmaps = prediction_of(case, result), self.model.loaded.names if self.heatmaps else ()
        contents: list[Content] = [prediction.markups_text(), *map(result.heatmap, heatmaps)]
        return CaseOutput(contents, Record(prediction, result.proven), pixel_digest(scan))


@dataclass(frozen=True)
class _Predictions:
    """The predictions of `entries`, which can be iterated over as often as those."""

    entries: Iterable[Entry]

    def __iter__(self) -> Iterator[Prediction]:
        return filter(None, (entry.record.prediction for entry in self.entries))


def _tps_specimens(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        if one := entry.record.prediction:
            image = Path(entry.source.images[0]).name if entry.source else entry.case
            yield tps_text([(one.case, image, one.points, one.geometry)])


def _pinned_tasks(pin: Path, cases: Sequence[Case], known_names: Mapping[Case, str]) -> list[Task]:
    """A task for each case, with `pin` if it has pins there. With several cases, the file must name them.

    A table may call a case by its name in the output folder, `known_names`, as that folder's own table does.
    """
    named = list(read_landmark_table(pin)) if suffix_of(pin) == ".csv" else [""]
    renamed = set(named).intersection(known_names.values())
    cases = [replace(case, name=known_names[case]) if known_names.get(case) in renamed else case for case in cases]
    if len(cases) == 1:
        return [Task(cases[0], pin)]
    if "" in named:
        raise InputError(f"{pin}: pins one image, but {len(cases)} are given; use a table with a case column")
    finder = CaseFinder(cases)
    found = {name: finder.find(name, pin) for name in named}
    if unknown := [name for name, case in found.items() if case is None]:
        raise InputError(f"{pin}: the case {unknown[0]!r} is not among the inputs")
    pinned = set(found.values())
    return [Task(case, pin if case in pinned else None) for case in cases]
