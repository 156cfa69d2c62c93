import io
import json
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.confidence.features import FEATURES
from LandmarkCRFLib.crf.potentials.registry import BUILT_IN, REGISTERED
from LandmarkCRFLib.io import archive
from Testing.appearance.chains.ladders import ladder
from Testing.compatibility.answers import VERSIONS


@pytest.fixture(scope="module")
def entries(ladder_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.lcrf"
    ladder_model.save(path)
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def written(folder, entries):
    with zipfile.ZipFile(folder / "changed.lcrf", "w") as file:
        for name, content in entries.items():
            file.writestr(name, content)
    return folder / "changed.lcrf"


def with_array(entries, name, change):
    content = io.BytesIO()
    np.save(content, change(np.load(io.BytesIO(entries[name]))))
    return entries | {name: content.getvalue()}


def test_a_loaded_model_answers_the_same_and_holds_no_case_name(ladder_model, entries, tmp_path):
    image, _ = ladder(100)
    assert lcrf.load_model(written(tmp_path, entries)).predict(image).positions == ladder_model.predict(image).positions
    for secret in ("ladder0", "ladders"):
        assert not any(secret.encode() in content for content in entries.values())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("predictor/localizer/others/detector/offsets.npy", lambda a: np.full_like(a, 127)),
        ("predictor/localizer/others/detector/offsets.npy", lambda a: a.astype(np.int64)),
        ("predictor/precision/offsets.npy", lambda a: a - np.array([0, 1, 0, 0], np.int8)),
        ("predictor/precision/offsets.npy", lambda a: a - np.array([1, 0, 0, 0], np.int8)),
        ("predictor/precision/filters/gains.npy", lambda a: a + 2),
        ("predictor/localizer/others/detector/leaves.npy", lambda a: a * np.nan),
        ("predictor/localizer/others/classifier/weights-1.npy", lambda a: a * 1e30),
        ("predictor/localizer/others/classifier/biases-0.npy", lambda a: a.astype(float)),
        ("predictor/localizer/others/classifier/offsets.npy", lambda a: 3 * a),
        ("predictor/localizer/follower/network/planes.npy", lambda a: a + 5),
        ("predictor/localizer/namer/local/points.npy", lambda a: a * 1e9),
        ("predictor/localizer/namer/trees/offsets.npy", lambda a: np.full_like(a, 127)),
        ("predictor/crf/field/0/cliques.npy", lambda a: a + 100),
        ("predictor/crf/field/0/cliques.npy", lambda a: a * 0),
        ("predictor/crf/field/weights.npy", lambda a: a.astype(object)),
    ],
)
def test_values_that_a_kernel_could_not_bear_are_refused(entries, tmp_path, name, change):
    with pytest.raises(lcrf.InputError, match=r"changed\.lcrf: .*damaged"):
        lcrf.load_model(written(tmp_path, with_array(entries, name, change)))


def test_every_array_is_needed_whole(entries, tmp_path):
    for name in entries.keys() - {"model.json"}:
        shortened = with_array(entries, name, lambda a: a[..., :-1])
        for broken in (shortened, {key: value for key, value in entries.items() if key != name}):
            with pytest.raises(lcrf.InputError, match="damaged"):
                lcrf.load_model(written(tmp_path, broken))


