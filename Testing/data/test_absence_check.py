import csv
from functools import cache

import numpy as np
import pytest

from LandmarkCRFLib.data.absence_check import doubtful_gaps
from LandmarkCRFLib.data.check import refuse_if_wrong
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.unit_check import unit_faults
from LandmarkCRFLib.errors import InputError
from Testing.conftest import SHARED
from Testing.data.makers import picture, states

SHAPE = np.random.default_rng(0).uniform(15, 85, (19, 2))
ALL, A, B = range(19), range(10), range(10, 19)
LAYOUTS = {
    "two groups": [A, B] * 10,
    "two cases": [A, B],
    "overlapping": [range(12), range(7, 19)] * 10,
    "overlapping, in four cases": [range(12), range(7, 19)] * 2,
    "mostly overlapping": [range(17), range(2, 19)] * 15,
    "a few complete cases": [ALL] * 3 + [A, B] * 10,
    "unequal numbers": [A] * 28 + [B] * 2,
    "five groups": [range(start, 19, 5) for start in range(5)] * 4 + [ALL],
    "a group added later": [A] * 10 + [ALL] * 10,
    "one landmark each": [[0], [1]] * 5,
    "a pair in half of the cases": [range(2), range(4)] * 10,
    "a pair in most cases": [range(4), (0, 3), range(4), range(4), range(4)] * 4,
    "a small group": [ALL, range(15), range(15)] * 10,
    "two landmarks in turn": [range(18), range(1, 19)] * 6,
    "one landmark added later": [range(18)] * 10 + [ALL] * 10,
}


def write(folder, shapes, layout, gap=None):
    """`layout` has each case's placed landmarks. The others get a row with the status `gap`, unless that is None."""
    rows = ["case,landmark,x,y,status"]
    for case, (shape, placed) in enumerate(zip(shapes, layout, strict=True)):
        if not (folder / f"c{case}.png").exists():
            picture(folder / f"c{case}.png", case, (100, 100), compress_level=0)
        for row, (x, y) in enumerate(shape):
            if row in placed or gap is not None:
                rows.append(f"c{case},p{row},{x},{y}," if row in placed else f"c{case},p{row},,,{gap}")
    (folder / "landmarks.csv").write_text("\n".join(rows))
    return read_dataset(folder)


def shapes(count, seed=0):
    return SHAPE + np.random.default_rng(seed).normal(0, 1, (count, *SHAPE.shape))


def annotations_of(dataset):
    return {case: dataset.annotation(case, dataset.geometry(case)) for case in dataset.cases}


def is_doubted(dataset):
    return doubtful_gaps(dataset, annotations_of(dataset)).any()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_groups_on_different_images_need_a_status(tmp_path, layout):
    assert is_doubted(write(tmp_path, shapes(len(layout)), layout))


def test_the_check_stops_until_the_gaps_have_a_status(tmp_path):
    layout = LAYOUTS["a pair in most cases"]
    for gap in (None, ""):
        with pytest.raises(InputError, match=r"landmarks\.csv.*status column"):
            refuse_if_wrong(write(tmp_path, shapes(len(layout)), layout, gap))
    for gap in ("absent", "unknown"):
        dataset = write(tmp_path, shapes(len(layout)), layout, gap)
        refuse_if_wrong(dataset)
        counts = [list(states(dataset, case).values()).count(gap) for case in range(len(layout))]
        assert counts == [19 - len(placed) for placed in layout]


@pytest.mark.parametrize("seed", range(2))
def test_scattered_absences_pass_and_hide_no_groups(tmp_path, seed):
    random = np.random.default_rng(seed)

    def thinned(layout, share=0.15):
        return [[row for row in placed if random.random() > share] for placed in layout]

    dataset = write(tmp_path, shapes(40), thinned([ALL] * 40))
    annotations = list(annotations_of(dataset).items())
    assert [count for count in range(3, 41, 2) if doubtful_gaps(dataset, dict(annotations[:count])).any()] == []
    assert is_doubted(write(tmp_path, shapes(40), thinned([ALL] * 4 + [A, B] * 18)))
    assert is_doubted(write(tmp_path, shapes(30), thinned(LAYOUTS["a small group"], 0.04)))


def test_one_landmark_that_some_cases_lack_passes(tmp_path):
    assert not is_doubted(write(tmp_path, shapes(12), [range(3), range(4)] * 6))


@pytest.mark.parametrize("starts", [[0, 4] * 15, list(range(13)) * 3, [0, 0, 1, 11, 12, 12] * 5])
def test_landmarks_outside_the_field_of_view_pass(tmp_path, starts):
    random = np.random.default_rng(0)
    chains = [np.column_stack([np.full(19, 50), 8 + 14 * (np.arange(19) - start)]) for start in starts]
    chains += random.normal(0, 1, np.shape(chains))
    assert not is_doubted(write(tmp_path, chains, [range(start, start + 7) for start in starts]))


def test_crops_around_one_landmark_each_pass(tmp_path):
    assert not is_doubted(write(tmp_path, np.full((10, 2, 2), 50), [[0], [1]] * 5))
    assert is_doubted(write(tmp_path, np.tile([(50, 50), (50, 25)], (10, 1, 1)), [[0], [1]] * 5))


@cache
def public(name):
    """Those without absent landmarks are large, so only their test split is read."""
    return read_dataset(SHARED / "data" / name, "test" if name in ("ceph", "scoliosis", "spider") else "all")


@pytest.mark.needs_shared("data/ceph")
@pytest.mark.parametrize("name", ["two groups", "overlapping", "a few complete cases", "a small group"])
def test_cephalograms_in_groups(tmp_path, name):
    source = public("ceph")
    layout = {case.name: placed for case, placed in zip(source.cases, LAYOUTS[name], strict=False)}
    images = "".join(f"{case.name},{case.images[0]}\n" for case in source.cases if case.name in layout)
    (tmp_path / "cases.csv").write_text("case,image\n" + images)
    with (source.folder / "landmarks.csv").open() as file:
        rows = [row for row in csv.reader(file) if row[0] in layout]
    for gap, expected in ((None, True), ("unknown", False)):
        marked = [(row, "" if source.names.index(row[1]) in layout[row[0]] else gap) for row in rows]
        lines = [",".join([*row, status]) for row, status in marked if status is not None]
        (tmp_path / "landmarks.csv").write_text("\n".join(["case,landmark,x,y,status", *lines]))
        assert is_doubted(read_dataset(tmp_path)) == expected


@pytest.mark.needs_shared("data")
@pytest.mark.parametrize("name", ["ceph", "discs", "dixon", "scoliosis", "spider", "teeth", "vertebrae"])
def test_no_part_of_a_public_data_set_is_doubted(name):
    whole = public(name)
    annotations = annotations_of(whole)
    training, test = ([case for case in whole.cases if case.split == split] for split in ("train", "test"))
    folds = [[case for case in whole.cases if case.fold != fold] for fold in "0123"]
    for cases in (whole.cases, training, test, *folds, *((training or test)[:count] for count in range(3, 31, 3))):
        assert not doubtful_gaps(whole, {case: annotations[case] for case in cases}).any()
    for cases in (test, test[:3]):
        assert list(unit_faults(whole, {case: annotations[case] for case in cases})) == []
