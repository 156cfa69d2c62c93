import csv
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.check import check_dataset
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.splits import has_splits
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import markups, picture, states, volume

SHARED = Path(__file__).parents[3] / "shared" / "data"


def annotated(folder, **labels):
    """A picture for each case, whose n-th point lies at (n, n)."""
    for name, own in labels.items():
        picture(folder / f"{name}.png")
        markups(folder / f"{name}.mrk.json", [(label, (n, n)) for n, label in enumerate(own, 1)])
    return read_dataset(folder)


def test_a_folder_as_slicer_saves_it(tmp_path):
    picture(tmp_path / "s.10.JPG", dpi=(254, 254))
    markups(tmp_path / "s.10.MRK.JSON", {"Tip": (1, 2), "base": "missing", "side": "undefined"})
    picture(tmp_path / "s.9.png", size=(20, 25))
    (tmp_path / "s.9.fcsv").write_text("base,-3,-4,0,1,1")
    for name in ("bare.png", "empty.png", "2020-Scene.png", "s.9_mask.png", "._s.9.png"):
        picture(tmp_path / name)
    markups(tmp_path / "empty.mrk.json", {"Tip": "undefined"})
    markups(tmp_path / "F.mrk.json", {"Tip": (1, 1)})
    for name in ("2020-Scene.mrml", "s.9.seg.nrrd", "Segmentation-label.nrrd", "notes.txt"):
        (tmp_path / name).touch()

    dataset = read_dataset(tmp_path)
    assert [(case.name, case.patient) for case in dataset.cases] == [("s.9", "s.9"), ("s.10", "s.10")]
    assert states(dataset, 0) == {"Tip": "unknown", "base": (3, 4), "side": "unknown"}
    assert states(dataset, 1) == {"Tip": (10, 20), "base": "absent", "side": "unknown"}
    assert set(dataset.left_out) == {"bare", "empty", "F.mrk.json", "s.9_mask.png", "Segmentation-label.nrrd"}
    assert (dataset.unit, dataset.dimension, has_splits(tmp_path)) == ("px", 2, False)
    assert [case.name for case in dataset.first(1).cases] == ["s.9"]


def test_labels_match_in_any_order_case_and_spacing(tmp_path):
    dataset = annotated(tmp_path, a=["hO\u0308he", " upper  lip"], b=["upper lip", "Höhe"], c=["upper lip", "Höhe"])
    assert list(states(dataset).items()) == [("upper lip", (2, 2)), ("Höhe", (1, 1))]
    annotation = dataset.annotation(dataset.cases[0], dataset.geometry(dataset.cases[0]), ["HÖHE", "chin"])
    np.testing.assert_array_equal(annotation.points, [(1, 1), (np.nan, np.nan)])
    assert annotation.known.tolist() == [True, False]


def test_partial_lists_merge_into_the_order_of_the_files(tmp_path):
    assert annotated(tmp_path, a="cbf", b="zc", c="bkf", d="fa").names == tuple("zcbkfa")


@pytest.mark.parametrize(
    "prefixes", [("F", "F", "F"), ("F", "F_1", "c_points"), ("Anna", "skull 2", "MarkupsFiducial"), ("a", "b", "c")]
)
def test_default_labels_become_numbers(tmp_path, prefixes):
    labels = {case: [f"{prefix}-{n}" for n in range(1, 12)] for case, prefix in zip("abc", prefixes, strict=True)}
    labels["c"].reverse()
    dataset = annotated(tmp_path, **labels)
    assert dataset.names == tuple(str(n) for n in range(1, 12))
    assert [states(dataset, case)["2"] for case in range(3)] == [(2, 2), (2, 2), (10, 10)]


def test_chosen_names_with_numbers_stay(tmp_path):
    assert annotated(tmp_path, a=["C-1", "C-2"], b=["C-1"], d=["C-2"]).names == ("C-1", "C-2")


