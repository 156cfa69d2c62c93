import re

import slicer

from LandmarkCRFLib.scene import ROOT


def test_the_console_examples_run(scene, capsys):
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "slicer-console.md").read_text(encoding="utf-8"))
    console = {"slicer": slicer}
    for example in examples:
        exec(example, console)
    printed = capsys.readouterr().out
    assert "L5-S1 found (" in printed and "Lumbar MR example landmarks" in printed


def test_the_tutorial_names_real_controls():
    tutorial = (ROOT / "docs" / "slicer.md").read_text(encoding="utf-8")
    forms = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "Resources" / "UI").glob("*.ui"))
    assert set(re.findall(r"\*\*(.+?)\*\*", tutorial)) <= set(re.findall(r"<string>(.+?):?</string>", forms))
