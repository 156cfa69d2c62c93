"""The models and segmenters of every release open, and give the answers that they gave then."""

import pytest

import LandmarkCRFLib as lcrf
from Testing.compatibility.answers import (
    TOLERANCES,
    VERSIONS,
    differences,
    float32,
    model_answers,
    model_facts,
    segmenter_answers,
    stored,
)


def each_file(folder):
    paths = [path for version in VERSIONS for path in sorted((version / folder).glob("*.lcrf"))]
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parents[1].name}-{path.stem}")


def opened(load, path, copy, folder):
    if copy == "saved again":
        load(path).save(path := folder / "again.lcrf")
    return load(path)


@each_file("models")
@pytest.mark.parametrize("copy", ["as stored", "saved again"])
def test_a_model_gives_its_stored_answers(path, copy, tmp_path):
    version, model = path.parents[1], opened(lcrf.load_model, path, copy, tmp_path)
    expected = stored(version, path.stem)

    assert differences(model_facts(model), expected["facts"]) == []
    assert set(expected["plan"]) - set(model.plan.describe().splitlines()) == set()
    for case in expected["cases"]:
        with float32():
            found = model_answers(model, version, case["question"])
        assert differences(found, case["answers"]) == [], case["question"]["images"]


@each_file("segmenters")
@pytest.mark.parametrize("copy", ["as stored", "saved again"])
def test_a_segmenter_gives_its_stored_answers(path, copy, tmp_path):
    version, segmenter = path.parents[1], opened(lcrf.load_segmenter, path, copy, tmp_path)
    for case in stored(version, path.stem)["cases"]:
        with float32():
            found = segmenter_answers(segmenter, version, case["question"])
        assert differences(found, case["answers"]) == [], case["question"]["images"]


@each_file("models")
def test_the_processor_s_own_precision_finds_nearly_the_same(path):
    version = path.parents[1]
    whole = stored(version, path.stem)["cases"][0]
    question, expected = whole["question"], {"positions": whole["answers"]["predicted"]["positions"]}
    images = [version / image for image in question["images"]]
    found = lcrf.load_model(path).predict(images, spacing_mm=question["spacing_mm"]).positions
    assert differences({"positions": found}, expected, TOLERANCES | {"positions": 1.0}) == []


STORED = {"positions": {"a": [1.0, 2.0], "b": None}, "confidence": {"a": 0.9999}, "voxels": "3 9", "others": [True]}


@pytest.mark.parametrize(
    "change",
    [
        {"positions": {"a": [1.0, 2.1], "b": None}},
        {"positions": {"a": [1.0, float("nan")], "b": None}},
        {"positions": {"a": None, "b": None}},
        {"positions": {"a": [1.0, 2.0], "b": [0.0, 0.0]}},
        {"positions": {"a": [1.0, 2.0]}},
        {"positions": {"a": [1.0, 2.0], "b": None, "c": None}},
        {"confidence": {"a": 0.99991}},
        {"voxels": "4 10"},
        {"others": [False]},
        {"others": [True, True]},
    ],
)
def test_the_comparison_sees_a_change(change):
    assert differences(STORED | {"positions": {"a": (1.0, 2.00001), "b": None}, "new": 1}, STORED) == []
    assert len(differences(STORED | change, STORED)) == 1
