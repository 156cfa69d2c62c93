"""A segmenter over many images, into an output folder."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..data.cases import Case, list_cases
from ..data.dataset import read_landmarks
from ..data.outputs import OutputFolder, masks_name
from ..data.scan import Scan
from ..data.validation import read_for, require_any_fit
from ..errors import InputError
from ..evaluation.batch import prediction_of
from ..executors import LOCAL, Executor
from ..geometry.landmarks import LandmarkList, Positions, positions_of
from ..io.files import PathLike
from ..model.model import Model
from ..model.model_file import load_model
from ..names import name_key, some_of
from ..progress import Progress, silent
from ..segmentation.measures import Measures, segments_table
from ..segmentation.segmenter_file import load_segmenter
from .journal import Journal, Record
from .review import REVIEW_FILE, review_table
from .run import Answer, Batch, BatchRun, Job, Notice, Portable, Task, paths_of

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
    model_file: PathLike | None = None,
    executor: Executor = LOCAL,
    progress: Progress = silent,
    on_failure: Notice | None = None,
    on_warning: Notice | None = None,
) -> Batch:
    """Do what `landmarkcrf segment` does. Failures and resuming are as for `predict_batch`.

    Without a model, the inputs' own landmarks are used, and no case has a confidence.
    """
    run, paths = BatchRun(executor, progress, on_failure, on_warning), paths_of(inputs)
    if not (cases := run.find_cases(paths, split)):
        return run.batch
    folder = OutputFolder(output, cases, [SEGMENTS_FILE, *([REVIEW_FILE] if model_file else [])])
    segmenter = Portable(segmenter_file, load_segmenter)
    if model := Portable(model_file, load_model) if model_file else None:
        segmenter.loaded.require_partner(model.loaded, model_file)
    if len(cases) > 1:
        require_any_fit(segmenter.loaded, cases)
        if model:
            require_any_fit(model.loaded, cases)
    lists = {} if model else _own_landmarks(paths)
    tasks = [Task(case, landmarks=_list_of(case, lists.get(case.images[0].resolve(), {}))) for case in cases]

    with closing(Journal(folder.folder / ".landmarkcrf-segmented")) as journal:
        run.work(_Segmenting(segmenter, model), tasks, folder, journal, segmenter.loaded.channels)
        if run.batch.finished:
            entries = (journal[case] for case in run.batch.finished)
            rows = (
                (entry.case, {name: Measures(*row) for name, row in entry.record.measures.items()}, entry.record.placed)
                for entry in entries
            )
            run.batch.table = folder.write(SEGMENTS_FILE, segments_table(rows))
            if model:
                folder.write(REVIEW_FILE, review_table(run.batch.review))
    return run.batch


@dataclass(frozen=True)
class _Segmenting(Job):
    stage = "Segmenting"

    segmenter: "Portable[Segmenter]"
    model: Portable[Model] | None

    def recipe(self) -> object:
        return self.segmenter.digest, self.model and self.model.digest

    def files(self, case: Case) -> list[str]:
        return [masks_name(case.name)]

    def answer(self, task: Task) -> Answer:
        segmenter, case = self.segmenter.loaded, task.case
        scan = read_for(segmenter, case)
        positions: Positions
        if model := self.model and self.model.loaded:
            is_same_scan = (model.channels, model.unit) == (segmenter.channels, segmenter.unit)
            result = model.predict(scan if is_same_scan else read_for(model, case))
            positions, prediction, proven = result.positions, prediction_of(case, result), result.proven
        else:
            positions, prediction, proven = self._annotated(task, scan), None, True
        masks = segmenter.segment(scan, positions)
        given = {name_key(name): position for name, position in positions.items()}
        placed = {name: bool(given[name_key(name)]) for name in segmenter.names if name_key(name) in given}
        measures = {
            name: (size, height, unit) for name, (size, height, unit) in segmenter.measure(masks, positions).items()
        }
        return Answer({masks_name(case.name): masks}, Record(prediction, proven, placed, measures))

    def _annotated(self, task: Task, scan: Scan) -> Positions:
        segmenter, listed = self.segmenter.loaded, task.landmarks
        if listed is None:
            raise InputError(f"{task.case.images[0]}: {_NO_LANDMARKS}")
        if not segmenter.knows_any(listed.labels):
            raise InputError(f"{listed.source}: has none of the segmenter's landmarks ({some_of(segmenter.names)})")
        return positions_of(segmenter.landmarks, listed.annotation(segmenter.landmarks, scan.geometry), scan.geometry)


def _own_landmarks(inputs: Sequence[Path]) -> dict[Path, dict[str, LandmarkList]]:
    """By the path of each case's first image, and then by the case's name, since raters may share an image."""
    lists: dict[Path, dict[str, LandmarkList]] = {}
    for folder in dict.fromkeys(path if path.is_dir() else path.parent for path in inputs if path.exists()):
        if [case.images for case in list_cases(folder)] == [(folder,)]:
            folder = folder.resolve().parent  # a DICOM series, whose markups lie beside it
        cases = list_cases(folder)
        found = read_landmarks(folder, cases)[0]
        for case in (case for case in cases if case.name in found):
            lists.setdefault(case.images[0].resolve(), {}).setdefault(case.name, found[case.name])
    if not lists:
        raise InputError(f"{inputs[0]}: {_NO_LANDMARKS}")
    return lists


def _list_of(case: Case, lists: dict[str, LandmarkList]) -> LandmarkList | None:
    """An input's name may differ from that in its data set."""
    if case.name not in lists and len(lists) > 1:
        raise InputError(f"{case.images[0]}: has the landmarks of several cases ({some_of(lists)}); give its data set")
    return lists.get(case.name, next(iter(lists.values()), None))
