import pytest

from LandmarkCRFLib.data.cases import Case
from LandmarkCRFLib.data.pins import read_pins
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import markups, picture, volume


@pytest.fixture
def pins(tmp_path):
    image = picture(tmp_path / "007.jpg", dpi=(254, 254))
    return lambda path, names="123": read_pins(path, list(names), read_scan(image).geometry, Case("007", (image,)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "landmark,x,y\n1,10,20\n2,,"),
        ("p.csv", "case,landmark,x,y\n7,1,10,20\n7,2,,\n8,3,1,1"),
        ("p.csv", "landmark,x,y\n1,10,20\n2,-1,-1"),
        ("p.csv", "case,X1,Y1,X2,Y2,X3,Y3\n7,10,20,-1,-1,,"),
        ("p.tps", "LM=2\n1 1\n1 1\nIMAGE=008.jpg\nLM=2\n10 10\n-1 -1\nIMAGE=007.jpg"),
        ("p.mrk.json", {"1": (1, 2), "2": "missing", "3": "undefined"}),
        ("p.json", {"F-1": (1, 2), "F-2": "missing", "F-3": "undefined"}),
    ],
)
def test_pins_are_only_what_the_file_states(tmp_path, pins, name, text):
    markups(tmp_path / name, text) if isinstance(text, dict) else (tmp_path / name).write_text(text)
    assert pins(tmp_path / name) == {"1": pytest.approx((10, 20)), "2": None}


def test_pins_take_the_models_spelling(tmp_path, pins):
    assert list(pins(markups(tmp_path / "p.mrk.json", {" tip": (1, 2)}), ["Tip"])) == ["Tip"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("landmark,x,y\nF-1,1,1", "no landmark 'F-1'"),
        ("landmark,x,y\n1,-10,-20", "outside the image"),
        ("case,landmark,x,y\n8,1,1,1", "for the case '007', but has 0"),
    ],
)
def test_pins_that_do_not_fit_are_refused(tmp_path, pins, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        pins(tmp_path / "p.csv")


@pytest.mark.parametrize(("row", "cause"), [("tip,1,1", "no landmark 'tip'"), ("1,1,1", "need 3 coordinates, not 2")])
def test_a_fault_in_a_table_of_several_cases_names_the_case(tmp_path, row, cause):
    (tmp_path / "p.csv").write_text(f"case,landmark,x,y\nfirst,1,1,1\nsecond,{row}")
    with pytest.raises(InputError, match=f"{cause}.*'second'"):
        read_pins(tmp_path / "p.csv", ["1"], read_scan(volume()).geometry, Case("second", (tmp_path / "b.nrrd",)))
