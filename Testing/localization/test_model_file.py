import io
import json
import zipfile

import numpy as np
import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom
from LandmarkCRFLib.io import archive


@pytest.fixture(scope="module")
def entries(flat_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.lcrf"
    flat_model.save(path)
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


def test_a_loaded_model_answers_the_same_and_holds_no_case_name(flat_model, flat_cases, entries, tmp_path):
    image, _ = spine_phantom(100)
    assert lcrf.load_model(written(tmp_path, entries)).predict(image).positions == flat_model.predict(image).positions
    for secret in (flat_cases.cases[0].name, flat_cases.folder.name):
        assert not any(secret.encode() in content for content in entries.values())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("appearance/probes.npy", lambda a: np.full_like(a, 127)),
        ("appearance/probes.npy", lambda a: a.astype(np.int64)),
        ("precision/probes.npy", lambda a: a - np.array([0, 1, 0, 0], np.int8)),
        ("precision/probes.npy", lambda a: a - np.array([1, 0, 0, 0], np.int8)),
        ("appearance/leaves.npy", lambda a: a * np.nan),
        ("appearance/judge/weights-1.npy", lambda a: a * 1e30),
        ("appearance/judge/biases-0.npy", lambda a: a.astype(float)),
        ("appearance/judge/probes.npy", lambda a: 3 * a),
        ("potentials/0/cliques.npy", lambda a: a + 100),
        ("potentials/0/cliques.npy", lambda a: a * 0),
        ("field/weights.npy", lambda a: a.astype(object)),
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
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    with pytest.raises(lcrf.InputError, match="limit"):
        lcrf.load_model(written(tmp_path, entries))
