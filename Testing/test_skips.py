"""The hooks of conftest.py, in a checkout of their own."""

import sys
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]

UNEXPECTED = {
    "mark": "@pytest.mark.skipif(True, reason='why')\ndef test(): pass",
    "call": "def test(): pytest.skip('why')",
    "fixture": "@pytest.fixture\ndef tool(): pytest.skip('why')\ndef test(tool): pass",
    "collection": "pytest.importorskip('no_such_module', reason='why')\ndef test(): pass",
    "although shared": "@pytest.mark.needs_shared('present')\ndef test(): pytest.skip('why')",
    "although on its platform": f"@pytest.mark.platforms('{sys.platform}')\ndef test(): pytest.skip('why')",
}


@pytest.fixture
def run(pytester, monkeypatch):
    def run(code, forbid, folder=".", qt_library=None):
        monkeypatch.setenv("LANDMARKCRF_FORBID_SKIPS", "1" if forbid else "")
        conftest = Path(__file__).with_name("conftest.py").read_text(encoding="utf-8")
        files = {
            "shared/present/file": "",
            "checkout/Testing/conftest": conftest + (f"_QT_LIBRARIES = [{qt_library!r}]" if qt_library else ""),
            f"checkout/Testing/{folder}/test_it": f"import pytest\n{code}\ndef test_other(): pass",
        }
        pytester.makepyfile(**files)
        return pytester.runpytest_subprocess("--strict-markers", "-ra", "checkout/Testing")

    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return run


@pytest.mark.parametrize("code", UNEXPECTED.values(), ids=UNEXPECTED)
def test_an_unexpected_skip_fails_where_skips_are_forbidden(run, code):
    assert run(code, forbid=False).parseoutcomes()["skipped"] == 1
    result = run(code, forbid=True)
    assert result.ret in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    result.stdout.fnmatch_lines(["*test_it.py:*LANDMARKCRF_FORBID_SKIPS is set*why"])


@pytest.mark.parametrize(
    ("mark", "outcome"),
    [
        ("needs_shared('present', 'absent')", "skipped"),
        ("needs_shared('present')", "failed"),
        ("platforms('another')", "skipped"),
        (f"platforms('another', '{sys.platform}')", "failed"),
        ("xfail", "xfailed"),
    ],
)
def test_a_mark_skips_only_for_its_reason(run, mark, outcome):
    run(f"@pytest.mark.{mark}\ndef test(): assert False", forbid=True).assert_outcomes(passed=1, **{outcome: 1})


@pytest.mark.platforms("linux")
@pytest.mark.parametrize(
    ("folder", "code"),
    [(".", "@pytest.mark.needs_qt\ndef test(): assert False"), ("scene", "raise ImportError")],
    ids=["mark", "folder"],
)
def test_without_qts_libraries_its_tests_skip_and_say_what_to_install_but_fail_in_ci(run, folder, code):
    reason = "*needs libabsent.so.1: install the system packages in .ci/apt-packages.txt"
    skipped = run(code, False, folder, "libabsent.so.1")
    assert skipped.parseoutcomes()["skipped"] == 1 and not {"failed", "errors"} & set(skipped.parseoutcomes())
    skipped.stdout.fnmatch_lines([reason])
    in_ci = run(code, True, folder, "libabsent.so.1")
    assert in_ci.ret in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    in_ci.stdout.fnmatch_lines([f"*LANDMARKCRF_FORBID_SKIPS is set{reason}"])
    assert "skipped" not in run(code, False, folder, "libm.so.6").parseoutcomes()


def test_ci_runs_the_readmes_test_command():
    root = Path(__file__).parents[1]
    (command,) = [line for line in (root / "README.md").read_text("utf-8").splitlines() if "bin/pytest" in line]
    assert f"bash -c '{command}'" in (root / ".ci" / "run").read_text("utf-8").splitlines()
