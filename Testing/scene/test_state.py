"""Stored records: the literal text of each version keeps its meaning, and an unreadable one harms no other node."""

import hashlib
import json

import numpy as np
import pytest
import slicer

from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.scene.packages import Packages, requirements
from LandmarkCRFLib.scene.state import records
from LandmarkCRFLib.scene.state.migrations import MIGRATIONS
from LandmarkCRFLib.scene.state.schema import Record
from LandmarkCRFLib.scene.state.storage import fromJson, readRecord, toJson
from LandmarkCRFLib.scene.volumes import isPicture
from Testing.scene.rig import nodes

PLACEMENT = [[-2.0, 0, 0, 5], [0, -2.0, 0, 6], [0, 0, 3.0, 7], [0, 0, 0, 1]]
PINS = {"a": [1.0, 2.5, 0.0], "b": None}
LOCALIZATION_1 = {
    "model": "/m.lcrf", "digest": "ab", "spacingMm": None, "shown": PINS, "placement": PLACEMENT, "pins": PINS,
    "conservative": 0.2, "alternative": 1, "alternatives": 3, "confidence": {"a": 1.0, "b": 0.5},
    "solvedFor": {"pins": PINS, "conservative": 0.2, "alternative": 1}, "history": [[{}, 0], [{"b": None}, 2]],
}  # fmt: skip
SEGMENTATION_1 = {
    "segmenter": "/s.lcrf", "digest": "cd", "spacingMm": 2, "kept": ["a"], "placement": PLACEMENT,
    "entries": {
        "a": {"position": [1.0, 2.5, 0.0], "segmentId": "Segment_1", "digest": "ef"},
        "b": {"position": None, "segmentId": None, "digest": ""},
    },
}  # fmt: skip
LOCALIZATION_2 = LOCALIZATION_1 | {"model": "lumbar-mr", "sliceAxis": 2}
SEGMENTATION_2 = SEGMENTATION_1 | {"segmenter": "lumbar-mr"}
VOLUME_2 = {
    "picture": True,
    "source": {"path": "/a.png", "contentKey": "key"},
    "review": {"identity": "case", "stateWhenOpened": "state"},
    "dicom": None,
}
INSTALL_1 = {"folder": "env-1", "requirements": ["numba"], "torch": "cpu"}
CURRENT = [
    (records.LocalizationRecord, {"format": "landmarkcrf-localization", "version": 2, **LOCALIZATION_2}),
    (records.SegmentationRecord, {"format": "landmarkcrf-segmentation", "version": 2, **SEGMENTATION_2}),
    (records.VolumeRecord, {"format": "landmarkcrf-volume", "version": 2, **VOLUME_2}),
    (records.InstallRecord, {"format": "landmarkcrf-install", "version": 1, **INSTALL_1}),
]
each_record = pytest.mark.parametrize(("schema", "stored"), CURRENT, ids=[stored["format"] for _, stored in CURRENT])


def rewrite(node, attribute, **changes):
    node.SetAttribute(attribute, text := json.dumps(json.loads(node.GetAttribute(attribute)) | changes))
    return text


def corruptions(value):
    """Copies of a JSON value with one part of it, at any depth, replaced by what fits nowhere."""
    yield [[["x"]]]
    if isinstance(value, dict):
        yield from (value | {key: wrong} for key, item in value.items() for wrong in corruptions(item))
    elif isinstance(value, list):
        yield from ([*value[:n], wrong, *value[n + 1 :]] for n, item in enumerate(value) for wrong in corruptions(item))


@each_record
def test_the_stored_keys_are_those_of_the_version(schema, stored):
    assert json.loads(toJson(fromJson(json.dumps(stored), schema, "node"))) == stored


def test_a_record_without_a_version_is_version_1():
    record = fromJson(json.dumps(LOCALIZATION_1), records.LocalizationRecord, "node")
    assert record.pins == PINS and record.history == [({}, 0), ({"b": None}, 2)] and record.solvedFor == record.choices
    assert (record.model, record.sliceAxis) == ("/m.lcrf", None)
    record = fromJson(json.dumps(SEGMENTATION_1), records.SegmentationRecord, "node")
    assert record.entries["a"] == records.StructureEntry([1.0, 2.5, 0.0], "Segment_1", "ef")


