import csv

import numpy as np
import pytest

from LandmarkCRFLib.data.absence_check import doubtful_gaps
from LandmarkCRFLib.data.check import check_dataset, refuse_if_wrong
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.unit_check import unit_faults
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.evaluation.folds import make_folds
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
    "one landmark each": [[0], [1]] * 12,
}


def write(folder, shapes, layout, gap=None):
    """`layout` has each case's placed landmarks. The others get a row with the status `gap`, unless that is None."""
    rows = ["case,landmark,x,y,status"]
    for case, (shape, placed) in enumerate(zip(shapes, layout, strict=True)):
        picture(folder / f"c{case}.png", case, (100, 100))
        for row, (x, y) in enumerate(shape):
            if row in placed or gap is not None:
                rows.append(f"c{case},p{row},{x},{y}," if row in placed else f"c{case},p{row},,,{gap}")
    (folder / "landmarks.csv").write_text("\n".join(rows))
    return read_dataset(folder)


def shapes(count, seed=0):
    return SHAPE + np.random.default_rng(seed).normal(0, 1, (count, *SHAPE.shape))


def fatal(dataset):
    return [finding.kind for finding in check_dataset(dataset) if finding.fatal]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_groups_on_different_images_need_a_status(tmp_path, layout):
    for gap in (None, ""):
        with pytest.raises(InputError, match=r"landmarks\.csv.*status column"):
            refuse_if_wrong(write(tmp_path, shapes(len(layout)), layout, gap))
    for gap in ("absent", "unknown"):
        dataset = write(tmp_path, shapes(len(layout)), layout, gap)
        assert fatal(dataset) == []
        counts = [list(states(dataset, case).values()).count(gap) for case in range(len(layout))]
        assert counts == [19 - len(placed) for placed in layout]


@pytest.mark.parametrize("seed", range(5))
def test_scattered_absences_pass_and_hide_no_groups(tmp_path, seed):
    random = np.random.default_rng(seed)

    def thinned(layout):
        return [[row for row in placed if random.random() > 0.15] for placed in layout]

    dataset = write(tmp_path, shapes(40), thinned([ALL] * 40))
    assert [count for count in range(3, 41) if fatal(dataset.first(count))] == []
    assert fatal(write(tmp_path, shapes(40), thinned([ALL] * 4 + [A, B] * 18))) == ["status"]


@pytest.mark.parametrize("starts", [[0, 4] * 15, list(range(13)) * 3, [0, 0, 1, 11, 12, 12] * 5])
def test_landmarks_outside_the_field_of_view_pass(tmp_path, starts):
    random = np.random.default_rng(0)
    chains = [np.column_stack([np.full(19, 50), 8 + 14 * (np.arange(19) - start)]) for start in starts]
    chains += random.normal(0, 1, np.shape(chains))
    assert fatal(write(tmp_path, chains, [range(start, start + 7) for start in starts])) == []


def test_crops_around_one_landmark_each_pass(tmp_path):
    assert fatal(write(tmp_path, np.full((24, 2, 2), 50), [[0], [1]] * 12)) == []


@pytest.mark.needs_shared("data/ceph")
@pytest.mark.parametrize("name", ["two groups", "overlapping", "a few complete cases"])
def test_cephalograms_in_groups(tmp_path, name):
    source = read_dataset(SHARED / "data" / "ceph", "train")
    layout = {case.name: placed for case, placed in zip(source.cases, LAYOUTS[name], strict=False)}
    images = "".join(f"{case.name},{case.images[0]}\n" for case in source.cases if case.name in layout)
    (tmp_path / "cases.csv").write_text("case,image\n" + images)
    with (source.folder / "landmarks.csv").open() as file:
        rows = [row for row in csv.reader(file) if row[0] in layout]
    for gap, expected in ((None, ["status"]), ("unknown", []), ("absent", [])):
        marked = [(row, "" if source.names.index(row[1]) in layout[row[0]] else gap) for row in rows]
        lines = [",".join([*row, status]) for row, status in marked if status is not None]
        (tmp_path / "landmarks.csv").write_text("\n".join(["case,landmark,x,y,status", *lines]))
        assert fatal(read_dataset(tmp_path)) == expected


@pytest.mark.needs_shared("data")
@pytest.mark.parametrize("name", ["ceph", "discs", "dixon", "scoliosis", "spider", "teeth", "vertebrae"])
def test_no_part_of_a_public_data_set_is_doubted(name):
    whole, training = (read_dataset(SHARED / "data" / name, split) for split in ("all", "train"))
    folds = [fold.training for fold in make_folds(whole, 4)[0]]
    for dataset in (whole, training, *folds, *map(training.first, range(3, 31))):
        annotations = {case: dataset.annotation(case, dataset.geometry(case)) for case in dataset.cases}
        assert not doubtful_gaps(dataset, annotations).any()
        assert list(unit_faults(dataset, annotations)) == []
