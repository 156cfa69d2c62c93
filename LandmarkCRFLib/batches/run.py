"""The loop that all batches share: skip the up-to-date cases, compute the others, and record results and failures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..data.cases import Case
from ..data.inputs import find_inputs
from ..data.outputs import OutputFolder
from ..errors import InputError
from ..executor_base import Executor, UnnamedItemError
from ..io.files import PathLike
from ..io.signatures import file_signature
from ..progress import Progress, silent
from ..release import release_digest
from .job import Job, Task
from .journal import Journal
from .journal_format import Entry, Record
from .review import ReviewItem, least_confident_first

MessageCallback = Callable[[str], object]
"""Called with one line for the user."""


@dataclass
class Batch:
    """The outcome of `predict_batch` or `segment_batch`.

    Attributes:
        table: The path of `landmarks.csv` or `segments.csv`; None if no case has a result.
        finished: The names of the cases that have a result, in the order of the inputs.
        resumed: How many of those were up to date from an earlier run.
        failures: One line for each input or case that failed.
        review: All cases: the failed ones first, then the others from the least confident upwards.
    """

    table: Path | None = None
    finished: list[str] = field(default_factory=list)
    resumed: int = 0
    failures: list[str] = field(default_factory=list)
    review: list[ReviewItem] = field(default_factory=list)


class BatchRun:
    """One call of a batch function, whose outcome it collects in `batch`. The arguments are `predict_batch`'s."""

    def __init__(
        self,
        executor: Executor,
        progress: Progress,
        on_failure: MessageCallback | None,
        on_warning: MessageCallback | None,
    ) -> None:
        self.batch = Batch()
        self._executor, self._progress = executor, progress
        self._on_failure, self._on_warning = on_failure, on_warning

    def find_cases(self, inputs: Iterable[PathLike] | PathLike, split: str | None) -> list[Case]:
        """The cases of `inputs` in `split`. An input that cannot be listed is recorded as a failure."""
        paths, usable = paths_of(inputs), []
        with suppress(InputError):
            return find_inputs(paths, split, self._on_warning)
        for path in paths:
            try:
                find_inputs([path])
                usable.append(path)
            except InputError as error:
                self._fail(str(error))
        return find_inputs(usable, split, self._on_warning)

    @contextmanager
    def process(self, job: Job, tasks: Sequence[Task], folder: OutputFolder) -> Iterator[Journal]:
        """Bring the results of `tasks` in `folder` up to date, fill in `batch`, and give the open journal.

        Raises:
            InputError: A result cannot be written. That ends the run, since the next would fail too.
        """
        with closing(Journal(folder.folder / job.journal_file)) as journal:
            problems = self._compute_outdated(job, tasks, folder, journal)
            for case in (task.case for task in tasks):
                item = ReviewItem(case.name, _images_in_order(case, job.channels), case.spacing_mm)
                if case.name in problems:
                    self.batch.review.append(replace(item, problem=problems[case.name]))
                else:
                    self._finish(item, folder.folder.absolute() / job.file_names(case)[0], journal[case.name].record)
            self.batch.review = least_confident_first(self.batch.review)
            yield journal

    def _compute_outdated(
        self, job: Job, tasks: Sequence[Task], folder: OutputFolder, journal: Journal
    ) -> dict[str, str]:
        """Compute, write and journal each case that is not up to date. Returns the failures' messages by case."""
        signatures = {task.case.name: _signature(job, task) for task in tasks}

        def is_up_to_date(case: Case) -> bool:
            entry = journal.get(case.name)
            if entry is None or entry.signature is None or entry.signature != signatures[case.name]:
                return False
            stored = entry.checksums
            return all(stored.get(name) and folder.checksum(name) == stored[name] for name in job.file_names(case))

        outdated = [task for task in tasks if not is_up_to_date(task.case)]
        self.batch.resumed = len(tasks) - len(outdated)
        problems, has_several = {}, len(tasks) > 1
        progress = self._progress if has_several else silent
        with closing(self._executor.try_map(job, outdated, progress, job.stage, overlap=True)) as outputs:
            for index, output in enumerate(outputs):
                case = outdated[index].case.name
                if isinstance(output, InputError):
                    needs_name = has_several and isinstance(output, UnnamedItemError)
                    problems[case] = f"{case}: {output}" if needs_name else str(output)
                    self._fail(problems[case])
                else:
                    for name, content in output.files.items():
                        folder.write(name, content)
                    checksums = {name: folder.checksum(name) for name in output.files}
                    journal.add(Entry(case, signatures[case], checksums, output.record))
        return problems

    def _finish(self, item: ReviewItem, result: Path, record: Record) -> None:
        if not record.proven and self._on_warning:
            self._on_warning(
                f"{item.case}: the search reached its limit, so this is the best answer found, not a proven one"
            )
        confidences = record.prediction.confidence if record.prediction else {}
        known = {name: confidence for name, confidence in confidences.items() if confidence is not None}
        landmark = min(known, key=known.__getitem__, default="")
        self.batch.review.append(replace(item, result=result, confidence=known.get(landmark), landmark=landmark))
        self.batch.finished.append(item.case)

    def _fail(self, message: str) -> None:
        self.batch.failures.append(message)
        if self._on_failure:
            self._on_failure(message)


def paths_of(inputs: Iterable[PathLike] | PathLike) -> list[Path]:
    """`inputs` as a list, whether it is one path or several."""
    return [
        Path(path) for path in ([inputs] if isinstance(inputs, str) or not isinstance(inputs, Iterable) else inputs)
    ]


def _signature(job: Job, task: Task) -> str | None:
    """The signature of all files and values that the task's result depends on."""
    case, landmarks = task.case, task.landmarks and replace(task.landmarks, source=Path())
    files = [*case.images, *filter(None, [task.pins])]
    return file_signature(files, release_digest(), job.dependencies(), case.channels, case.spacing_mm, landmarks)


def _images_in_order(case: Case, channels: Sequence[str]) -> tuple[Path, ...]:
    """The case's images as absolute paths, in the order of `channels` if it has exactly those."""
    images = dict(zip(case.channels, case.images, strict=True))
    ordered = [images[channel] for channel in channels] if set(images) == set(channels) else case.images
    return tuple(image.absolute() for image in ordered)
