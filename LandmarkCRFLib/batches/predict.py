"""A model over many images, into an output folder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ..data.cases import Case, CaseFinder
from ..data.outputs import FOLDS_FILE, Content, OutputFolder, Prediction, markups_name, safe_name
from ..data.pins import read_pins
from ..data.validation import read_for, require_any_fit
from ..errors import InputError
from ..evaluation.batch import prediction_of
from ..executors import LOCAL, Executor
from ..io.annotations.landmark_tables import read_landmark_table
from ..io.files import PathLike, suffix_of
from ..model.model import Model
from ..model.model_file import load_model
from ..model.result import checked_conservative
from ..progress import Progress, silent
from .journal import Journal, Record
from .review import REVIEW_FILE, review_table
from .run import Answer, Batch, BatchRun, Job, Notice, Portable, Task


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
    on_failure: Notice | None = None,
    on_warning: Notice | None = None,
) -> Batch:
    """Do what `landmarkcrf predict` does. A bad input is reported to `on_failure` and in the answer, not raised.

    Several cases of which none fits the model are refused at the start. Called again, it does only the cases that are
    new, or whose image, model, pins or options have changed.
    """
    job = _Predicting(Portable(model_file, load_model), checked_conservative(conservative), heatmaps)
    if tps and job.model.loaded.dimension != 2:
        raise InputError(f"{model_file}: is for volumes, and TPS holds points on two-dimensional images")
    run = BatchRun(executor, progress, on_failure, on_warning)
    if not (cases := run.find_cases(inputs, split)):
        return run.batch
    if len(cases) > 1:
        require_any_fit(job.model.loaded, cases)
    pins = _pins_by_case(Path(pin), cases) if pin else {}
    folder = OutputFolder(output, cases, [REVIEW_FILE, *(name for case in cases for name in job.files(case)[1:])])
    if (folder.folder / FOLDS_FILE).exists():
        raise InputError(f"{output}: holds a cross-validation, whose table would be lost; choose another output folder")

    with closing(Journal(folder.folder / ".landmarkcrf-predicted")) as journal:
        run.work(job, [Task(case, pins.get(case)) for case in cases], folder, journal, job.model.loaded.channels)
        if run.batch.finished:
            predictions = _Predictions(journal, run.batch.finished)
            run.batch.table = folder.write_landmarks(predictions)
            folder.write(REVIEW_FILE, review_table(run.batch.review))
            if tps:
                folder.write_tps(predictions, cases)
    return run.batch


@dataclass(frozen=True)
class _Predicting(Job):
    stage = "Predicting"

    model: Portable[Model]
    conservative: float
    heatmaps: bool

    def recipe(self) -> object:
        return self.model.digest, self.conservative

    def files(self, case: Case) -> list[str]:
        landmarks = self.model.loaded.names if self.heatmaps else ()
        return [markups_name(case.name), *(f"heatmaps/{safe_name(case.name)}/{safe_name(n)}.nrrd" for n in landmarks)]

    def answer(self, task: Task) -> Answer:
        model, case = self.model.loaded, task.case
        result = model.predict(read_for(model, case), conservative=self.conservative)
        if task.pins:
            result = result.resolve(read_pins(task.pins, model.names, result.geometry, case))
        prediction = prediction_of(case, result)
        contents: list[Content] = [
            prediction.markups_text(),
            *map(result.heatmap, model.names if self.heatmaps else ()),
        ]
        return Answer(dict(zip(self.files(case), contents, strict=True)), Record(prediction, result.proven))


@dataclass(frozen=True)
class _Predictions:
    """Read from the journal whenever they are gone through, so that memory never holds them all."""

    journal: Journal
    cases: Sequence[str]

    def __iter__(self) -> Iterator[Prediction]:
        return filter(None, (self.journal[case].record.prediction for case in self.cases))


def _pins_by_case(pin: Path, cases: Sequence[Case]) -> dict[Case, Path]:
    """Pins belong to one image, so with several images the file must say which."""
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
