"""Models that several folders' tests share, and the rule for skips.

Where LANDMARKCRF_FORBID_SKIPS is set, as in CI, a skip fails unless `needs_shared` or `platforms` asked for it.
"""

import ctypes
import importlib
import os
import sys
from functools import cache
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from Testing.appearance.chains.ladders import write_ladders

SHARED = Path(__file__).resolve().parents[2] / "shared"
_SKIP_IS_EXPECTED = pytest.StashKey[bool]()
_QT_LIBRARIES = [  # of the packages in .ci/apt-packages.txt
    "libdbus-1.so.3", "libEGL.so.1", "libfontconfig.so.1", "libGL.so.1", "libglib-2.0.so.0", "libxkbcommon.so.0",
]  # fmt: skip


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the threads of OpenMP spin while they wait, and other tests need those cores
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    config.addinivalue_line("markers", "needs_shared(*paths): skip unless ../shared holds these files or folders")
    config.addinivalue_line("markers", "platforms(*names): skip unless sys.platform is one of these")
    config.addinivalue_line("markers", "needs_gpu: skip unless PyTorch sees a CUDA device")
    config.addinivalue_line("markers", "needs_qt: skip unless Qt's and OpenGL's system libraries are installed")


@cache
def _why_qt_cannot_run():
    for name in _QT_LIBRARIES if sys.platform == "linux" else []:
        try:
            ctypes.CDLL(name)
        except OSError:
            return f"needs {name}: install the system packages in .ci/apt-packages.txt"
    return None


class _SceneModule(pytest.Module):
    """A file of Testing/scene. A mark would come too late for it, since it may import Qt at its top."""

    def collect(self):
        if reason := _why_qt_cannot_run():
            pytest.skip(reason)
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    if module_path.resolve().is_relative_to(Path(__file__).resolve().with_name("scene")):
        return _SceneModule.from_parent(parent, path=module_path)
    return None


def pytest_collection_modifyitems(items):
    for item in items:
        paths = [path for mark in item.iter_markers("needs_shared") for path in mark.args]
        reasons = [f"needs ../shared/{path}" for path in paths if not (SHARED / path).exists()]
        platforms = [mark.args for mark in item.iter_markers("platforms")]
        reasons += [f"runs on {', '.join(names)}" for names in platforms if sys.platform not in names]
        if item.get_closest_marker("needs_gpu") and not importlib.import_module("torch").cuda.is_available():
            reasons.append("needs a CUDA device")
        if reasons:
            item.stash[_SKIP_IS_EXPECTED] = True
            item.add_marker(pytest.mark.skip(reason=reasons[0]))
        elif item.get_closest_marker("needs_qt") and (reason := _why_qt_cannot_run()):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if _SKIP_IS_EXPECTED in item.stash else _failed_if_skipped(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped((yield))


def _failed_if_skipped(report):
    # pytest reports an expected failure as skipped too, but that test has run.
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("LANDMARKCRF_FORBID_SKIPS"):
        file, line, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"{file}:{line}: LANDMARKCRF_FORBID_SKIPS is set. {reason}"
    return report


@pytest.fixture(scope="session")
def flat_cases(tmp_path_factory):
    return lcrf.read_dataset(write_phantom_dataset(tmp_path_factory.mktemp("flat"), 12))


@pytest.fixture(scope="session")
def flat_model(flat_cases):
    return lcrf.train(flat_cases, settings={"effort": 0.3})


@pytest.fixture(scope="session")
def solid_model(tmp_path_factory):
    folder = write_phantom_dataset(tmp_path_factory.mktemp("solid"), 10, 3, landmarks=4)
    return lcrf.train(lcrf.read_dataset(folder), settings={"effort": 0.2})


@pytest.fixture(scope="session")
def ladder_model(tmp_path_factory):
    """It has a chain of boxes with four corners and one landmark outside that, and so every component of the trees."""
    cases = lcrf.read_dataset(write_ladders(tmp_path_factory.mktemp("ladders"), 12))
    return lcrf.train(cases, settings={"effort": 0.2, "spacing": 2.5, "mirroring": False})
