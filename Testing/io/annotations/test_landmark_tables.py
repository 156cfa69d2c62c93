import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.errors import InputError
from Testing.data.makers import picture, states, volume

HEADER = "case,landmark,x,y\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="landmarks.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding, newline="")
        return read_dataset(tmp_path)

    picture(tmp_path / "007.png")
    picture(tmp_path / "010.png")
    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,a,1.5,2\n007,b,1003.25,4\n",
        "\ufeffcase;landmark;x;y\r\n007;a;1,5;2\r\n007;b;1.003,25;4\r\n",
        "case;landmark;x;y\n007;a;1.5;2\n007;b;1003.250;4",
        "case\tlandmark\tx\ty\r007\ta\t1,5\t2\r007\tb\t1 003,25\t4",
        'Study "A", 2021;;;\n\nsep=;\n Case ;LANDMARK;X;Y;;\n;;;\n7; a ;1,5;2;;\n\n7;b;1003,25;4\n;;;',
        HEADER + '"007","a","1,5","2"\n"007","b","1003,25","4"',
        HEADER + "007.png,a,1.5e0,+2\n" + HEADER + '007.png,b,"1,003.25",4',
        'y,x,z,note,landmark,case\n2,1.5,,"two\nlines",a,007\n4,1003.25,,,b,007',
        "case,landmark,x,y,z\n007,a,1.5,2,0\n007,b,1003.25,4,0\n007,a,1.5,2,0",
        "ID;a_x;a_y;b_x;b_y;x_ray\n007;1,5;2;1003,25;4;yes",
        '"",x.a,x.b,y.a,y.b\n"007.jpg",1.5,1003.25,2,4',
    ],
)
def test_every_spelling_of_a_table_gives_the_same_points(read, text):
    dataset = read(text)
    assert [case.name for case in dataset.cases] == ["007"]
    assert states(dataset) == {"a": (1.5, 2), "b": (1003.25, 4)}


def test_the_three_states_in_a_long_table(read):
    rows = "007,a,1,2,\n007,b,,,\n007,c,5,5,Unknown\n007,d,5,5,absent\n007,e,NA,NA,\n010,f,1,1,placed"
    dataset = read("case,landmark,x,y,status\n" + rows)
    assert states(dataset) == {"a": (1, 2), "c": "unknown"} | dict.fromkeys("bdef", "absent")


def test_rows_that_nobody_filled_in_are_no_annotation(read):
    assert list(read(HEADER + "007,a,1,2\n010,a,,").left_out) == ["010"]
    assert states(read("case,landmark,x,y,status\n007,a,1,2,\n010,a,,,absent"), 1) == {"a": "absent"}


def test_a_wide_table_sorts_numbers_and_leaves_blanks_unknown(read):
    dataset = read("case,X1,Y1,X10,Y10,X2,Y2\n7,1,2,3,4,,\n10,,,,,,")
    assert list(states(dataset).items()) == [("1", (1, 2)), ("2", "unknown"), ("10", (3, 4))]
    assert list(dataset.left_out) == ["010"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "007,a,1,5,2,5", "line 2: more cells"),
        (HEADER + "007,a,1,", "line 2: .*only 1 of its 2"),
        (HEADER + "007,a,1,2\n007,A ,1,3", "line 3: .*twice"),
        (HEADER + "007,a,1,2\n,b,1,3", "line 3: the case is empty"),
        (HEADER + "007,a,1,2\n7,b,1,3", "both '007' and '7'"),
        (HEADER + "007,a,12 mm,2", "'12 mm' is not a number"),
        (HEADER + "007,a,1e999,2", "impossible"),
        (HEADER + '007,"a,1,2\n007,b,1,2', "not a valid CSV"),
        (HEADER + '007,a,"1,234",2', "'1,234' may have decimals or thousands"),
        ("case;landmark;x;y\n007;a;1.234;2", "'1.234' may have decimals or thousands"),
        ("case;landmark;x;y\n007;a;1,5;2.5", "'2.5' is not a number"),
        ("case,landmark,x,y,x\n007,a,1,2,3", "two columns"),
        ("case,landmark,x,y,status\n007,a,1,2,maybe", "'maybe'"),
        ("case,X1,Y1,X2\n007,1,2,3", "'2' needs one column each"),
        ("X1,Y1\n1,2", "names the case"),
        ("case,X1,Y1\n007,1,2\n007,1,2", "line 3: .*twice"),
        ("007,a,1,2", "no header row"),
        ("007,a,1,2\n" + HEADER + "010,a,1,2", "line 1: .*above the header"),
    ],
)
def test_an_ambiguous_table_names_its_fault(read, text, cause):
    with pytest.raises(InputError, match=rf"landmarks\.csv.*{cause}"):
        read(text)


def test_another_encoding_is_refused_with_the_remedy(read):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(HEADER + "007,Höhe,1,2", encoding="cp1252")


def test_an_oversized_table_is_refused_unread(tmp_path, read):
    with (tmp_path / "landmarks.csv").open("wb") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(InputError, match="limit of 64 MB"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "007,a,-1,-1\n007,b,-1,3",
        "case,landmark,x,y,z\n007,a,-1.0,-1.0,0\n007,b,-1,3,0",
        "case;landmark;x;y;z;status\n007;a;-1,00;-1,00;-1;\n007;b;-1;3;0;",
        "case,a_x,a_y,b_x,b_y\n007,-1,-1,-1,3",
    ],
)
def test_minus_one_on_a_picture_is_absent(read, text):
    assert states(read(text)) == {"a": "absent", "b": (-1, 3)}


def test_a_status_overrules_minus_one(read):
    dataset = read("case,landmark,x,y,status\n007,a,-1,-1,placed\n007,b,-1,-1,unknown")
    assert states(dataset) == {"a": (-1, -1), "b": "unknown"}


@pytest.mark.parametrize(("origin", "expected"), [(0, "absent"), (50, "absent"), (-3, (-1, -1, -1))])
def test_minus_one_in_millimetres_is_a_position_only_inside_the_image(tmp_path, origin, expected):
    sitk.WriteImage(volume(spacing=(1, 1, 1), origin=(origin,) * 3, direction=np.eye(3)), tmp_path / "v.nrrd")
    (tmp_path / "landmarks.csv").write_text("case,landmark,x,y,z\nv,a,-1,-1,-1\nv,b,-1,-1,2")
    assert states(read_dataset(tmp_path)) == {"a": expected, "b": (-1, -1, 2)}


def test_coordinate_columns_that_make_no_landmark_are_named(read):
    dataset = read("case,a_x,a_y,tip_x,tpi_y,noseX,noseY,age,x_ray\n007,1,2,3,4,5,6,70,yes\n010,1,2,,,,,,")
    titles = ("tip_x", "tpi_y", "noseX", "noseY")
    assert list(dataset.left_out) == [f"the column {title!r} in landmarks.csv" for title in titles]
