"""The cache of compiled kernels, on a small package of its own."""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import numba
import numpy as np
import pytest

import LandmarkCRFLib
from LandmarkCRFLib import kernel_cache
from LandmarkCRFLib.kernel_cache import KernelCache, cache_folder
from LandmarkCRFLib.kernel_digest import kernel_digest

ROOT = Path(__file__).resolve().parents[1]

SOURCES = {
    "__init__": "",
    "constants": "import numpy as np\nSCALE = 10\nSHIFT = 100\nTABLE = np.array([1000, 0])\nUNUSED = 1\n",
    "plain": "def half(x, by=2):\n    return x // by\n",
    "pairs": "from typing import NamedTuple\nclass Pair(NamedTuple):\n    first: int\n    second: int\n",
    "vectors": """
from numba import extending, types
@extending.intrinsic
def twice(typing_context, x):
    return types.int64(types.int64), lambda context, builder, signature, values: builder.add(values[0], values[0])
""",
    "inner": """
from LandmarkCRFLib.kernels import inlined, kernel
from .constants import SCALE
from .plain import half
_half = inlined(half)
@kernel(fastmath=True)
def scaled(x):
    return _half(x) * SCALE
def no_kernel():
    return "before"
""",
    "outer": """
from LandmarkCRFLib.kernels import kernel
from . import constants
from .constants import TABLE
from .inner import scaled
from .pairs import Pair
from .vectors import twice
@kernel
def total(pair):
    return scaled(pair.first) + twice(pair.second) + constants.SHIFT + TABLE[0]
def answer():
    return total(Pair(first=8, second=3))
""",
}
ANSWER = 8 // 2 * 10 + 2 * 3 + 100 + 1000


class Package:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        assert old in SOURCES[name]
        (self.folder / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        invalidate_caches()

    def load(self):
        self.forget()
        return import_module("toy.outer")

    def run(self):
        """The answer after a new import, and whether it came from the cache."""
        outer = self.load()
        return outer.answer(), bool(outer.total.stats.cache_hits)

    def start(self, code, **environment):
        paths = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, self.folder.parent]))}
        command, pipes = [sys.executable, "-B", "-c", code], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | paths | environment, text=True, **pipes)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    package = Package(tmp_path / "site" / "toy")
    monkeypatch.syspath_prepend(package.folder.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    yield package
    package.forget()


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_kernels_are_cached_in_numbas_chosen_folder_and_nowhere_else(toy, tmp_path):
    sources = files_in(tmp_path)
    assert [toy.run(), toy.run()] == [(ANSWER, False), (ANSWER, True)]
    assert {path.parent for path in files_in(tmp_path) - sources} == {tmp_path / "cache" / "landmarkcrf-kernels"}


def test_by_default_ours_lie_in_the_users_cache_and_the_users_own_where_numba_puts_them(toy, tmp_path):
    sources, own = files_in(toy.folder), toy.folder.parent / "own.py"
    own.write_text("import toy.outer, numba\n@numba.njit(cache=True)\ndef one():\n    return 1")
    home = dict.fromkeys(["XDG_CACHE_HOME", "LOCALAPPDATA"], str(tmp_path / "home"))
    process = toy.start("import own; print(own.toy.outer.answer() + own.one())", NUMBA_CACHE_DIR="", **home)
    assert int(process.communicate()[0]) == ANSWER + 1
    assert files_in(toy.folder) == sources
    assert len(files_in(tmp_path / "home" / "landmarkcrf-kernels")) == 2
    assert list(own.parent.glob("__pycache__/own.one*.nbc"))


@pytest.mark.parametrize(
    ("name", "old", "new", "change"),
    [
        ("inner", "* SCALE", "+ SCALE", 14 - 40),
        ("plain", "x // by", "x * by", 160 - 40),
        ("plain", "by=2", "by=4", 20 - 40),
        ("constants", "SCALE = 10", "SCALE = 20", 40),
        ("constants", "SHIFT = 100", "SHIFT = 200", 100),
        ("constants", "1000", "2000", 1000),
        ("vectors", "builder.add", "builder.mul", 9 - 6),
        ("pairs", "first: int\n    second", "second: int\n    first", 0),
    ],
)
def test_an_edit_to_another_file_that_a_kernel_uses_compiles_it_again(toy, name, old, new, change):
    toy.run()
    toy.edit(name, old, new)
    assert toy.run() == (ANSWER + change, False)


def test_other_edits_and_another_place_compile_nothing(toy, tmp_path, monkeypatch):
    toy.run()
    moved = Package(tmp_path / "elsewhere" / "toy")
    monkeypatch.syspath_prepend(moved.folder.parent)
    moved.edit("constants", "UNUSED = 1", "UNUSED = 2")
    moved.edit("inner", "before", "after")
    moved.edit("outer", "@kernel\n", "# a new line\n@kernel\n")
    assert moved.run() == (ANSWER, True)
    assert Path(sys.modules["toy"].__file__).parent == moved.folder


def test_a_process_that_outlives_an_edit_does_not_store_old_code_as_new(toy):
    running = toy.load()
    toy.edit("inner", "* SCALE", "+ SCALE")
    assert running.answer() == ANSWER
    assert toy.run() == (ANSWER + 14 - 40, False)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-99], lambda data: data[:999] + data[1000:]])
