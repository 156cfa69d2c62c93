"""The worker's tasks that run pip.

pip runs inside the worker, which is thrown away afterwards, so that stopping the worker stops pip too.
"""

import io
import runpy
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from ..errors import InputError
from ..progress import Progress

_OPTIONS = (
    "--only-binary=:all:",  # users have no compiler; this also finds the older numba of Intel Macs
    "--no-input",
    "--disable-pip-version-check",
    "--progress-bar=off",
    "--retries=2",
)
_INSTALL_OPTIONS = (
    "--no-compile",  # most modules are never imported
    "--no-user",
    "--no-warn-conflicts",  # with Slicer's packages, which the folder hides
)


class _PipOutput(io.StringIO):
    """Reports pip's steps as progress. Their number is unknown, so the progress approaches 0.8 asymptotically."""

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self._progress, self._steps = progress, 0

    def write(self, text: str) -> int:
        words = text.split()
        if words[:1] == ["Installing"]:
            self._progress("Unpacking", 0.8)
        elif words[:1] in (["Collecting"], ["Downloading"]):
            self._steps += 1
            package = words[1].rpartition("/")[2].partition("-")[0] if words[0] == "Downloading" else ""
            self._progress(f"Downloading {package}".strip(), 0.8 * self._steps / (self._steps + 15))
        return super().write(text)


def download(requirement: str, index: str, folder: str, progress: Progress) -> str:
    """Download one package's wheel from `index` into `folder`, and return its path.

    With `index` as an extra index of the install, pip could silently take another build.
    """
    _run_pip(["download", "--no-deps", "--index-url", index, "--dest", folder, requirement], folder, progress)
    return str(next(Path(folder).glob("*.whl")))


def install(requirements: Sequence[str], folder: str, progress: Progress) -> None:
    """Resolve all requirements in one run into `folder`, whatever else is installed."""
    _run_pip(["install", "--target", folder, *_INSTALL_OPTIONS, *requirements], folder, progress)


def _run_pip(arguments: Sequence[str], folder: str, progress: Progress) -> None:
    progress("Looking for packages", 0.0)
    output = _PipOutput(progress)
    sys.argv = ["pip", *arguments, *_OPTIONS]
    tempfile.tempdir = str(Path(folder).parent)  # a cancelled run leaves nothing elsewhere
    try:
        with redirect_stdout(output), redirect_stderr(output):
            runpy.run_module("pip", run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            print(output.getvalue(), file=sys.stderr, flush=True)
            errors = [line for line in output.getvalue().splitlines() if line.startswith("ERROR")]
            raise InputError(
                "The packages could not be installed. Check the internet connection (behind a proxy, set HTTPS_PROXY "
                f"before starting Slicer) and the free disk space, then try again. pip said: {''.join(errors[-1:])}"
            ) from None
