"""The loop that all batches share: skip the up-to-date cases, compute the others, and record results and failures."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..data.cases import Case
from ..data.inputs import find_inputs
from ..data.outputs import OutputFolder
from ..errors import InputError
from ..executor_base import Executor, UnnamedItemError
from ..io.files import PathLike
from ..progress import Progress, silent
from .job import Job, Task
from .pixel_size import with_pixel_size
from .review import ReviewItem
from .store import Store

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
            return find_inputs(paths, split, self.leave_out)
        for path in paths:
            try:
                find_inputs([path])
                usable.append(path)
            except InputError as error:
                self._fail(str(error))
        return find_inputs(usable, split, self.leave_out)

    def open(self, job: Job, cases: Sequence[Case], folder: OutputFolder) -> dict[Case, str]:
        """Read the journals of `folder`, and return the names under which it already knows any of `cases`.

        Raises:
            InputError: A file that the run would replace has been edited, or the job cannot use the folder.
        """
        self._job, self._folder = job, folder
        self._stores = [Store(each, folder) for each in (job, *job.included)]
        known, *_ = (store.open(cases) for store in self._stores)
        return known

    def process(self, tasks: Sequence[Task]) -> Batch:
        """Bring the results of `tasks` and the tables up to date, in the folder given to `open`, and return `batch`.

        If no case has a result, the folder stays as it is.

        Raises:
            InputError: A result cannot be written. That ends the run, since the next would fail too.
        """
        stores, main, batch = self._stores, self._stores[0], self.batch
        for store in stores:
            store.resume(tasks, keep_pinned=store is not main)
        outdated = [task for task in tasks if any(task.case not in store.names for store in stores)]
        batch.resumed = len(tasks) - len(outdated)
        problems = self._compute(outdated, has_several=len(tasks) > 1)
        if not main.names:
            for case, problem in problems.items():
                images = tuple(map(Path, main.source(case).images))
                batch.review.append(ReviewItem(case.name, images, case.spacing_mm, problem=problem))
            return batch
        for store in reversed(stores):  # the main job's review is written last, and stays
            batch.review = store.close(problems)
        batch.finished = [main.names[task.case] for task in tasks if task.case not in problems]
        batch.table = self._folder.folder / self._job.tables[0]
        for warning in dict.fromkeys(warning for store in stores for warning in store.warnings):
            self._warn(warning)
        return batch

    def _warn(self, message: str) -> None:
        if self._on_warning:
            self._on_warning(message)

    def _compute(self, tasks: Sequence[Task], has_several: bool) -> dict[Case, str]:
        """Compute `tasks`, and store what is out of date. Returns the failures' messages."""
        problems, progress = {}, self._progress if has_several else silent
        with closing(self._executor.try_map(self._job, tasks, progress, self._job.stage, overlap=True)) as outputs:
            for index, output in enumerate(outputs):
                case = tasks[index].case
                if isinstance(output, InputError):
                    needs_name = has_several and isinstance(output, UnnamedItemError)
                    problems[case] = f"{case.name}: {output}" if needs_name else str(output)
                    self._fail(problems[case])
                    continue
                for store, part in zip(self._stores, (output, *output.included), strict=True):
                    if case not in store.names:
                        store.add(case, part)
        return problems

    def leave_out(self, message: str) -> None:
        """Record and report the line `message` about an input that is not used."""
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
