import multiprocessing

import pytest

from LandmarkCRFLib.parallel import parallel_map, shares


def doubled(count):
    return parallel_map(lambda number: 2 * number, range(count))


@pytest.mark.platforms("linux", "darwin")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_gets_threads_of_its_own():
    assert doubled(50)[-1] == 98
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(doubled, (3,)).get(timeout=30) == [0, 2, 4]


@pytest.mark.parametrize("count", [0, 1, 7])
def test_shares_cover_every_item_once(count):
    assert [item for some in shares(count) for item in range(count)[some]] == list(range(count))
