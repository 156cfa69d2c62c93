"""Choosing where independent items of work run: in this process, or on a Dask cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from importlib.util import find_spec

from .errors import InputError
from .executor_base import Executor, Item, Output, Work, try_item
from .prefetch import prefetch
from .progress import Progress, part


class LocalExecutor(Executor):
    """Runs the items in this process. Each item's work may itself use all cores."""

    def try_map(
        self, work: Work[Item, Output], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> Generator[Output | InputError, None, None]:
        """See `Executor.try_map`. An item's own progress is reported only without `overlap`."""
        with closing(_overlapped(work, items) if overlap else _sequential(work, items, progress)) as results:
            for done, result in enumerate(results, 1):
                yield result
                progress(stage, done / len(items))


LOCAL = LocalExecutor()


@contextmanager
def executor_for(cluster: str | None, on_warning: Callable[[str], object] | None = None) -> Iterator[Executor]:
    """Open the executor that `train`, cross-validation and the batch functions take. Use it in a `with` statement.

    Args:
        cluster: A Dask scheduler's address, or its scheduler file, whose name ends in `.json`. None is this process.
        on_warning: Called with one line if the cluster has no worker yet.

    Returns:
        A context manager that gives the executor, and disconnects from the cluster on exit.

    Raises:
        InputError: Dask is not installed, or the scheduler cannot be reached.
    """
    if cluster is None:
        yield LOCAL
        return
    if find_spec("distributed") is None:
        raise InputError("a cluster needs Dask; install it here and on the workers with: pip install distributed")
    from .cluster import connect

    with connect(cluster, on_warning) as executor:
        yield executor


def _sequential(
    work: Work[Item, Output], items: Sequence[Item], progress: Progress
) -> Generator[Output | InputError, None, None]:
    for index, item in enumerate(items):
        yield try_item(work, item, part(progress, index / len(items), (index + 1) / len(items)))


def _overlapped(work: Work[Item, Output], items: Sequence[Item]) -> Generator[Output | InputError, None, None]:
    """Two items at a time, so that one image is read while another is computed."""
    with closing(prefetch(partial(try_item, work), items, threads=2, ahead=2)) as futures:
        for future in futures:
            yield future.result()
