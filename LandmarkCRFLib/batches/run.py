"""What every batch does: it passes over the cases that are done, survives bad ones, and records each answer."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from ..data.cases import Case
from ..data.inputs import find_inputs
from ..data.outputs import Content, OutputFolder
from ..errors import InputError
from ..executors import Executor, release_digest
from ..geometry.landmarks import LandmarkList
from ..io.files import PathLike
from ..io.signatures import file_signature
from ..progress import Progress, silent
from .journal import Entry, Journal, Record
from .review import ReviewItem, least_confident_first

Trained = TypeVar("Trained")
Notice = Callable[[str], object]


class Portable(Generic[Trained]):
    """A model or segmenter with the bytes of its file, as which it is recognized and travels to workers."""

    def __init__(self, path: PathLike, load: Callable[[PathLike], Trained]) -> None:
        self.loaded, self._load, self._content = load(path), load, Path(path).read_bytes()
        self.digest = hashlib.sha256(self._content).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._content, self._load)


def _arrived(content: bytes, load: Callable[[PathLike], Trained]) -> Portable[Trained]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sent.lcrf")
        path.write_bytes(content)
        return Portable(path, load)


class Task(NamedTuple):
    case: Case
    pins: Path | None = None
    landmarks: LandmarkList | None = None


class Answer(NamedTuple):
    files: Mapping[str, Content]
    record: Record


class Job(ABC):
    """The work on one case. It only reads, so it may run on any machine and more than once."""

    stage: ClassVar[str]

    @abstractmethod
    def recipe(self) -> object:
        """All that the answers depend on, apart from the task."""

    @abstractmethod
    def files(self, case: Case) -> list[str]:
        """The names of the case's results, the main one first."""

    @abstractmethod
    def answer(self, task: Task) -> Answer: ...

    def __call__(self, task: Task, progress: Progress) -> Answer:
        try:
            return self.answer(task)
        except InputError:
            raise
        except Exception as error:  # or one odd file would end every attempt to finish the batch
            cause = "not enough memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
            raise InputError(f"{task.case.images[0]}: {' '.join(cause.split())}") from error


@dataclass
class Batch:
    """What became of a batch."""

    table: Path | None = None  # None if no case has a result
    finished: list[str] = field(default_factory=list)  # the cases that have one, in the order of the inputs
    resumed: int = 0  # how many of those an earlier run had done
    failures: list[str] = field(default_factory=list)  # one line for each input or case that failed
    review: list[ReviewItem] = field(default_factory=list)  # least confident first


class BatchRun:
    def __init__(self, executor: Executor, progress: Progress, on_failure: Notice | None, on_warning: Notice | None):
        self.batch = Batch()
        self._executor, self._progress = executor, progress
        self._on_failure, self._on_warning = on_failure, on_warning

    def find_cases(self, inputs: Iterable[PathLike] | PathLike, split: str | None) -> list[Case]:
        """The cases of the inputs that can be listed. The others count as failures."""
        paths, usable = paths_of(inputs), []
        with suppress(InputError):
            return find_inputs(paths, split)
        for path in paths:
            try:
                find_inputs([path])
                usable.append(path)
            except InputError as error:
                self._fail(str(error))
        return find_inputs(usable, split)

    def work(
        self, job: Job, tasks: Sequence[Task], folder: OutputFolder, journal: Journal, channels: Sequence[str]
    ) -> None:
        """A file that cannot be written ends the run, since the next would fail too."""
        stamps = {task.case.name: _stamp(job, task) for task in tasks}
        due = [
            task for task in tasks if not _is_done(journal.get(task.case.name), stamps, job.files(task.case), folder)
        ]
        self.batch.resumed = len(tasks) - len(due)
        problems = {}
        progress = self._progress if len(tasks) > 1 else silent
        with closing(self._executor.attempts(job, due, progress, job.stage, overlap=True)) as answers:
            for place, answer in enumerate(answers):
                case = due[place].case
                if isinstance(answer, InputError):
                    problems[case.name] = self._fail(str(answer), case if len(tasks) > 1 else None)
                else:
                    for name, content in answer.files.items():
                        folder.write(name, content)
                    files = {name: folder.checksum(name) for name in answer.files}
                    journal.add(Entry(case.name, stamps[case.name], files, answer.record))

        for case in (task.case for task in tasks):
            images = dict(zip(case.channels, case.images, strict=True))
            ordered = [images[channel] for channel in channels] if set(images) == set(channels) else case.images
            item = ReviewItem(case.name, tuple(image.absolute() for image in ordered), case.spacing_mm)
            if case.name in problems:
                self.batch.review.append(replace(item, problem=problems[case.name]))
            else:
                self._finish(item, folder.folder.absolute() / job.files(case)[0], journal[case.name].record)
        self.batch.review = least_confident_first(self.batch.review)

    def _finish(self, item: ReviewItem, result: Path, record: Record) -> None:
        if not record.proven and self._on_warning:
            self._on_warning(
                f"{item.case}: the search reached its limit, so this is the best answer found, not a proven one"
            )
        chances = record.prediction.confidence if record.prediction else {}
        known = {name: chance for name, chance in chances.items() if chance is not None}
        landmark = min(known, key=known.__getitem__, default="")
        self.batch.review.append(replace(item, result=result, confidence=known.get(landmark), landmark=landmark))
        self.batch.finished.append(item.case)

    def _fail(self, message: str, case: Case | None = None) -> str:
        if case and not any(name in message for name in (case.name, *(image.name for image in case.images))):
            message = f"{case.name}: {message}"
        self.batch.failures.append(message)
        if self._on_failure:
            self._on_failure(message)
        return message


def paths_of(inputs: Iterable[PathLike] | PathLike) -> list[Path]:
    return [
        Path(path) for path in ([inputs] if isinstance(inputs, str) or not isinstance(inputs, Iterable) else inputs)
    ]


def _stamp(job: Job, task: Task) -> str | None:
    case, listed = task.case, task.landmarks and replace(task.landmarks, source=Path())
    files = [*case.images, *filter(None, [task.pins])]
    return file_signature(files, release_digest(), job.recipe(), case.channels, case.spacing_mm, listed)


def _is_done(entry: Entry | None, stamps: Mapping[str, str | None], files: Sequence[str], folder: OutputFolder) -> bool:
    if entry is None or entry.stamp is None or entry.stamp != stamps[entry.case]:
        return False
    return all(entry.files.get(name) and folder.checksum(name) == entry.files[name] for name in files)