def test_truncated_foreign_newer_and_huge_files_name_their_cause(entries, tmp_path, monkeypatch):
    path = written(tmp_path, entries)
    whole = path.read_bytes()
    for content in (b"", b"hello", whole[: len(whole) // 2], whole[:9000] + bytes(50) + whole[9050:]):
        path.write_bytes(content)
        with pytest.raises(lcrf.InputError, match=r"changed\.lcrf: not a landmarkcrf-model file"):
            lcrf.load_model(path)
    newer = json.dumps(json.loads(entries["model.json"]) | {"version": 99, "plan": "anything"})
    with pytest.raises(lcrf.InputError, match=r"version 99.*update"):
        lcrf.load_model(written(tmp_path, entries | {"model.json": newer}))
    with pytest.raises(lcrf.InputError, match="No such file"):
        lcrf.load_model(tmp_path / "none.lcrf")
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(lcrf.InputError, match="limit"):
        lcrf.load_model(written(tmp_path, entries))


def with_fields(entries, part, change):
    """`change` edits the JSON object of the component at the path `part`."""
    header = component = json.loads(entries["model.json"])
    for name in part.split("/"):
        component = component["parts"][name]
    change(component)
    return entries | {"model.json": json.dumps(header)}


def parts_of(component, path=""):
    for name, part in component.get("parts", {}).items():
        yield path + name, part
        yield from parts_of(part, f"{path}{name}/")


def answers(model):
    image, truth = ladder(104)
    noisy = sitk.AdditiveGaussianNoise(image, 25, seed=1)
    results = [model.predict(image), model.predict(noisy).resolve({"a2": truth["a1"]})]
    return [(each.positions, each.confidence) for result in results for each in (result, *result.alternatives())]


def test_no_default_fills_a_gap_and_no_unknown_field_is_ignored(entries, tmp_path):
    for path, part in parts_of(json.loads(entries["model.json"])):
        last = [key for key in part if key != "parts"][-1]
        for change in (lambda fields, key=last: fields.pop(key), lambda fields: fields.update(later=1)):
            with pytest.raises(lcrf.InputError, match="damaged"):
                lcrf.load_model(written(tmp_path, with_fields(entries, path, change)))


def test_any_part_of_a_later_version_asks_for_an_update(entries, tmp_path):
    for path, part in parts_of(json.loads(entries["model.json"])):
        later = with_fields(entries, path, lambda fields: fields.update(version=99))
        with pytest.raises(lcrf.InputError, match=f"{part['format']}' has the format version 99.*update"):
            lcrf.load_model(written(tmp_path, later))


def test_no_answer_depends_on_the_stored_plan(ladder_model, entries, tmp_path):
    other = {"spacing": 9, "radius": 1, "margin": 50, "tail": 1, "scales": [2], "search_rotation": 90, "hypotheses": 1}
    changed = with_fields(entries, "plan", lambda fields: fields.update(other))
    assert answers(lcrf.load_model(written(tmp_path, changed))) == answers(ladder_model)


@pytest.mark.parametrize(
    ("part", "field", "value"),
    [
        ("", "alternative_penalties", []),
        ("/preprocessing", "clipped_one_in", 10),
        ("/localizer/others", "logit_weight", 0.1),
        ("/localizer/follower", "peaks", 1),
        ("/localizer/namer", "local_weight", 0.1),
        ("/localizer/namer/levels", "size_power", None),
        ("/crf/chains", "pinned_step_factor", 0),
        ("/localizer/others/detector", "cascade", [[1, 0, 1]]),
        ("/localizer/others/classifier", "max_shift", 0),
        ("/crf", "distinct_distance", 100),
        ("/crf/field", "max_unary_energy", 0.1),
        ("/precision", "mean_shift_steps", 1),
        ("/precision/filters", "sharpness", 1),
        ("/confidence/features", "neighbourhood", 0.5),
        ("/confidence/features", "names", FEATURES[::-1]),
    ],
)
def test_the_answers_follow_the_stored_constants(ladder_model, entries, tmp_path, part, field, value):
    changed = with_fields(entries, f"predictor{part}", lambda fields: fields.update({field: value}))
    assert answers(lcrf.load_model(written(tmp_path, changed))) != answers(ladder_model)


def test_the_stored_feature_planes_are_used_and_must_be_known(ladder_model, entries, tmp_path):
    def with_planes(change):
        changed = entries
        for part in ("follower/trees", "namer/trees", "others/detector"):
            changed = with_fields(
                changed, f"predictor/localizer/{part}/planes", lambda fields: change(fields["planes"])
            )
        return lcrf.load_model(written(tmp_path, changed))

    assert answers(with_planes(lambda planes: planes[2].__setitem__(1, 5))) != answers(ladder_model)
    with pytest.raises(lcrf.InputError, match="feature planes"):
        with_planes(list.reverse)


def test_a_model_with_a_users_potential_is_upgraded(tmp_path, monkeypatch):
    """Version 1 stored any potential as its name, cliques and parameters."""
    old = VERSIONS[0] / "models" / "trees.lcrf"
    with zipfile.ZipFile(old) as file:
        stored = {name: file.read(name) for name in file.namelist()}
    header = json.loads(stored["model.json"])
    kind, header["potentials"][0] = header["potentials"][0], "mine"
    monkeypatch.setitem(REGISTERED, "mine", BUILT_IN[kind])
    model = lcrf.load_model(written(tmp_path, stored | {"model.json": json.dumps(header)}))
    image = VERSIONS[0] / "images" / "slice-whole.nrrd"
    assert model.decoder.field.terms[0].kind == "mine"
    assert model.predict(image).confidence == lcrf.load_model(old).predict(image).confidence
