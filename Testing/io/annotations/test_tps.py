import pytest

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import picture, states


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
    assert list(dataset.left_out) == ["010"]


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
