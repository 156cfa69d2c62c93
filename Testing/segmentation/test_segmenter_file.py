"""The file holds every constant that a segmenter's answers depend on, and damaged files are refused."""

import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.components import Component, Schema
from LandmarkCRFLib.data.phantoms import segmented_phantom
from LandmarkCRFLib.io.archive import write_component
from LandmarkCRFLib.segmentation import schemas
from LandmarkCRFLib.segmentation.plan import TrainingRecord
from LandmarkCRFLib.segmentation.segmenter_file import read_summary

SCHEMAS = [one for one in vars(schemas).values() if isinstance(one, type) and Schema in one.__bases__]

# Another value for each stored field that no array's shape pins down.
OTHER_VALUES = {
    "placement": {"scale_with_landmarks": False, "neighbours": 1, "max_residual": 0.0, "max_pair_scale": 1.0},
    "patch": {
        "size": (24, 8),
        "spacing": (1.0, 1.0),
        "decimation_slack": 1.0,
        "antialiasing": 2.0,
        "inside_margin": 50.0,
    },
    "intensity": {"tail_fraction": 0.2, "max_samples": 10},
    "ensemble": {"strides": ((2, 2), (1, 1)), "mirror_axes": (), "coordinate_scale": 1.0, "norm_epsilon": 0.1},
    "growth": {"factor": 2.0, "steps": 1},
    "projection": {"keep_largest_component": False, "threshold": 0.8, "connectivity": 1},
    "measures": {"footprint_samples": 3, "min_anisotropy": 100.0},
}
PINNED_BY_ARRAYS = {"intensity": {"quantiles": 4}, "ensemble": {"members": 2, "widths": (16, 32), "depths": (2, 2)}}
ONLY_IN_3D = {"placement": {"collinear": 0.5}}  # test_geometry.py shows its use
ONLY_FOR_SLICES = {"sections": {"count": 4, "tilt_prior": 1.0, "growth_steps": 1}}  # see test_slices_in_volumes.py


def changes(table):
    return [(part, name, value) for part, values in table.items() for name, value in values.items()]


def edited(root, part, **fields):
    """With other fields in one part, or in the root if that is None."""
    if part is None:
        return replace(root, fields={**root.fields, **fields})
    return replace(root, parts={**root.parts, part: edited(root.parts[part], None, **fields)})


def as_version_1(segmenter):
    """As the first release laid it out."""
    placement, ensemble = segmenter.placement, segmenter.ensemble.save()
    fields = {name: getattr(segmenter, name) for name in ("names", "landmarks", "channels", "unit")} | {
        "plan": msgspec.to_builtins(segmenter.plan),
        "follows_size": placement.config.scale_with_landmarks,
        "mirror_axes": ensemble.fields["mirror_axes"],
        "steps": segmenter.steps,
    }
    arrays = {
        "layout/shape": placement.mean_shape,
        "layout/turns": placement.rotations,
        "layout/offsets": placement.offsets,
        "intensity/histogram": segmenter.intensity.reference,
    }
    arrays |= {f"members/{name}": array for name, array in ensemble.arrays.items()}
    return Component("landmarkcrf-segmenter", 1, fields, arrays)


@pytest.fixture
def reload(tmp_path):
    def reload(component):
        write_component(tmp_path / "edited.lcrf", component)
        return lcrf.load_segmenter(tmp_path / "edited.lcrf")

    return reload


@pytest.fixture(scope="module")
def answers():
    """Masks and measures in a fine, rotated image; with all landmarks and with two; and at an image's border."""
    fine, positions, _ = segmented_phantom(3, landmarks=4, rotation=180, spacing=(0.5, 0.9), crop=False)
    image, others, _ = segmented_phantom(77, landmarks=4, crop=False)
    cropped = image[:, image.TransformPhysicalPointToIndex(others["L2-L3"])[1] :]
    cases = [(fine, positions), (fine, dict(list(positions.items())[:2])), (cropped, others)]

    def answers(segmenter):
        found = []
        for image, positions in cases:
            masks = segmenter.segment(image, positions)
            found.append({name: (mask.corner, mask.voxels.tolist()) for name, mask in masks.items()})
            found.append(segmenter.measure(masks, positions))
        return found

    return answers


def test_the_tables_above_name_every_stored_field(segmenter):
    parts = segmenter.to_component().parts
    stored = {(part, name) for part in parts.keys() - {"training", "card"} for name in parts[part].fields}
    assert {change[:2] for change in changes(OTHER_VALUES) + changes(PINNED_BY_ARRAYS) + changes(ONLY_IN_3D)} == stored


@pytest.mark.parametrize(("part", "name", "value"), changes(OTHER_VALUES))
def test_each_stored_constant_is_used(segmenter, answers, reload, monkeypatch, part, name, value):
    if part in ("projection", "growth"):  # a real mask is smooth, connected and small, so these would not show

        def checkerboard(self, values, inside, patch):
            probabilities = np.random.default_rng(0).random(patch.size)
            return np.where(np.indices(patch.size).sum(0) % 2, probabilities, 0.2)[None]

        monkeypatch.setattr(type(segmenter.ensemble), "predict", checkerboard)
    assert answers(reload(edited(segmenter.to_component(), part, **{name: value}))) != answers(segmenter)


