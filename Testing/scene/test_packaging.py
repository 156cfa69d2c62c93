import ast
import json
import re
import subprocess
import sys

import PIL.Image
import pytest

from Testing.scene import cmake_lists
from Testing.scene.cmake_lists import CMAKE_LISTS, ROOT


def test_cmake_lists_every_file_of_the_tree():
    is_current = CMAKE_LISTS.read_text(encoding="utf-8") == cmake_lists.up_to_date_text()
    assert is_current, "run: python Testing/scene/cmake_lists.py"


def test_the_module_folder_holds_one_script():
    """Slicer would load any other one as a module."""
    assert [path.name for path in (ROOT / "LandmarkCRF").glob("*.py")] == ["LandmarkCRF.py"]


def test_the_catalog_entry_agrees_with_cmake():
    entry, text = json.loads((ROOT / "LandmarkCRF.json").read_text()), CMAKE_LISTS.read_text()
    optional = {"scm_revision", "scm_type", "build_dependencies", "build_subdirectory", "enabled", "tier"}
    assert set(entry) - optional == {"$schema", "category", "scm_url"}
    assert entry["scm_url"].removesuffix(".git").endswith("/SlicerLandmarkCRF")
    assert "project(LandmarkCRF)" in text
    assert entry["build_dependencies"] == [] and 'set(EXTENSION_DEPENDS "NA")' in text
    pictures = re.findall(rf'/{entry["scm_revision"]}/(\S+\.png)"', text)
    assert len(pictures) == 2
    for picture in pictures:
        with PIL.Image.open(ROOT / picture) as image:
            assert min(image.size) >= 128


def test_translated_texts_are_plain_literals():
    """Slicer's tools extract nothing else."""
    sources = [*(ROOT / "LandmarkCRF").glob("*.py"), *(ROOT / "LandmarkCRFLib" / "scene").rglob("*.py")]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source.read_text(encoding="utf-8")))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "_"]
    assert calls and all(isinstance(call.args[0], ast.Constant) for call in calls)


def test_starting_slicer_imports_nothing_of_the_library(tmp_path):
    code = f"""
import sys
from Testing.scene.rig import application
application.start({str(tmp_path)!r})
sys.path.insert(0, "LandmarkCRF")
import LandmarkCRF
description = application.ModuleDescription()
LandmarkCRF.LandmarkCRF(description)
assert description.title == "LandmarkCRF" and description.icon.availableSizes()
assert "LandmarkCRFLib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize("minor", [0, 8])
def test_an_old_slicer_is_told_its_version_before_anything_fails(tmp_path, minor):
    ast.parse((ROOT / "LandmarkCRF" / "LandmarkCRF.py").read_text(encoding="utf-8"), feature_version=(3, 6))
    code = f"""
import sys, pytest, slicer
from PySide6.QtWidgets import QLabel
from Testing.scene.rig import application, pythonqt
application.start({str(tmp_path)!r})
slicer.app.minorVersion = {minor}
sys.modules["LandmarkCRFLib"] = sys.modules["slicer.i18n"] = None
sys.path.insert(0, "LandmarkCRF")
import LandmarkCRF
LandmarkCRF.LandmarkCRF(application.ModuleDescription())
widget = LandmarkCRF.LandmarkCRFWidget()
widget.enter(), widget.cleanup()
message = "needs Slicer 5.10 or newer, and this is Slicer 5.{minor}."
assert message in pythonqt.native(widget.parent).findChild(QLabel).text()
with pytest.raises(ImportError, match=message):
    LandmarkCRF.LandmarkCRFLogic()
with pytest.raises(AssertionError, match=message):
    LandmarkCRF.LandmarkCRFTest().test_example()
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