@pytest.mark.parametrize(
    ("usual", "odd", "cause"),
    [
        (["F-1", "F-2"], ["F-1", "F-3"], "lacks a point number 2"),
        (["F-1", "F-2"], ["F-1"], "lacks a point number 2"),
        (["F-1", "F-2"], ["F-1", "F_1-1"], "several lists"),
        (["tip", "base"], ["F-1", "F-2"], "other cases name their points"),
    ],
)
def test_default_labels_that_may_have_shifted_are_refused(tmp_path, usual, odd, cause):
    with pytest.raises(InputError, match=rf"odd\.mrk\.json.*{cause}"):
        annotated(tmp_path, a=usual, b=usual, odd=odd)


def test_the_table_form(tmp_path):
    for name in ("01a", "01b", "1a", "1b"):
        picture(tmp_path / "images" / f"{name}.png")
    (tmp_path / "cases.csv").write_text(
        "Case;image_T1;image_T2;patient;split;fold;spacing_mm;age\n"
        "01;images\\01a.png;images/01b.png;P;Train;0;0,125;50\n1;images/1a.png;images/1b.png;p;test;1;;60\n"
    )
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y\n01,b,1,2\n1,a,3,4\n1,b,5,6\n2,a,1,1\n")
    train, test = read_dataset(tmp_path, "train"), read_dataset(tmp_path, "TEST")
    assert (train.names, test.names, train.channels) == (("a", "b"), ("a", "b"), ("t1", "t2"))
    assert (states(train), states(test)) == ({"a": "absent", "b": (1, 2)}, {"a": (3, 4), "b": (5, 6)})
    case = train.cases[0]
    assert (case.name, case.patient, case.fold, case.spacing_mm) == ("01", test.cases[0].patient, "0", 0.125)
    assert case.read_scan().pixels.shape == (2, 40, 30)
    assert (len(read_dataset(tmp_path, "all")), has_splits(tmp_path), list(train.left_out)) == (2, True, ["2"])
    with pytest.raises(InputError, match="'val'; it has 'test', 'train'"):
        read_dataset(tmp_path, "val")


def test_pictures_and_millimetres_mix_only_with_a_spacing(tmp_path):
    sitk.WriteImage(volume((6, 7, 1)), tmp_path / "b.nrrd")
    markups(tmp_path / "b.mrk.json", {"tip": (10, -20, 30)})
    with pytest.raises(InputError, match=r"a\.png: has no pixel size, but b\.nrrd"):
        annotated(tmp_path, a=["tip"])
    (tmp_path / "cases.csv").write_text("case,image,spacing_mm\na,a.png,0.5\nb,b.nrrd,\n")
    dataset = read_dataset(tmp_path)
    geometry = dataset.geometry(dataset.cases[0])
    assert (dataset.unit, dataset.annotation(dataset.cases[0], geometry).points.tolist()) == ("mm", [[0.5, 0.5]])
    sitk.WriteImage(volume(), tmp_path / "b.nrrd")
    with pytest.raises(InputError, match=r"single slice, but b\.nrrd is a volume"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.jpg", "", "same stem"),
        ("a.fcsv", "tip,5,5,0,1,1", "same image"),
        ("landmarks.csv", "case,landmark,x,y\na,tip,5,5", "both landmarks.csv and a.mrk.json"),
        ("cases.csv", "case,image\na,a.png\nA,a.png", "given twice"),
        ("cases.csv", "case,image\na,lost.png", "lost.png: no such file"),
        ("cases.csv", "case,image\nb,b.png", "no image has landmarks"),
        ("cases.csv", "case,image,spacing_mm\na,a.png,-1", "positive"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, name, text, cause):
    annotated(tmp_path, a=["tip"])
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path)


@pytest.mark.needs_shared("data")
@pytest.mark.parametrize("name", ["ceph", "teeth", "scoliosis", "discs", "vertebrae", "dixon", "ct"])
def test_the_public_data_sets_are_read_and_pass_the_check(name):
    dataset = read_dataset(SHARED / name)
    with (SHARED / name / "landmarks.csv").open() as file:
        expected = {(row["case"], row["landmark"]): float(row["y"]) for row in csv.DictReader(file)}
    found = {
        (case.name, landmark): value[1]
        for index, case in enumerate(dataset.cases)
        for landmark, value in states(dataset, index).items()
        if value != "absent"
    }
    assert found == pytest.approx(expected, abs=1e-3)
    assert not [finding for finding in check_dataset(dataset) if finding.fatal or finding.kind in ("swap", "ras-lps")]
