import numpy as np
import pytest

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.left_out import LeftOut
from LandmarkCRFLib.data.pins import read_pins
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.annotations.tps import tps_text
from Testing.data.makers import picture, states, volume


@pytest.fixture
def read(tmp_path):
    def read(text, name):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return read_dataset(tmp_path)

    picture(tmp_path / "007.png")
    picture(tmp_path / "010.png")
    return read


def test_tps_counts_rows_from_the_bottom(read):
    first = "LM=3\r\n5,0 30,0\r\n-1.00000 -1.00000\r\n7\t1\r\nCURVES=1\r\nPOINTS=1\r\n3 3\r\n"
    dataset = read(first + "IMAGE=C:\\my wings\\007.PNG\r\nID=10\r\nSCALE=0.01\r\n\r\nlm=0\r\nid=010", "all.TPS")
    assert states(dataset) == {"1": (5, 0), "2": "absent", "3": (7, 29)}
    assert list(dataset.left_out) == ["010", "each curve or outline in all.TPS"]


def test_tps_as_geomorph_writes_it(read):
    dataset = read("LM=2\nNA NA\n7.25 10.5\nSCALE=0.01\nID=007.png\n\n", "all.tps")
    assert states(dataset) == {"1": "absent", "2": (7.25, 19.5)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("LM=2\n1 2\nIMAGE=007.png", "LM=2, but 1"),
        ("LM=2\n1 2\n3 4\nIMAGE=007.png\nLM=1\n1 2\nIMAGE=010.png", "line 5: 1 points where others have 2"),
        ("LM=1\n1 2\nIMAGE=007.png\nLM=1\n1 2\nIMAGE=007.png", "twice"),
        ("LM=1\n1 x\nIMAGE=007.png", "line 2"),
        ("LM=1\n1 2", "which case"),
        ("LM3=1\n1 2 3", "three-dimensional"),
        ("LM=5000", "limit"),
        ("hello", "no LM="),
    ],
)
def test_a_bad_tps_names_its_fault(read, text, cause):
    with pytest.raises(InputError, match=rf"all\.tps.*{cause}"):
        read(text, "all.tps")


@pytest.mark.parametrize("block", ["CURVES=1\nPOINTS=2\n3 3\n4 4", "OUTLINES=1\nPOINTS=1\n3 3"])
def test_curves_are_named_as_unread(read, block):
    dataset = read(f"LM=1\n5 5\nIMAGE=007.png\nLM=0\n{block}\nIMAGE=010.png", "all.tps")
    assert dataset.left_out == {
        "010": LeftOut.NO_ANNOTATION,
        "each curve or outline in all.tps": LeftOut.NOT_A_LANDMARK,
    }
    with pytest.raises(InputError, match=r"each curve or outline in all\.tps is left out"):
        read(f"LM=0\n{block}\nIMAGE=010.png", "all.tps")
    assert list(read("LM=1\n5 5\nCURVES=0\nIMAGE=007.png", "all.tps").left_out) == ["010"]


def test_the_name_and_the_pixel_size_are_written(tmp_path):
    path = picture(tmp_path / "wing.png")

    def last_lines(geometry):
        return tps_text([("left wing", path.name, geometry.from_index([(3, 4)]), geometry)]).splitlines()[1:]

    lines = ["3.00000 26.00000", "IMAGE=wing.png", "ID=left wing"]
    assert last_lines(read_scan(path).geometry) == lines
    for unit in ("px", "mm"):
        assert last_lines(read_scan(path, unit=unit, spacing_mm=0.00005).geometry) == [*lines, "SCALE=0.00005"]
    assert last_lines(read_scan(volume((40, 30, 1), (0.25, 0.25, 3))).geometry) == [*lines, "SCALE=0.25"]
    assert last_lines(read_scan(volume((40, 30, 1), (0.25, 0.5, 3))).geometry) == lines


@pytest.mark.parametrize("written", [("1", "0", "p 3"), ("0",)])
def test_cases_whose_images_have_one_name_read_back(tmp_path, written):
    columns = {"1": 5, "0": 6, "p 3": 7}
    geometry = [read_scan(picture(tmp_path / name / "scan.png")).geometry for name in columns][-1]
    (tmp_path / "cases.csv").write_text("case,image\n" + "".join(f"{name},{name}/scan.png\n" for name in columns))
    path = tmp_path / "all.tps"
    path.write_text(tps_text((name, "scan.png", np.array([(columns[name], 4.0)]), geometry) for name in written))
    dataset = read_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == list(written)
    for number, case in enumerate(dataset.cases):
        assert states(dataset, number) == read_pins(path, ["1"], geometry, case) == {"1": (columns[case.name], 4)}


def test_the_running_numbers_of_tpsdig_name_no_case(read):
    dataset = read("LM=1\n5 5\nIMAGE=lost.png\nID=7\nLM=1\n6 6\nIMAGE=007.png\nID=10", "all.tps")
    assert states(dataset) == {"1": (6, 24)}
    assert dataset.left_out == {"010": LeftOut.NO_ANNOTATION, "lost.png": LeftOut.NO_IMAGE}
