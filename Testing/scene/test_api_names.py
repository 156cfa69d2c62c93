"""Every name of the application that the code or a form spells out exists there.

Members of widgets and signals are checked as the panel tests use them.
"""

import ast
import inspect
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import slicer_core

from Testing.scene.rig.api import API, ClassApi

ROOT = Path(__file__).resolve().parents[2]
SOURCES = [ROOT / "LandmarkCRF" / "LandmarkCRF.py", *sorted((ROOT / "LandmarkCRFLib" / "scene").rglob("*.py"))]
pytestmark = pytest.mark.needs_shared("slicer/api.json")


def signature(text):
    arguments = ast.parse(f"def f{text}: pass").body[0].args
    arguments.defaults = [ast.Constant(None) for _ in arguments.defaults]
    return inspect.signature(eval(f"lambda {ast.unparse(arguments)}: None"))


def members(module):
    return {*API["python"][module]["functions"], *API["python"][module]["classes"]}


def faults(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("slicer"):
            yield from (alias.name for alias in node.names if alias.name not in members(node.module))
        elif isinstance(node, ast.Attribute):
            known = {
                "slicer": {
                    "app",
                    "util",
                    "mrmlScene",
                    "modules",
                    "dicomDatabase",
                    *API["qt"],
                    *dir(slicer_core),
                }.__contains__,
                "slicer.util": members("slicer.util").__contains__,
                "slicer.app": ClassApi("qSlicerApplication").has,
                "ctk": API["qt"].__contains__,
            }.get(ast.unparse(node.value))
            if known and not known(node.attr):
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and (name := ast.unparse(node.func)).startswith("slicer.util."):
            text = API["python"]["slicer.util"]["functions"].get(name.removeprefix("slicer.util."))
            try:
                text and signature(text).bind(*node.args, **{keyword.arg: None for keyword in node.keywords})
            except TypeError:
                yield ast.unparse(node)


def test_wrong_names_are_noticed():
    wrong = ["slicer.getNode", "slicer.util.LazyImport", "slicer.app.tempPath", "ctk.ctkPath", "slicer.util.loadUI()"]
    assert sorted(faults("\n".join(wrong))) == sorted(wrong)


def test_the_code_uses_only_real_names():
    assert [fault for source in SOURCES for fault in faults(source.read_text(encoding="utf-8"))] == []


def test_the_code_uses_nothing_that_slicer_5_10_lacks():
    older = API["slicer.util in 5.10.0"]
    changed = "|".join([*older["missing"], *older["different"]])
    assert not [path for path in SOURCES if re.search(rf"util\.({changed})\b", path.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("path", sorted((ROOT / "Resources" / "UI").glob("*.ui")), ids=lambda path: path.name)
def test_forms_use_only_real_classes_and_properties(path):
    form = ElementTree.parse(path)
    custom = [widget for widget in form.iter("widget") if not widget.get("class").startswith("Q")]
    assert {widget.get("class") for widget in custom} == {name.text for name in form.findall(".//customwidget/class")}
    for widget in custom:
        assert widget.get("class") in API["qt"]
        for setting in widget.findall("property"):
            ClassApi(widget.get("class")).require(setting.get("name"))
