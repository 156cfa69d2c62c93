"""The stored form of a journal, which users' result folders hold."""

import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from LandmarkCRFLib.batches.journal import Journal
from LandmarkCRFLib.batches.journal_format import Entry, Record, decode_entry, encode_entry

# As the first release wrote it, without a version.
LINE = (
    b'{"case": "caf\\udce9", "stamp": "ab", "files": {"a.seg.nrrd": "cd"}, "record": {"prediction": '
    b'{"case": "caf\\udce9", "names": ["top", "gone"], "points": [[3.0, 8.0], [NaN, NaN]], "geometry": '
    b'{"size": [4, 6], "affine": [[1.5, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1.0]], "unit": "mm", '
    b'"mm_per_unit": 1.0, "frame_to_physical": [[1.0, 0.0, 10.0], [0.0, 1.0, 20.0]], '
    b'"frame_to_user": [[1.0, 0.0, 30.0], [0.0, 1.0, 40.0]]}, "confidence": {"top": 0.75, "gone": null}}, '
    b'"proven": false, "placed": {"top": true, "gone": false}, "measures": {"top": [12.0, 2.5, "mm"]}}}'
)


def test_a_line_of_the_first_release_is_read_whole():
    entry = decode_entry(LINE)
    assert (entry.case, entry.signature, entry.checksums) == ("caf\udce9", "ab", {"a.seg.nrrd": "cd"})
    assert replace(entry.record, prediction=None) == Record(
        None, False, {"top": True, "gone": False}, {"top": (12, 2.5, "mm")}
    )
    prediction, geometry = entry.record.prediction, entry.record.prediction.geometry
    assert (prediction.names, prediction.confidence) == (("top", "gone"), {"top": 0.75, "gone": None})
    assert (geometry.size, geometry.unit, geometry.mm_per_unit) == ((4, 6), "mm", 1)
    np.testing.assert_array_equal(geometry.to_user(prediction.points), [[33, 48], [np.nan, np.nan]])
    assert geometry.to_index(prediction.points[:1]).tolist() == [[2, 4]]
    assert geometry.to_physical(prediction.points[:1]).tolist() == [[13, 28, 0]]


def test_a_line_is_written_with_the_same_keys_and_its_version():
    assert encode_entry(decode_entry(LINE)) == (
        b'{"version": 2, ' + LINE[1:-1] + b', "source": null, "settings": null, "problem": ""}'
    )


def test_numpy_numbers_are_stored_as_plain_ones():
    record = Record(None, np.True_, {"top": np.False_}, {"top": (np.float32(2), np.float64(3), "px")})
    entry = Entry("a", None, {}, record)
    assert decode_entry(encode_entry(entry)) == entry


@pytest.mark.parametrize("change", [{"version": 3}, {"record": {}}, {"files": None}])
def test_a_line_of_a_later_version_or_a_damaged_one_is_ignored(tmp_path, change):
    other = json.dumps(json.loads(LINE) | {"case": "other"} | change).encode()
    (tmp_path / "journal").write_bytes(b"\n".join([other, b"[]", b"\xff", LINE, b""]))
    with closing(Journal(tmp_path / "journal")) as journal:
        assert [entry.case for entry in journal.read_new_entries()] == list(journal) == ["caf\udce9"]
