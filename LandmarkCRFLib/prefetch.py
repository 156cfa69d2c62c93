"""Bounded, ordered prefetching: work on the next few items starts before their results are asked for."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")
AnyFuture = TypeVar("AnyFuture")


class PrefetchQueue(Generic[Item, AnyFuture]):
    """Submits `items` in order, a limited number at a time. `submit` starts one item and returns its future.

    `pending` holds the futures, oldest first. The consumer pops them, and calls `fill` to replace them.
    """

    def __init__(self, submit: Callable[[Item], AnyFuture], items: Iterable[Item]) -> None:
        self._submit, self._remaining = submit, iter(items)
        self.pending: deque[AnyFuture] = deque()

    def fill(self, size: int) -> bool:
        """Submit items until `size` are pending or none is left. Returns whether any is pending."""
        self.pending.extend(map(self._submit, islice(self._remaining, max(0, size - len(self.pending)))))
        return bool(self.pending)


def prefetch(
    work: Callable[[Item], Output], items: Iterable[Item], *, threads: int, ahead: int
) -> Generator[Future[Output], None, None]:
    """Run `work` on background threads, and yield one future for each item, in order.

    Args:
        work: Called with each item. An error is raised by that item's `Future.result`, and stops no other item.
        items: Consumed lazily. Closing the generator cancels those that were neither yielded nor started.
        threads: How many items are worked on at once.
        ahead: How many items are submitted beyond the one that is yielded. This bounds the memory use.
    """
    with ThreadPoolExecutor(threads) as pool:
        queue = PrefetchQueue(lambda item: pool.submit(work, item), items)
        try:
            while queue.fill(ahead + 1):
                yield queue.pending.popleft()
        finally:
            for future in queue.pending:
                future.cancel()
