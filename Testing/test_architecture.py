"""Imports point one way, between folders and inside them."""

import ast
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

LIBRARY = Path(__file__).parents[1] / "LandmarkCRFLib"
SOURCES = {
    ".".join(path.relative_to(LIBRARY.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(LIBRARY.rglob("*.py"))
}

# Each folder may import those before it, and the top-level modules.
LAYERS = [
    "geometry", "io", "data", "crf", "networks", "appearance", "pose", "confidence", "planning", "model", "training",
    "segmentation", "evaluation", "batches", "worker", "cli", "scene",
]  # fmt: skip
APPLICATION = {"slicer", "qt", "ctk", "vtk", "vtkmodules"}
BUNDLED_WITH_SLICER = {"numpy", "scipy", "SimpleITK", "PIL", "pydicom"}
FILE_FORMATS = {"PIL", "pydicom"}


def imported_modules(code, package):
    """Every module that the code names in an import, also inside functions, as a list of its parts."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*base.split("."), alias.name] for alias in node.names)


def imports_of(module):
    """The library's modules and the third-party packages that a module imports."""
    path, inside, outside = SOURCES[module], set(), set()
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for parts in imported_modules(path.read_text(encoding="utf-8"), package):
        if parts[0] == LIBRARY.name:
            inside.add(".".join(parts if ".".join(parts) in SOURCES else parts[:-1]))
        elif parts[0] not in sys.stdlib_module_names:
            outside.add(parts[0])
    return inside, outside


IMPORTS = {module: imports_of(module) for module in SOURCES}


def layer_of(module):
    """-1 for a top-level module."""
    path = SOURCES[module].relative_to(LIBRARY)
    return LAYERS.index(path.parts[0]) if len(path.parts) > 1 else -1


def test_relative_and_local_imports_are_seen():
    code = "import a.b\nfrom ..crf import graph\ndef f():\n    from . import scan"
    assert list(imported_modules(code, "Lib.data")) == [["a", "b"], ["Lib", "crf", "graph"], ["Lib", "data", "scan"]]


def test_folders_import_only_those_before_them():
    pairs = [(module, other) for module, (inside, _) in IMPORTS.items() for other in inside]
    assert [(module, other) for module, other in pairs if layer_of(other) > layer_of(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    order = TopologicalSorter({module: inside for module, (inside, _) in IMPORTS.items()}).static_order()
    assert sorted(order) == sorted(SOURCES)


def undocumented(node):
    """The public functions and classes in a module or class that lack a docstring."""
    for child in node.body:
        if isinstance(child, ast.FunctionDef | ast.ClassDef) and not child.name.startswith("_"):
            is_setter = any(ast.unparse(each).endswith(".setter") for each in child.decorator_list)
            if not (ast.get_docstring(child) or is_setter):
                yield child.name
            if isinstance(child, ast.ClassDef):
                yield from (f"{child.name}.{name}" for name in undocumented(child))


def test_every_public_function_and_class_has_a_docstring():
    trees = {module: ast.parse(path.read_text(encoding="utf-8")) for module, path in SOURCES.items()}
    assert [f"{module}.{name}" for module, tree in trees.items() for name in undocumented(tree)] == []


def test_only_scene_imports_the_application():
    users = {layer_of(module) for module, (_, outside) in IMPORTS.items() if outside & APPLICATION}
    assert users == {LAYERS.index("scene")}


def test_the_crf_works_on_arrays_alone():
    crf = LAYERS.index("crf")
    for module in (module for module in SOURCES if layer_of(module) == crf):
        inside, outside = IMPORTS[module]
        assert {layer_of(other) for other in inside} <= {crf, -1}, module
        assert not outside & {"SimpleITK", *FILE_FORMATS}, module


def test_all_that_scene_imports_needs_only_what_slicer_bundles():
    waiting, seen = (
        [
            LIBRARY.name,
            *(module for module in SOURCES if LAYERS[layer_of(module)] == "scene" and layer_of(module) >= 0),
        ],
        set(),
    )
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen.add(module)
            assert IMPORTS[module][1] <= BUNDLED_WITH_SLICER | APPLICATION, module
            waiting += IMPORTS[module][0]
    assert f"{LIBRARY.name}.io.images.reader" in seen