def test_a_volume_s_separate_attributes_are_upgraded(scene, picture_set):
    volume = nodes.load(picture_set / "p1.tif")
    volume.GetStorageNode().SetFileName("p1.nrrd")  # as in a reopened scene
    volume.SetAttribute("LandmarkCRF.Picture", "1")
    assert isPicture(volume) and readRecord(volume, records.VolumeRecord).source is None
    for name, text in {"Source": "/a.png", "AsRead": "key", "ReviewedCase": "case", "AsOpened": "state"}.items():
        volume.SetAttribute(f"LandmarkCRF.{name}", text)
    assert json.loads(toJson(readRecord(volume, records.VolumeRecord))) == CURRENT[2][1]
    volume.SetAttribute("LandmarkCRF.Picture", "0")
    assert not isPicture(volume)


def test_every_earlier_version_has_a_migration():
    schemas = [one for one in vars(records).values() if isinstance(one, type) and issubclass(one, Record)]
    wanted = {(one.FORMAT, version) for one in schemas for version in range(1, getattr(one, "VERSION", 1))}
    assert wanted and set(MIGRATIONS) == wanted


def test_a_segment_s_digest_keeps_its_definition():
    voxels = np.array([[[1], [0], [1]], [[1], [1], [0]]], dtype=bool)
    expected = hashlib.sha256("Zoë([3, 0, 8], (2, 3, 1))".encode() + bytes([0b10111000])).hexdigest()[:16]
    assert records.segmentDigest("Zoë", [2.5, -0.5, 8.3], voxels) == expected
    assert records.segmentDigest("abc") == "ba7816bf8f01cfea"


@each_record
def test_a_newer_record_asks_for_an_update(schema, stored):
    with pytest.raises(InputError, match=r"^node: saved by a newer release .* update LandmarkCRF$"):
        fromJson(json.dumps(stored | {"version": stored["version"] + 1, "more": 1}), schema, "node")


@each_record
def test_any_damage_is_reported(schema, stored):
    lacking = [{k: v for k, v in stored.items() if k != key} for key in stored.keys() - {"format", "version"}]
    damaged = [*corruptions(stored), *lacking, stored | {"more": 1}, stored | {"version": 0}, stored | {"format": "x"}]
    for text in [*map(json.dumps, damaged), json.dumps(stored)[:-1]]:
        with pytest.raises(InputError, match=r"^node: the saved state is damaged \(.+\); \w"):
            fromJson(text, schema, "node")


@pytest.mark.parametrize(
    "change",
    [{"pins": {"a": [1, 2]}}, {"pins": {"a": [1, 2, float("nan")]}}, {"conservative": 2}, {"placement": [[1]]}],
)
def test_an_impossible_value_is_named(change):
    with pytest.raises(InputError, match=rf"damaged \({next(iter(change))}: expected"):
        fromJson(json.dumps(LOCALIZATION_1 | change), records.LocalizationRecord, "node")


def test_an_install_without_a_version_stays_in_use_and_an_unreadable_one_does_not(tmp_path):
    (tmp_path / "env-1").mkdir()
    packages, stored = Packages(tmp_path), INSTALL_1 | {"requirements": requirements("cpu")}
    (tmp_path / "installed.json").write_text(json.dumps(stored))
    assert (packages.current(), packages.torch) == (tmp_path / "env-1", "cpu")
    for unreadable in (stored | {"version": 2}, [], {"requirements": requirements()}):
        (tmp_path / "installed.json").write_text(json.dumps(unreadable))
        assert (packages.current(), packages.torch) == (None, None)


