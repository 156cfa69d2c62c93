"""The worker's own package folder, which keeps Slicer's packages untouched."""

import json
import os
import platform
import shutil
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError
from ..io.files import write_text
from ..networks.availability import TorchMissingError
from . import ROOT

Build = Literal["cpu", "cuda"]
_OWN_INDEXES = {("linux", "cpu"): "cpu", ("win32", "cuda"): "cu130"}  # the builds that are not the usual index's


def _project() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def torchRequirement() -> str:
    return _project()["optional-dependencies"]["networks"][0]


def requirements(torch: Build | None = None) -> list[str]:
    if torch is None:
        return _project()["dependencies"]
    isIntelMac = (sys.platform, platform.machine()) == ("darwin", "x86_64")  # its last torch predates numpy 2
    return [*_project()["dependencies"], torchRequirement(), *["numpy<2"] * isIntelMac]


def torchIndex(torch: Build | None) -> str | None:
    """Where that build comes from, unless it is the one that pip finds anyway."""
    if torch is None:
        return None
    if torch not in (builds := ("cpu",) if sys.platform == "darwin" else ("cpu", "cuda")):
        raise InputError(f"On this system, PyTorch's build is {' or '.join(map(repr, builds))}, not {torch!r}")
    name = _OWN_INDEXES.get((sys.platform, torch))
    return os.environ.get("LANDMARKCRF_TORCH_INDEX") or (name and f"https://download.pytorch.org/whl/{name}")


def hasNvidiaDriver() -> bool:
    return sys.platform != "darwin" and shutil.which("nvidia-smi") is not None


def torchMissing() -> TorchMissingError:
    """The library's own message names a pip command, which would not reach the worker."""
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
    """Each install gets a new folder, and a record names the one in use. Windows cannot rename a folder in use."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or defaultHome()
        self._record = self.home / "installed.json"

    @property
    def torch(self) -> Build | None:
        """The build that was last installed, which an update of the packages keeps."""
        return self._read().get("torch")

    def current(self) -> Path | None:
        """None if nothing is installed, or this version of the extension needs other packages."""
        record = self._read()
        if record.get("requirements") != requirements(record.get("torch")):
            return None
        return folder if (folder := self.home / record["folder"]).is_dir() else None

    def create(self) -> Path:
        self.home.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="env-", dir=self.home))

    def adopt(self, folder: Path, torch: Build | None = None) -> None:
        record = {"folder": folder.name, "requirements": requirements(torch), "torch": torch}
        write_text(self._record, json.dumps(record))
        for other in self.home.glob("env-*"):
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)

    def _read(self) -> dict[str, Any]:
        try:
            return json.loads(self._record.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return {}
