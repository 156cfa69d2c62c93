"""The worker's own package folder, which keeps Slicer's packages untouched."""

import json
import os
import shutil
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

from ..data.files import write_text
from . import ROOT


def requirements() -> list[str]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]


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

    def current(self) -> Path | None:
        """None if nothing is installed, or this version of the extension needs other packages."""
        try:
            record = json.loads(self._record.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return None
        folder = self.home / record["folder"]
        return folder if record["requirements"] == requirements() and folder.is_dir() else None

    def create(self) -> Path:
        self.home.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="env-", dir=self.home))

    def adopt(self, folder: Path) -> None:
        write_text(self._record, json.dumps({"folder": folder.name, "requirements": requirements()}))
        for other in self.home.glob("env-*"):
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)
