"""Where the pieces of a study run: its cases, its folds, or the points of a parameter grid."""

import hashlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TypeVar

from .errors import InputError
from .progress import Progress, part, silent

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Work = Callable[[Item, Progress], Answer]
"""Must pickle, as must its items and answers. What all items share, such as a model, belongs in the work."""

_AT_ONCE = 2  # one image is read while another is computed
_AHEAD = 3


class Executor(ABC):
    @abstractmethod
    def attempts(
        self, work: Work[Item, Answer], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> Generator[Answer | InputError, None, None]:
        """The answer for each item, in order, or the `InputError` that it met. Closing this drops the rest.

        Only a few answers wait at any time, so memory does not grow with the number of items. Items share a process
        only with `overlap`, which suits short work that also waits for the disk.
        """

    def map(
        self, work: Work[Item, Answer], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> list[Answer]:
        """All answers. The first item that fails stops the work."""
        answers = []
        with closing(self.attempts(work, items, progress, stage, overlap=overlap)) as attempts:
            for answer in attempts:
                if isinstance(answer, InputError):
                    raise answer
                answers.append(answer)
        return answers


class LocalExecutor(Executor):
    """In this process. The work itself spreads over the cores."""

    def attempts(
        self, work: Work[Item, Answer], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> Generator[Answer | InputError, None, None]:
        count = len(items)
        with closing(_overlapped(work, items) if overlap else _in_turn(work, items, progress)) as answers:
            for done, answer in enumerate(answers, 1):
                yield answer
                progress(stage, done / count)


LOCAL = LocalExecutor()


@contextmanager
def executor_for(cluster: str | None, on_warning: Callable[[str], object] | None = None) -> Iterator[Executor]:
    """`cluster` is a Dask scheduler's address or its scheduler file. None is this process."""
    if cluster is None:
        yield LOCAL
        return
    if find_spec("distributed") is None:
        raise InputError("a cluster needs Dask; install it here and on the workers with: pip install distributed")
    from .cluster import connect

    with connect(cluster, on_warning) as executor:
        yield executor


@cache
def release_digest() -> str:
    """Tells this library from any other release, also from another commit with the same version number."""
    sources = sorted(Path(__file__).parent.rglob("[!.]*.py"), key=Path.as_posix)
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def attempt(work: Work[Item, Answer], item: Item, progress: Progress = silent) -> Answer | InputError:
    try:
        return work(item, progress)
    except InputError as error:
        return error


def _in_turn(
    work: Work[Item, Answer], items: Sequence[Item], progress: Progress
) -> Generator[Answer | InputError, None, None]:
    for index, item in enumerate(items):
        yield attempt(work, item, part(progress, index / len(items), (index + 1) / len(items)))


def _overlapped(work: Work[Item, Answer], items: Sequence[Item]) -> Generator[Answer | InputError, None, None]:
    pool, remaining = ThreadPoolExecutor(_AT_ONCE), iter(items)
    waiting: deque[Future[Answer | InputError]] = deque()
    try:
        while True:
            waiting += (pool.submit(attempt, work, item) for item in islice(remaining, _AHEAD - len(waiting)))
            if not waiting:
                return
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
