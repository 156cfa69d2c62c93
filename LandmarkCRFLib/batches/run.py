"""The loop that all batches share: skip the up-to-date cases, compute the others, and record results and failures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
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
from .identity import source_of
from .job import CaseOutput, Job, Task
from .journal_format import Entry, Record, Source
from .pixel_size import with_pixel_size
from .results import Results
from .review import REVIEW_FILE, ReviewItem
from .tables import table_files, write_tables

MessageCallback = Callable[[str], object]
"""Called with one line for the user."""


@dataclass
class Batch:
    """The outcome of `predict_batch` or `segment_batch`.

    Attributes:
        table: The path of `landmarks.csv` or `segments.csv`; None if no case has a result.
        finished: The names in the output folder of this call's cases that have a result, in the order of the inputs.
        resumed: How many of those were up to date from an earlier run.
        failures: One line for each input or case that failed.
        review: All cases of the folder, those of earlier runs too: the failed ones first, then the others from the
            least confident upwards. If no case of this call has a result, only its failed cases.
        left_out: One line for each file, subfolder or case of the inputs that was not used, with the reason.
    """

    table: Path | None = None
    finished: list[str] = field(default_factory=list)
    resumed: int = 0
    failures: list[str] = field(default_factory=list)
    review: list[ReviewItem] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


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
        self._names: dict[Case, str] = {}  # in the output folder, of the cases that are done
        self._warnings: list[str] = []

    def find_cases(
        self, inputs: Iterable[PathLike] | PathLike, split: str | None, spacing_mm: float | None
    ) -> list[Case]:
        """The cases of `inputs` in `split`, with `spacing_mm` where they have no pixel size.

        An input that cannot be listed is recorded as a failure.
        """
        return with_pixel_size(self._list_cases(inputs, split), spacing_mm, self._warn)

    def _list_cases(self, inputs: Iterable[PathLike] | PathLike, split: str | None) -> list[Case]:
        paths, usable = paths_of(inputs), []
        with suppress(InputError):
            return find_inputs(paths, split, self._leave_out)
        for path in paths:
            try:
                find_inputs([path])
                usable.append(path)
            except InputError as error:
                self._fail(str(error))
        return find_inputs(usable, split, self._leave_out)

    def open(self, job: Job, cases: Sequence[Case], folder: OutputFolder) -> dict[Case, str]:
        """Read the journals of `folder`, and return the names under which it already knows any of `cases`.

        Raises:
            InputError: A file that the run would replace has been edited.
        """
        self._job, self._results = job, Results(folder, job.journal_file)
        self._output = folder.folder.resolve()
        known = {}
        with self._results.locked() if self._results.exists else nullcontext():
            folder.require_replaceable([REVIEW_FILE, *table_files(job, folder.folder)])
            if self._results.exists:
                self._results.prepare()
                known = {case: name for case in cases if (name := self._results.find(case, self._source(case)))}
            # The folder has checked the main files, which are named like annotations.
            folder.require_replaceable(
                file for case in cases for file in job.file_names(known.get(case, case.name))[1:]
            )
        return known

    def process(self, tasks: Sequence[Task]) -> Batch:
        """Bring the results of `tasks` and the tables up to date, in the folder given to `open`, and return `batch`.

        If no case has a result, the folder stays as it is.

        Raises:
            InputError: A result cannot be written. That ends the run, since the next would fail too.
        """
        job, results, batch = self._job, self._results, self.batch
        signatures = {task.case: _signature(job, task) for task in tasks}
        self._resume(signatures)
        batch.resumed = len(self._names)
        outdated = [task for task in tasks if task.case not in self._names]
        problems = self._compute(outdated, signatures, has_several=len(tasks) > 1)
        if not self._names:
            for case, problem in problems.items():
                images = tuple(map(Path, self._source(case).images))
                batch.review.append(ReviewItem(case.name, images, case.spacing_mm, problem=problem))
            return batch
        with results.locked():
            for case, problem in problems.items():
                self._store_failure(case, problem)
            names = [self._names[task.case] for task in tasks]
            batch.review = write_tables(job, results, names, self._warnings.append)
        batch.finished = [self._names[task.case] for task in tasks if task.case not in problems]
        batch.table = results.folder.folder / job.tables[0]
        for warning in self._warnings:  # outside the lock, since a callback may block
            self._warn(warning)
        return batch

    def _warn(self, message: str) -> None:
        if self._on_warning:
            self._on_warning(message)

    def _resume(self, signatures: Mapping[Case, str | None]) -> None:
        """Finish each case whose stored result has its signature and is intact."""
        results = self._results
        if not results.exists:
            return
        with results.locked():
            for case, signature in signatures.items():
                source = self._source(case)
                entry = results.journal.get(results.find(case, source) or "")
                if entry is None or entry.problem or signature is None or entry.signature != signature:
                    continue
                stored, files = entry.checksums, self._job.file_names(entry.case)
                if all(stored.get(file) and results.folder.checksum(file) == stored[file] for file in files):
                    if entry.source and (current := replace(source, pixels=entry.source.pixels)) != entry.source:
                        results.add(replace(entry, source=current))  # reached by another link, or the output has moved
                    self._finish(case, entry)

    def _compute(
        self, tasks: Sequence[Task], signatures: Mapping[Case, str | None], has_several: bool
    ) -> dict[Case, str]:
        """Compute and store `tasks`. Returns the failures' messages."""
        problems, progress = {}, self._progress if has_several else silent
        with closing(self._executor.try_map(self._job, tasks, progress, self._job.stage, overlap=True)) as outputs:
            for index, output in enumerate(outputs):
                case = tasks[index].case
                if isinstance(output, InputError):
                    needs_name = has_several and isinstance(output, UnnamedItemError)
                    problems[case] = f"{case.name}: {output}" if needs_name else str(output)
                    self._fail(problems[case])
                else:
                    self._store(case, signatures[case], output)
        return problems

    def _store(self, case: Case, signature: str | None, output: CaseOutput) -> None:
        """Name, write and journal one result under one lock, so that two runs never take the same name."""
        results, record, source = self._results, output.record, replace(self._source(case), pixels=output.pixels)
        with results.locked():
            name = results.name_for(case, source, record)
            files = self._job.file_names(name)
            for file, content in zip(files, output.contents, strict=True):
                results.folder.write(file, content)
            checksums = {file: results.folder.checksum(file) for file in files}
            record = replace(record, prediction=record.prediction and replace(record.prediction, case=name))
            results.add(entry := Entry(name, signature, checksums, record, source, self._job.settings))
        self._finish(case, entry)

    def _store_failure(self, case: Case, problem: str) -> None:
        source = self._source(case)
        name = self._names[case] = self._results.name_for(case, source)
        entry = self._results.journal.get(name) or Entry(name, None, {}, Record())
        source = replace(source, pixels=entry.source.pixels if entry.source else None)
        self._results.add(replace(entry, source=source, problem=problem))

    def _finish(self, case: Case, entry: Entry) -> None:
        self._names[case] = entry.case
        if entry.case != case.name:
            self._warnings.append(f"{case.images[0]}: its results are named {entry.case}, to tell it from other inputs")
        if not entry.record.proven:
            self._warnings.append(
                f"{entry.case}: the search reached its limit, so this is the best answer found, not a proven one"
            )

    def _source(self, case: Case) -> Source:
        return source_of(case, self._job.channels, self._output)

    def _leave_out(self, message: str) -> None:
        self.batch.left_out.append(message)
        if self._on_warning:
            self._on_warning(message)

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
