import pytest

from LandmarkCRFLib.data.inputs import find_inputs
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import picture


def test_inputs_with_one_stem_get_different_names(tmp_path):
    names = ["a/scan.png", "b/Scan.png", "c/x.png", "c/x.jpg", "c/a_scan.png"]
    paths = [picture(tmp_path / name) for name in names]
    cases = find_inputs([paths[0], paths[1], tmp_path / "c", tmp_path / "b" / ".." / "a" / "scan.png"])
    assert [case.name for case in cases] == ["a_scan_2", "b_Scan", "a_scan", "x_jpg", "x_png"]
    assert {case.images[0] for case in cases} == set(paths)


def test_a_split_chooses_among_the_cases_of_data_sets(tmp_path):
    (tmp_path / "cases.csv").write_text("case,image,split,spacing_mm\n01,a.png,train,\n02,b.png,test,0.3\n")
    loose = picture(tmp_path / "more" / "c.png")
    assert [(case.name, case.spacing_mm) for case in find_inputs([tmp_path, loose], "test")] == [
        ("02", 0.3),
        ("c", None),
    ]
    assert len(find_inputs([tmp_path])) == 2
    with pytest.raises(InputError, match="no split column"):
        find_inputs([loose.parent], "test")


def test_nothing_to_work_on_is_an_error(tmp_path):
    for path, cause in ((tmp_path, "holds no images"), (tmp_path / "a.png", "no such file")):
        with pytest.raises(InputError, match=cause):
            find_inputs([path])
