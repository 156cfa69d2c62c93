import threading
from concurrent.futures import Future
from itertools import count

import pytest

from LandmarkCRFLib.prefetch import PrefetchQueue, prefetch


def test_the_queue_follows_a_size_that_changes():
    queue = PrefetchQueue(str, range(5))
    assert queue.fill(3) and list(queue.pending) == ["0", "1", "2"]
    queue.pending.popleft()
    assert queue.fill(1) and list(queue.pending) == ["1", "2"]
    assert queue.fill(9) and list(queue.pending) == ["1", "2", "3", "4"]
    queue.pending.clear()
    assert not queue.fill(9)


def test_results_keep_their_order_and_an_error_stays_with_its_item():
    first, failed, last = prefetch(lambda number: 1 / number, [2, 0, 4], threads=2, ahead=1)
    assert (first.result(), last.result()) == (0.5, 0.25)
    with pytest.raises(ZeroDivisionError):
        failed.result()


def test_closing_cancels_the_items_that_have_not_started(monkeypatch):
    release, started, numbers, cancel = threading.Event(), [], count(), Future.cancel

    def work(number):
        started.append(number)
        return release.wait(10)

    def cancel_then_release(future):
        assert cancel(future)
        release.set()

    futures = prefetch(work, numbers, threads=1, ahead=1)
    first = next(futures)
    monkeypatch.setattr(Future, "cancel", cancel_then_release)
    futures.close()
    assert first.result() and started == [0] and next(numbers) == 2