def test_the_logic_refuses_a_newer_node_and_never_overwrites_it(logic, segmenting, slice_model, slice_segmenter):
    volume = nodes.load(slice_segmenter.parent / "masked" / "phantom002.nrrd")
    points, segmentation = segmenting.localizeAndSegment(volume, slice_model, slice_segmenter)
    attributes = {points: "LandmarkCRF.Localization", segmentation: "LandmarkCRF.Segmentation"}
    texts = [rewrite(node, attribute, version=3) for node, attribute in attributes.items()]
    for call, node in [(logic.landmarks, points), (logic.resolve, points), (segmenting.update, segmentation)]:
        with pytest.raises(InputError, match=f"{node.GetName()}: saved by a newer release"):
            call(node)

    assert logic.localize(volume, slice_model, previous=points) is not points
    assert segmenting.segment(volume, points, slice_segmenter, previous=segmentation) is not segmentation
    assert [node.GetAttribute(attribute) for node, attribute in attributes.items()] == texts


def test_an_unreadable_node_does_not_break_the_panel(user, slice_set, slice_model, slice_segmenter):
    first = nodes.load(slice_set / "phantom002.nrrd")
    user.open("modelList", slice_model)
    user.expand("segment")
    user.open("segmenterList", slice_segmenter)
    user.press("bothButton")
    rows, points, segmentation = user.rows, user.points, user["segmentsSelector"].currentNode()

    segmentation.SetAttribute("LandmarkCRF.Segmentation", "{")
    user.widget.enter()
    assert "phantom002 segments: the saved state is damaged" in user.status
    assert user.rows == rows and not user["measureButton"].isEnabled()
    rewrite(points, "LandmarkCRF.Localization", version=9)
    user.wait()
    assert "phantom002 landmarks: saved by a newer release" in user.status and user.rows == {}
    first.SetAttribute("LandmarkCRF.Origin", "[]")

    user.choose("volumeSelector", nodes.load(slice_set / "phantom003.nrrd"))
    assert user.status == ""
    user.press("localizeButton")
    user.select_row("L5-S1")
    user.press("absentButton")
    assert user.rows["L5-S1"] == "Marked absent"
    user.choose("volumeSelector", first)
    assert "saved by a newer release" in user.status


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [("version", "3", "newer release"), ("Folds", "many", "damaged"), ("Effort", "nan", "damaged")],
)
def test_unreadable_settings_are_neither_used_nor_changed(user, slice_set, slice_model, key, text, message):
    node = slicer.mrmlScene.GetSingletonNode("LandmarkCRF", "vtkMRMLScriptedModuleNode")
    assert (node.GetParameter("format"), node.GetParameter("version")) == ("landmarkcrf-panel", "2")
    node.SetParameter("Model", "theirs.lcrf")
    node.SetParameter(key, text)
    nodes.load(slice_set / "phantom002.nrrd")
    user.wait()
    assert message in user.status and user.settings["Model"] == ""

    user.open("modelList", slice_model)
    user.press("localizeButton")

    assert len(user.rows) == 7 and (node.GetParameter("Model"), node.GetParameter(key)) == ("theirs.lcrf", text)
    assert not slicer.util.getNode("LandmarkCRFUnsaved").GetSaveWithScene()
    slicer.mrmlScene.Clear(0)
    user.widget.enter()
    assert user.status == "" and node.GetParameter("Model") == str(slice_model)


def test_a_scene_s_settings_without_a_version_are_read(user, tmp_path):
    node = slicer.mrmlScene.GetSingletonNode("LandmarkCRF", "vtkMRMLScriptedModuleNode")
    node.UnsetAllParameters()
    for key, text in {"Channels": "", "PixelSize": "0", "Effort": "0.5", "Folds": "3", "ShowHeatmap": "True"}.items():
        node.SetParameter(key, text)
    assert slicer.mrmlScene.WriteToMRB(saved := str(tmp_path / "old.mrb"))
    slicer.mrmlScene.Clear(0)
    user.widget.enter()
    assert slicer.mrmlScene.ReadFromMRB(saved, True)
    assert "version" not in node.GetParameterNames()  # loading replaces the open panel's header too
    user.wait()
    assert [user[name].property("value") for name in ("channelsBox", "effortBox", "foldsBox")] == [1, 0.5, 3]
    assert user["heatmapBox"].isChecked() and user.status == ""
