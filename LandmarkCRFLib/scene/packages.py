"""The worker's own package folder, which keeps Slicer's packages untouched."""

import os
import platform
import shutil
import sys
import sysconfig
import tomllib
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.files import probe_folder, unique_path, write_text
from ..networks.availability import TorchMissingError
from . import ROOT
from .state.records import Build, InstallRecord
from .state.storage import fromJson, toJson

_TORCH_INDEXES = {("linux", "cpu"): "cpu", ("win32", "cuda"): "cu130"}  # the builds that are not the usual index's


def _project() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def torchRequirement() -> str:
    """The pip requirement for PyTorch, from `pyproject.toml`."""
    return _project()["optional-dependencies"]["networks"][0]


def requirements(torch: Build | None = None) -> list[str]:
    """The pip requirements of the worker, from `pyproject.toml`; with PyTorch if `torch` names a build."""
    if torch is None:
        return _project()["dependencies"]
    isIntelMac = (sys.platform, platform.machine()) == ("darwin", "x86_64")  # its last torch predates numpy 2
    return [*_project()["dependencies"], torchRequirement(), *["numpy<2"] * isIntelMac]


def torchIndex(torch: Build | None) -> str | None:
    """The URL of the package index for that build, or None for pip's own.

    Raises `InputError` if there is no such build.
    """
    if torch is None:
        return None
    if torch not in (builds := ("cpu",) if sys.platform == "darwin" else ("cpu", "cuda")):
        raise InputError(f"On this system, PyTorch's build is {' or '.join(map(repr, builds))}, not {torch!r}")
    name = _TORCH_INDEXES.get((sys.platform, torch))
    return os.environ.get("LANDMARKCRF_TORCH_INDEX") or (name and f"https://download.pytorch.org/whl/{name}")


def hasNvidiaDriver() -> bool:
    """Whether `nvidia-smi` is on the path, so that the CUDA build is worth offering."""
    return sys.platform != "darwin" and shutil.which("nvidia-smi") is not None


def torchMissing() -> TorchMissingError:
    """The error for missing PyTorch. The library's own names a pip command, which would not reach the worker."""
    return TorchMissingError('This needs PyTorch. Call install(torch="cpu") or install(torch="cuda") on the logic.')


def defaultHome() -> Path:
    """A folder that outlives updates of Slicer and of the extension, and is never synchronized between computers."""
    if chosen := os.environ.get("LANDMARKCRF_HOME"):
        base = Path(chosen).absolute()
    else:
        import qt

        base = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.GenericDataLocation)) / "LandmarkCRF"
    return base / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"


class Packages:
    """The package folders under `home`, of which `installed.json` names the one in use.

    Each install gets a new folder, because Windows cannot rename a folder that is in use.
    """

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or defaultHome()
        self._record = self.home / "installed.json"

    @property
    def torch(self) -> Build | None:
        """The build that was last installed, which an update of the packages keeps."""
        return record.torch if (record := self._read()) else None

    def current(self) -> Path | None:
        """The folder in use; None if nothing is installed, or this release needs other packages."""
        record = self._read()
        if record is None or record.requirements != requirements(record.torch):
            return None
        return folder if (folder := self.home / record.folder).is_dir() else None

    def create(self) -> Path:
        """Make an empty folder for a new install, and return it. Raises `InputError` if `home` cannot be written."""
        folder = unique_path(self.home, "env-")
        try:
            folder.mkdir(mode=0o700, parents=True)
            probe_folder(folder)  # pip makes its temporary files here, which on Windows would retry for ever
        except OSError as error:
            raise InputError(
                f"{self.home}: the packages cannot be installed here: {error.strerror}. "
                "Set LANDMARKCRF_HOME to another folder before starting Slicer."
            ) from error
        return folder

    def adopt(self, folder: Path, torch: Build | None = None) -> None:
        """Record `folder` as the one in use, with that build of PyTorch, and delete the others."""
        write_text(self._record, toJson(InstallRecord(folder.name, requirements(torch), torch)))
        for other in self.home.glob("env-*"):
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)

    def _read(self) -> InstallRecord | None:
        try:
            return fromJson(self._record.read_text(encoding="utf-8"), InstallRecord, str(self._record))
        except (OSError, ValueError):  # a missing, damaged or newer record: installing again replaces it
            return None
