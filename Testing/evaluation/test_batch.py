import threading
from types import SimpleNamespace

import pytest
from PIL import Image

from LandmarkCRFLib import InputError
from LandmarkCRFLib.data.cases import Case
from LandmarkCRFLib.evaluation import batch

MODEL = SimpleNamespace(plane=None, noun="model", dimension=2, unit="px", channels=("fat", "water"))


def test_exactly_one_scan_is_read_ahead(monkeypatch):
    started = [threading.Event() for _ in range(5)]
    monkeypatch.setattr(batch, "read_for", lambda _, case: started[case.images[0]].set())
    for case, _ in batch.read_ahead(MODEL, [Case(str(index), (index,)) for index in range(5)]):
        ahead = started[case.images[0] + 1 :]
        assert all(event.wait(10) for event in ahead[:1])
        assert not any(event.is_set() for event in ahead[1:])


def test_channels_are_matched_by_name(tmp_path):
    fat, water = tmp_path / "fat.png", tmp_path / "water.png"
    Image.linear_gradient("L").save(fat)
    Image.linear_gradient("L").rotate(180).save(water)
    cases = [
        Case("foreign", (water, fat), channels=("t1", "t2")),
        Case("swapped", (water, fat), channels=("water", "fat")),
    ]
    (_, foreign), (_, swapped) = batch.read_ahead(MODEL, cases)
    assert swapped.result().pixels[:, 0, 0].tolist() == [0, 255]
    with pytest.raises(InputError, match="has the channels t1, t2, but the model needs fat, water"):
        foreign.result()
