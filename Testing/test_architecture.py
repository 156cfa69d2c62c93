"""Imports point one way."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[1] / "LandmarkCRFLib"
SOURCES = sorted(path.relative_to(LIBRARY) for path in LIBRARY.rglob("*.py"))

FOR_ALL = {path.stem for path in LIBRARY.glob("*.py")}
CORE = {"data", "crf", "networks", "appearance", "localization", "segmentation", "evaluation"}
MAY_IMPORT = {
    "data": set(),
    "crf": set(),
    "networks": {"data"},
    "appearance": {"data", "networks"},
    "localization": {"data", "crf", "networks", "appearance"},
    "segmentation": {"data", "crf", "networks", "appearance", "localization"},
    "evaluation": CORE,
    "batches": CORE,
    "cli": CORE | {"batches"},
    "scene": CORE | {"batches"},
}
APPLICATION = {"slicer", "qt", "ctk", "vtk", "vtkmodules"}
BUNDLED_WITH_SLICER = {"numpy", "scipy", "SimpleITK", "PIL", "pydicom"}
ONLY_IN_THE_WORKER = {Path("data/archive.py")}


def imported_modules(code, package):
    """Every module that the code names in an import, also inside functions, as a list of its parts."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*base.split("."), alias.name] for alias in node.names)


def imports_of(source):
    package = ".".join([LIBRARY.name, *source.parent.parts])
    return list(imported_modules((LIBRARY / source).read_text(encoding="utf-8"), package))


def test_relative_and_local_imports_are_seen():
    code = "import a.b\nfrom ..crf import graph\ndef f():\n    from . import scan"
    assert list(imported_modules(code, "Lib.data")) == [["a", "b"], ["Lib", "crf", "graph"], ["Lib", "data", "scan"]]


@pytest.mark.parametrize("source", SOURCES, ids=Path.as_posix)
def test_imports_point_one_way(source):
    layer = source.parts[0]
    imports = imports_of(source)
    inside = {parts[1] for parts in imports if parts[0] == LIBRARY.name and len(parts) > 1}
    outside = {parts[0] for parts in imports} - {LIBRARY.name} - sys.stdlib_module_names

    assert inside <= {layer} | FOR_ALL | (MAY_IMPORT[layer] if len(source.parts) > 1 else set())
    if layer != "scene":
        assert not outside & APPLICATION
    if layer in {"data", "__init__.py", "errors.py", "progress.py"} and source not in ONLY_IN_THE_WORKER:
        assert outside <= BUNDLED_WITH_SLICER
        assert inside <= {"data", "errors", "progress"}
    if layer == "crf":
        assert not outside & {"SimpleITK", "PIL", "pydicom"}
