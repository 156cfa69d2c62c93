import threading
from contextlib import closing

import pytest

from LandmarkCRFLib import InputError, executors
from LandmarkCRFLib.executors import LOCAL, executor_for
from LandmarkCRFLib.progress import silent


def halve(number, progress):
    progress("Halving", 0.5)
    if number % 2:
        raise InputError(f"{number} is odd")
    return number // 2


@pytest.mark.parametrize("overlap", [False, True])
def test_answers_come_in_order_and_a_bad_item_is_one_of_them(overlap):
    shares = []
    answers = LOCAL.try_map(halve, [8, 3, 4, 6], lambda _, done: shares.append(done), "", overlap=overlap)
    assert list(map(str, answers)) == ["4", "3 is odd", "2", "3"]
    assert shares == [step / 8 for step in range(1, 9) if not (overlap and step % 2)]
    with pytest.raises(InputError, match="3 is odd"):
        LOCAL.map(halve, [8, 3, 5], silent, "", overlap=overlap)


def test_two_items_overlap_and_few_are_started_ahead():
    both, started = threading.Barrier(2), []

    def work(item, progress):
        started.append(item)
        if item < 2:
            both.wait(10)

    with closing(LOCAL.try_map(work, range(1000), silent, "", overlap=True)) as answers:
        for _ in range(5):
            next(answers)
    assert 5 <= len(started) <= 7


def test_without_dask_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(executors, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install distributed"), executor_for("scheduler.json"):
        pass
