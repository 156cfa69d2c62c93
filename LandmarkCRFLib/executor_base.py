"""The interface that the local executor and the cluster executor implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeVar

from .errors import InputError
from .progress import Progress, silent

Item = TypeVar("Item")
Output = TypeVar("Output")
Work = Callable[[Item, Progress], Output]
"""Must be picklable, as must its items and outputs. Data that all items share, such as a model, belongs in the work."""


class UnnamedItemError(InputError):
    """An item failed, and the message does not say which. A caller with several items adds the item's name."""


class Executor(ABC):
    """Runs one function over independent items: the cases of a batch, folds, or the points of a parameter grid."""

    @abstractmethod
    def try_map(
        self, work: Work[Item, Output], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> Generator[Output | InputError, None, None]:
        """Yield each item's output, or the `InputError` that it raised, in the order of the items.

        Only a few outputs are buffered, so memory does not grow with the number of items. Closing the generator
        cancels the remaining items.

        Args:
            work: Called with an item and a progress callback.
            items: What to work on.
            progress: Called after each item.
            stage: The name that `progress` gets.
            overlap: Lets several items run in one process at once, which suits short work that waits for the disk.

        Raises:
            InputError: The executor itself cannot be used. Errors of other types propagate from `work` unchanged.
        """

    def map(
        self, work: Work[Item, Output], items: Sequence[Item], progress: Progress, stage: str, *, overlap: bool = False
    ) -> list[Output]:
        """Like `try_map`, but returns all outputs as a list, and raises the `InputError` of the first failed item."""
        outputs = []
        with closing(self.try_map(work, items, progress, stage, overlap=overlap)) as results:
            for result in results:
                if isinstance(result, InputError):
                    raise result
                outputs.append(result)
        return outputs


def try_item(work: Work[Item, Output], item: Item, progress: Progress = silent) -> Output | InputError:
    """Call `work` on `item`. An `InputError` is returned instead of raised."""
    try:
        return work(item, progress)
    except InputError as error:
        return error