def test_a_damaged_file_is_replaced(toy, damage):
    toy.run()
    for path in files_in(cache_folder()):
        path.write_bytes(damage(path.read_bytes()))
    assert [toy.run(), toy.run()] == [(ANSWER, False), (ANSWER, True)]


def test_an_unwritable_folder_means_no_cache(toy, tmp_path):
    (tmp_path / "cache").touch()  # not even root can make a folder under a file
    before = files_in(tmp_path)
    assert [toy.run(), toy.run()] == [(ANSWER, False)] * 2
    assert files_in(tmp_path) == before


def test_a_full_disk_means_no_cache(toy, monkeypatch):
    def fail(path, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert toy.run() == (ANSWER, False)
    assert not files_in(cache_folder())


def test_a_user_without_a_home_has_no_cache(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, "")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)  # as for a user ID that the system does not list
    monkeypatch.chdir(tmp_path)
    before = files_in(tmp_path)
    assert toy.run() == (ANSWER, False)
    assert files_in(tmp_path) == before


@pytest.mark.platforms("linux", "darwin")
def test_nobody_else_may_write_to_the_cache(toy):
    umask = os.umask(0)
    try:
        toy.run()
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o022 for path in (cache_folder(), *files_in(cache_folder()))] == [0, 0, 0]


def test_a_full_cache_drops_what_was_used_longest_ago(toy, monkeypatch):
    toy.load().scaled(8)
    (used,) = files_in(cache_folder())
    stale, foreign = used.with_name("stale.nbc"), used.with_name("notes.txt")
    for age, path in enumerate([stale, used, foreign], 1):
        if path != used:
            path.write_bytes(bytes(1_000_000))
        os.utime(path, (1e9 - age, 1e9 - age))
    monkeypatch.setattr(kernel_cache, "MAX_CACHE_BYTES", 1_000_000)
    toy.run()
    assert [path.exists() for path in (stale, used, foreign)] == [False, True, True]
    assert toy.run() == (ANSWER, True)


def test_processes_that_compile_at_once_all_work_and_fill_the_cache(toy):
    code = "from toy.outer import *; print(flush=True); input(); print(scaled({}), answer())"
    processes = [toy.start(code.format(value)) for value in ("8", "9.0")]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0].split() for process in processes] == [["40", f"{ANSWER}"], ["40.0", f"{ANSWER}"]]
    outer = toy.load()
    assert (repr(outer.scaled(8)), repr(outer.scaled(9.0)), outer.answer()) == ("40", "40.0", ANSWER)
    assert not outer.scaled.stats.cache_misses and not outer.total.stats.cache_misses


def test_the_digest_tells_apart_argument_types_options_and_processors(toy):
    scaled, array = toy.load().scaled, np.zeros((2, 2))
    arrays = [array, array.T, array[:, ::-1], array.astype(np.float32), np.broadcast_to(array, (2, 2)), (array, 1)]
    digests = [kernel_digest(scaled, (numba.typeof(each),), ("avx2",)) for each in arrays]
    digests += [kernel_digest(scaled, (), (processor,)) for processor in ("avx2", "avx512")]
    toy.edit("inner", "fastmath=True", "fastmath=False")
    digests.append(kernel_digest(toy.load().scaled, (), ("avx2",)))
    assert len(set(digests)) == len(digests)


def library_kernels():
    """Every numba function of the library, by its module and name."""
    names = [module.name for module in pkgutil.walk_packages(LandmarkCRFLib.__path__, "LandmarkCRFLib.")]
    sources = {name: ROOT.joinpath(*name.split(".")).with_suffix(".py") for name in names}
    with_kernels = [name for name, path in sources.items() if path.is_file() and b"kernels import" in path.read_bytes()]
    values = [value for name in with_kernels for value in vars(import_module(name)).values()]
    return {f"{each.__module__}.{each.__name__}": each for each in values if numba.extending.is_jitted(each)}


def library_digests():
    return sorted(kernel_digest(each, (), ()) for each in library_kernels().values())


def test_every_kernel_of_the_library_has_our_cache_and_the_same_digest_in_another_process(toy):
    called = [each for each in library_kernels().values() if each.targetoptions.get("inline") != "always"]
    assert len(called) > 30 and all(isinstance(each._cache, KernelCache) for each in called)
    process = toy.start("from Testing.test_kernels import *; print(*library_digests())", PYTHONHASHSEED="1")
    assert process.communicate()[0].split() == library_digests()
