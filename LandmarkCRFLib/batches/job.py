"""The part of a batch that computes one case. It is pickled to run on a cluster's workers."""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from ..data.cases import Case
from ..errors import InputError
from ..geometry.landmarks import LandmarkList
from ..io.content import Content
from ..io.files import PathLike
from ..progress import Progress
from .journal_format import Entry, Record

Trained = TypeVar("Trained")


class LoadedFile(Generic[Trained]):
    """A model or segmenter, `loaded` from `path` by `load`, with the SHA-256 `digest` of its file.

    It is pickled as the file's bytes, so a worker needs no access to the file.
    """

    def __init__(self, path: PathLike, load: Callable[[PathLike], Trained]) -> None:
        self.loaded, self._load, self._content = load(path), load, Path(path).read_bytes()
        self.digest = hashlib.sha256(self._content).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_from_bytes, (self._content, self._load)


def _load_from_bytes(content: bytes, load: Callable[[PathLike], Trained]) -> LoadedFile[Trained]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sent.lcrf")
        path.write_bytes(content)
        return LoadedFile(path, load)


class Task(NamedTuple):
    """One case, with the inputs that belong to it alone."""

    case: Case
    pins: Path | None = None  # the file that holds its pins
    landmarks: LandmarkList | None = None  # its annotation, for segmenting without a model


class CaseOutput(NamedTuple):
    """What a job gives for one case: its result files, its record for the tables, and a hash of its pixels."""

    contents: Sequence[Content]  # in the order of `Job.file_names`
    record: Record
    pixels: str
    included: Sequence["CaseOutput"] = ()  # in the order of `Job.included`


class Job(ABC):
    """Computes the cases of a batch. It writes no file, so a case may run on any machine and more than once."""

    stage: ClassVar[str]  # the name that progress reports show
    journal_file: ClassVar[str]  # the journal's name in the output folder
    tables: ClassVar[tuple[str, ...]]  # the names of the tables that `table_text` makes, the main one first

    @property
    @abstractmethod
    def channels(self) -> Sequence[str]:
        """The names of the image channels that the job reads, in order."""

    @property
    def included(self) -> Sequence["Job"]:
        """The jobs whose results `compute` gives too. Those are stored as if these jobs had run themselves."""
        return ()

    def require_usable(self, folder: Path) -> None:  # noqa: B027
        """Raise `InputError` if the job's files must not be written to `folder`."""

    @abstractmethod
    def dependencies(self) -> object:
        """All values, apart from the task, that the results depend on. A case is redone if their `repr` changes."""

    @property
    def settings(self) -> str:
        """A short hash of `dependencies`. Only results with the same one share a table."""
        return hashlib.sha256(repr(self.dependencies()).encode()).hexdigest()[:12]

    @abstractmethod
    def file_names(self, case: str) -> list[str]:
        """The names of the result files of the `case` with this name, the main one first."""

    @abstractmethod
    def asks_for(self, table: str) -> bool:
        """Whether `table`, which is one of `tables` or `review.csv`, is written even if the folder has none yet."""

    @abstractmethod
    def table_text(self, table: str, entries: Iterable[Entry]) -> Iterator[str] | str | None:
        """The text of one of `tables`, or None if it cannot hold `entries`. It may iterate over them several times."""

    @abstractmethod
    def could_have_made(self, record: Record) -> bool:
        """Whether `record`, whose settings are unknown, has this job's landmarks or structures."""

    @abstractmethod
    def compute(self, task: Task) -> CaseOutput:
        """Compute one case.

        Raises:
            InputError: The case cannot be used. The message names the file at fault.
            UnnamedItemError: The same, for a message that does not show which case failed.
        """

    def __call__(self, task: Task, progress: Progress) -> CaseOutput:
        try:
            return self.compute(task)
        except InputError:
            raise
        except Exception as error:  # or one odd file would end every attempt to finish the batch
            cause = "not enough memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
            raise InputError(f"{task.case.images[0]}: {' '.join(cause.split())}") from error