def test_new_defaults_change_new_segmenters_and_no_stored_one(files, segmenter, answers, reload, monkeypatch):
    versions = [segmenter.to_component(), as_version_1(segmenter)]
    before = [answers(reload(stored)) for stored in versions]
    assert before[0] == answers(segmenter)
    values = {name: value for _, name, value in changes(OTHER_VALUES) + changes(ONLY_IN_3D) + changes(ONLY_FOR_SLICES)}
    defaults = {}
    for schema in SCHEMAS:
        own = {field.name: values[field.name] for field in msgspec.structs.fields(schema) if not field.required}
        fields = [(name, schema.__annotations__[name], value) for name, value in own.items()]
        changed, defaults[schema.FORMAT] = msgspec.defstruct(schema.__name__, fields, bases=(schema,)), own
        for name, module in list(sys.modules.items()):
            if name.startswith("LandmarkCRFLib.segmentation.") and hasattr(module, schema.__name__):
                monkeypatch.setattr(module, schema.__name__, changed)

    assert [answers(reload(stored)) for stored in versions] == before
    new = lcrf.train_segmenter(lcrf.read_dataset(files / "new"), settings={"steps": 1}).to_component()
    for part in OTHER_VALUES:
        assert new.parts[part].fields.items() >= defaults[new.parts[part].format].items()


def test_segmenting_does_not_read_the_plan(segmenter, answers):
    assert answers(replace(segmenter, training=None)) == answers(segmenter)


def test_version_1_is_converted_whole(segmenter, reload):
    converted = reload(as_version_1(segmenter))
    assert (converted.plan, converted.steps) == (segmenter.plan, 120)
    unknown_size = msgspec.structs.replace(segmenter.config.pixel_scale, mm_per_unit=None, replaces_placeholders=False)
    assert converted.config == msgspec.structs.replace(segmenter.config, pixel_scale=unknown_size)
    # The fields with defaults get version 1's own constants, which Testing/compatibility checks by their answers.
    learned = {field.name for schema in SCHEMAS for field in msgspec.structs.fields(schema) if field.required}
    parts = converted.to_component().parts
    for name, part in segmenter.to_component().parts.items():
        np.testing.assert_equal(parts[name].arrays, part.arrays)
        assert all(parts[name].fields[field] == part.fields[field] for field in learned & part.fields.keys())


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        *changes(PINNED_BY_ARRAYS),
        (None, "names", ["other"]),
        (None, "channels", ["a", "b"]),
        (None, "format", "landmarkcrf-model"),
        ("patch", "size", [2048, 2048]),
        ("patch", "size", [8, 8, 8]),
        ("ensemble", "mirror_axes", [2]),
        ("ensemble", "strides", []),
        ("ensemble", "strides", [[2, 2]]),
        ("ensemble", "strides", [[2, 2], [2]]),
        ("ensemble", "depths", [1]),
        ("projection", "threshold", 7),
        ("projection", "unknown", 1),
    ],
)
def test_a_damaged_file_is_refused(segmenter, reload, part, name, value):
    with pytest.raises(lcrf.InputError, match=r"edited\.lcrf: "):
        reload(edited(segmenter.to_component(), part, **{name: value}))


@pytest.mark.parametrize(
    "change",
    [
        {"names": ["other"]},
        {"channels": ["a", "b"]},
        {"mirror_axes": [2]},
        {"follows_size": None},
        {"plan": {"patch": [2048, 2048]}},
        {"plan": {"patch": [], "spacing": []}},
        {"plan": {"widths": [512, 512]}},
        {"plan": {"depth": "deep"}},
    ],
)
def test_a_damaged_file_of_version_1_is_refused(segmenter, reload, change):
    old = as_version_1(segmenter)
    with pytest.raises(lcrf.InputError, match=r"edited\.lcrf: "):
        reload(edited(old, None, **change | {"plan": old.fields["plan"] | change.get("plan", {})}))


def test_a_default_never_fills_a_gap(segmenter, reload):
    stored = segmenter.to_component()
    with pytest.raises(lcrf.InputError, match=r"lacks footprint_samples, min_anisotropy"):
        reload(replace(stored, parts={**stored.parts, "measures": replace(stored.parts["measures"], fields={})}))


@pytest.mark.parametrize("part", [None, "ensemble"])
def test_a_later_releases_file_asks_for_an_update(segmenter, reload, part):
    with pytest.raises(lcrf.InputError, match="update LandmarkCRF"):
        reload(edited(segmenter.to_component(), part, version=99))


def test_it_holds_no_case_name(files):
    with zipfile.ZipFile(files / "discs.lcrf") as file:
        assert b"phantom" not in file.read("model.json")


def test_the_manual_lists_every_format_and_field():
    text = (Path(__file__).parents[2] / "docs" / "segmentation.md").read_text(encoding="utf-8")
    names = [name for schema in [*SCHEMAS, TrainingRecord] for name in (schema.FORMAT, *schema.__struct_fields__)]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_importing_the_loader_and_the_trainer_does_not_import_torch():
    code = (
        "import sys, LandmarkCRFLib as lcrf; lcrf.load_segmenter, lcrf.train_segmenter; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_the_card_counts_the_masked_cases_and_is_stored(files, quick, tmp_path):
    dataset = lcrf.read_dataset(files / "cases")
    dataset = dataset.subset([*dataset.cases[:3], replace(dataset.cases[3], labels=None)])
    trained = lcrf.train_segmenter(dataset, settings=quick | {"steps": 1}, card={"title": "Discs"})
    trained.with_card(definitions={"L5-S1": "The lowest"}).save(tmp_path / "discs.lcrf")
    card = lcrf.load_segmenter(tmp_path / "discs.lcrf").card
    assert (card.title, card.cases, card.definitions) == ("Discs", 3, {"L5-S1": "The lowest"})
    assert read_summary(tmp_path / "discs.lcrf").card == card
