"""Models that several folders' tests share, and the rule for skips.

Where LANDMARKCRF_FORBID_SKIPS is set, as in CI, a skip fails unless one of the marks below asked for it.
"""

import os
import sys
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset

SHARED = Path(__file__).resolve().parents[2] / "shared"
_SKIP_IS_EXPECTED = pytest.StashKey[bool]()


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_shared(*paths): skip unless ../shared holds these files or folders")
    config.addinivalue_line("markers", "platforms(*names): skip unless sys.platform is one of these")


def pytest_collection_modifyitems(items):
    for item in items:
        paths = [path for mark in item.iter_markers("needs_shared") for path in mark.args]
        reasons = [f"needs ../shared/{path}" for path in paths if not (SHARED / path).exists()]
        platforms = [mark.args for mark in item.iter_markers("platforms")]
        reasons += [f"runs on {', '.join(names)}" for names in platforms if sys.platform not in names]
        if reasons:
            item.stash[_SKIP_IS_EXPECTED] = True
            item.add_marker(pytest.mark.skip(reason=reasons[0]))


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
