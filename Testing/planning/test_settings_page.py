import re
from pathlib import Path

from LandmarkCRFLib.crf.potentials.registry import REGISTERED
from LandmarkCRFLib.data.phantoms import spine_phantom
from LandmarkCRFLib.planning.plan import Plan

PAGE = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")


def test_every_setting_is_described():
    assert [name for name in Plan.__struct_fields__ if f"`{name}`" not in PAGE] == []


def test_the_example_of_a_potential_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(REGISTERED, "height", None)  # so that it is taken out again
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    assert "height" in [terms.kind for terms in namespace["model"].decoder.field.terms]
    assert namespace["model"].predict(spine_phantom(100)[0]).positions["L5-S1"] is not None
