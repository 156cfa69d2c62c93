from dataclasses import replace

import pytest
import SimpleITK as sitk

from LandmarkCRFLib import InputError, read_dataset
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.evaluation.folds import make_folds


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    return read_dataset(write_phantom_dataset(tmp_path_factory.mktemp("folds"), 8, landmarks=3, spacing=4, crop=False))


def labelled(dataset, patients="abcdefgh", folds=" " * 8):
    return dataset.subset(
        replace(case, patient=patient, fold=fold.strip() or None)
        for case, patient, fold in zip(dataset.cases, patients, folds, strict=True)
    )


def patients_of(dataset):
    return "".join(case.patient for case in dataset.cases)


@pytest.mark.parametrize("seed", range(5))
def test_every_case_is_tested_once_and_no_patient_is_on_both_sides(phantoms, seed):
    dataset = labelled(phantoms, "aabcccde")
    folds, notes = make_folds(dataset, 3, seed)
    assert (len(folds), notes) == (3, [])
    assert sorted(case.name for fold in folds for case in fold.test.cases) == [case.name for case in dataset.cases]
    for fold in folds:
        assert len(fold.training) + len(fold.test) == 8
        assert not set(patients_of(fold.training)) & set(patients_of(fold.test))
    assert [fold.test.cases for fold in make_folds(dataset, 3, seed)[0]] == [fold.test.cases for fold in folds]


def test_the_default_is_five_folds_or_one_for_each_patient(phantoms):
    assert len(make_folds(phantoms)[0]) == 5
    assert len(make_folds(labelled(phantoms, "aaabbbcc"))[0]) == 3


def test_the_fold_column_decides(phantoms):
    folds, notes = make_folds(labelled(phantoms, folds="10101010"), 4)
    assert [patients_of(fold.test) for fold in folds] == ["bdfh", "aceg"]
    assert notes == ["The fold column of cases.csv is used, which gives 2 folds instead of 4."]


def test_a_patient_that_the_fold_column_splits_is_reported_and_not_learned_from(phantoms):
    folds, notes = make_folds(labelled(phantoms, "abcdafgh", "00001111"))
    assert [(patients_of(fold.training), patients_of(fold.test)) for fold in folds] == [
        ("fgh", "abcd"),
        ("bcd", "afgh"),
    ]
    assert "splits 1 of the patients, such as 'a'" in notes[0]


@pytest.mark.parametrize("seed", range(5))
def test_patients_who_share_an_image_share_a_fold(phantoms, tmp_path, seed):
    cases = list(labelled(phantoms, "abbcdefg").cases)
    sitk.WriteImage(sitk.ReadImage(cases[0].images[0]), tmp_path / "copy.nii.gz")
    grids = dict(phantoms.grids)
    for copy, original, image in [(1, 0, tmp_path / "copy.nii.gz"), (7, 2, cases[2].images[0])]:
        cases[copy], grids[cases[copy].name] = replace(cases[copy], images=(image,)), grids[cases[original].name]
    folds, notes = make_folds(replace(phantoms.subset(cases), grids=grids), 3, seed)
    (joined,) = (fold for fold in folds if "a" in patients_of(fold.test))
    assert {cases[index].name for index in (0, 1, 2, 7)} <= {case.name for case in joined.test.cases}
    assert notes == ["Cases with the same image, such as 'phantom001' and 'phantom002', count as one patient."]


@pytest.mark.parametrize(
    ("patients", "folds", "count", "cause"),
    [
        ("aaaabbbb", " " * 8, 3, "3 folds need as many patients, but there are only 2"),
        ("aaaaaaaa", " " * 8, None, "there are only 1"),
        ("abcdefgh", " " * 8, 1, "at least 2 folds, not 1"),
        ("abcdefgh", "0101010 ", None, "'phantom008' has no fold"),
        ("abcdefgh", "0" * 8, None, "none is left to train on"),
    ],
)
def test_impossible_folds_are_refused(phantoms, patients, folds, count, cause):
    with pytest.raises(InputError, match=cause):
        make_folds(labelled(phantoms, patients, folds), count)
