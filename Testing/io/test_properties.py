"""Round trips, and damaged files, which must be read or refused in one line. FUZZ_EXAMPLES lengthens the run."""

import os
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from LandmarkCRFLib.data.check import check_dataset
from LandmarkCRFLib.data.dataset import read_dataset
from LandmarkCRFLib.data.outputs import Prediction, landmarks_table
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.io.annotations.landmark_tables import read_landmark_table
from LandmarkCRFLib.io.annotations.markups import markups_text, read_markups
from LandmarkCRFLib.io.annotations.tps import read_tps, tps_text
from LandmarkCRFLib.io.files import safe_name
from LandmarkCRFLib.names import name_key
from Testing.data.makers import picture, volume

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
texts = st.text(st.sampled_from("=+-@',;\"./\\ a1") | st.characters(categories=["L", "N", "P", "S"]), max_size=8)
names = texts.map(lambda text: " ".join(text.split())).filter(bool)
positions = st.tuples(*[st.floats(0, 1e4)] * 2) | st.just((np.nan, np.nan))
GEOMETRY = read_scan(volume((6, 1, 8))).geometry

SAMPLES = {
    "landmarks.csv": "case,landmark,x,y,status\na,tip,1.5,2,placed\na,base,,,absent\nb,tip,3,4,\n",
    "Landmarks.csv": "Title\ncase;X1;Y1;X2;Y2\na;1,5;2;3;4\nb;;;5;6\n",
    "cases.csv": "case,image,patient,split,fold,spacing_mm\na,a.png,p,train,0,0.5\nb,b.png,q,test,1,\n",
    "all.tps": "LM=2\n1.5 2\n-1 -1\nIMAGE=a.png\nSCALE=0.1\nLM=2\n3 4\n5 6\nCURVES=1\nPOINTS=1\n1 1\nIMAGE=b.png\n",
    "a.fcsv": "# Markups fiducial file version = 4.11\n# CoordinateSystem = LPS\n1,1,2,0,0,0,0,1,1,1,0,F-1,,,2,0\n",
    "a.mrk.json": '{"markups":[{"type":"Fiducial","coordinateSystem":"LPS","coordinateUnits":["mm"],"controlPoints":'
    '[{"label":"F-1","position":[1,2,0],"positionStatus":"defined"},{"label":"F-2","position":""}]}]}',
}
pieces = st.sampled_from([*',;\t\n\r"=#.-[]{}:/\0 01²٣', "", "nan", "1e999", "null", "[]", "{}", "9" * 5000, "\u2028"])
edits = st.lists(st.tuples(st.integers(0, 250), st.integers(0, 12), pieces | st.text(max_size=3)), max_size=3)


@fuzz
@given(
    case=names,
    landmarks=st.lists(st.tuples(names, positions), min_size=1, max_size=4, unique_by=lambda x: name_key(x[0])),
)
def test_what_we_write_reads_back(tmp_path, case, landmarks):
    labels, points = [label for label, _ in landmarks], np.array([point for _, point in landmarks])
    (tmp_path / "a.csv").write_text("".join(landmarks_table([Prediction(case, labels, points, GEOMETRY)])), "utf-8")
    (tmp_path / "a.mrk.json").write_text(markups_text(labels, points, GEOMETRY), "utf-8")
    (tmp_path / "a.tps").write_text(tps_text([("a", "a.png", points, GEOMETRY)]), "utf-8")
    for listed, expected in (
        (read_landmark_table(tmp_path / "a.csv")[case], labels),
        (read_markups(tmp_path / "a.mrk.json"), labels),
        (read_tps(tmp_path / "a.tps")["a.png"], [str(number + 1) for number in range(len(labels))]),
    ):
        annotation = listed.annotation(expected, GEOMETRY)
        assert list(listed.labels.values()) == expected
        assert annotation.known.all()
        np.testing.assert_allclose(annotation.points, points, atol=1e-4)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, name):
    picture(tmp_path / "a.png")
    picture(tmp_path / "b.png", seed=1)
    if name == "cases.csv":
        (tmp_path / "landmarks.csv").write_text(SAMPLES["landmarks.csv"])

    @fuzz
    @given(edits)
    def damage(edits):
        text = SAMPLES[name]
        for start, length, piece in edits:
            start %= len(text) + 1
            text = text[:start] + piece + text[start + length :]
        (tmp_path / name).write_text(text, "utf-8", newline="")
        try:
            dataset = read_dataset(tmp_path)
            messages = [str(finding) for finding in check_dataset(dataset)]
        except InputError as error:
            assert edits
            messages = [str(error)]
        else:
            assert dataset.names
        assert not any("\n" in message for message in messages)

    damage()


@fuzz
@given(
    st.lists(st.text(max_size=200) | texts | st.sampled_from(["..", "con", "%2E", "é" * 99]), unique=True, max_size=4)
)
def test_safe_names_are_distinct_single_parts(names):
    safe = [safe_name(name) for name in names]
    assert len(set(safe)) == len(names)
    for name in safe:
        assert PurePosixPath(name).parts == PureWindowsPath(name).parts == (name,)
        assert not name.startswith((".", "-")) and len(name.encode()) <= 120
