import json

import pytest

from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.annotations.markups import read_markups
from Testing.data.makers import markups

COLUMNS = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
VERSION = "# Markups fiducial file version = {}\n"
LPS_ROW, RAS_ROW = (f'id0,{position},0,0,0,1,1,1,0,"tip, left",,' for position in ("1,2,3", "-1,-2,3"))


@pytest.mark.parametrize(
    ("position", "fields"),
    [
        ((1, 2, 3), {}),
        ((-1, -2, 3), {"coordinateSystem": "RAS"}),
        ((1000, 2000, 3000), {"coordinateUnits": "um"}),
        ((-1000, -2000, 3000), {"coordinateSystem": "RAS", "coordinateUnits": ["um", "UCUM", "micrometer"]}),
        ((1, 2, 3), {"type": "Curve"}),
    ],
)
def test_json_in_every_system_and_unit(tmp_path, position, fields):
    assert read_markups(markups(tmp_path / "a.mrk.json", {"tip": position}, **fields)).positions == {"tip": (1, 2, 3)}


def test_the_three_states_and_several_lists(tmp_path):
    stale = [
        {"label": status, "position": [9, 9, 9], "positionStatus": status}
        for status in ("missing", "undefined", "preview")
    ]
    lists = [
        {"type": "Fiducial", "controlPoints": stale},
        {"type": "Line", "controlPoints": [{"label": "L-1", "position": [0, 0, 0]}]},
        {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": [{"label": 7, "position": [1, 2, 3]}]},
    ]
    (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": lists}), encoding="utf-8-sig")
    listed = read_markups(tmp_path / "a.mrk.json")
    assert list(listed.labels) == ["missing", "undefined", "preview", "7"]
    assert listed.positions == {"missing": None, "7": (-1, -2, 3)}


@pytest.mark.parametrize(
    "text",
    [
        VERSION.format("4.4") + "# CoordinateSystem = 0\n" + COLUMNS + RAS_ROW,
        VERSION.format("4.10") + "# CoordinateSystem = 1\n" + COLUMNS + LPS_ROW,
        VERSION.format("4.11") + "# CoordinateSystem = RAS\n" + COLUMNS + RAS_ROW,
        VERSION.format("5.6") + "# CoordinateSystem = LPS\n" + COLUMNS + LPS_ROW + ",2,0\n\n",
        VERSION.format("4.11") + COLUMNS + LPS_ROW,
        VERSION.format("4.11,,,") + "# CoordinateSystem = RAS,,,\r\n" + COLUMNS[:-1] + ",,\n" + RAS_ROW + "\n,,,\n",
        '# Fiducial List file a.fcsv\n# version = 2\n# columns = label,x,y,z,sel,vis\n"tip, left",-1,-2,3,1,1',
        '"tip, left",-1,-2,3,1,1',
    ],
)
def test_fcsv_with_every_header(tmp_path, text):
    (tmp_path / "a.FCSV").write_text(text, newline="")
    assert read_markups(tmp_path / "a.FCSV").positions == {"tip, left": (1, 2, 3)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (VERSION.format("4.10") + "# CoordinateSystem = 2\n" + COLUMNS + LPS_ROW, "neither LPS nor RAS"),
        (LPS_ROW, "RAS or LPS"),
        (VERSION.format("4.11") + COLUMNS + "id0,1,2", "missing"),
        ("tip,1,two,3,1,1", "two"),
        ("tip,1,nan,3,1,1", "impossible"),
        ("tip,1,2,3,1,1\n TIP,1,2,4,1,1", "given twice"),
        ("".join(f"p{number},1,2,3\n" for number in range(1001)), "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_fcsv_names_its_fault(tmp_path, text, cause):
    (tmp_path / "a.fcsv").write_text(text)
    with pytest.raises(InputError, match=rf"a\.fcsv.*{cause}"):
        read_markups(tmp_path / "a.fcsv")


@pytest.mark.parametrize("text", ["", "[]", '{"markups": 3}', '{"markups": [{"coordinateUnits": "inch"}]}', "[" * 9999])
def test_a_bad_json_names_the_file(tmp_path, text):
    (tmp_path / "a.mrk.json").write_text(text)
    with pytest.raises(InputError, match=r"a\.mrk\.json"):
        read_markups(tmp_path / "a.mrk.json")
