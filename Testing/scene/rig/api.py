"""The names that the real application has, from `../shared/slicer/api.json`. Without that file every name passes."""

import json
import re
from pathlib import Path

from PySide6 import QtWidgets

FILE = Path(__file__).resolve().parents[4] / "shared" / "slicer" / "api.json"
API = json.loads(FILE.read_text(encoding="utf-8")) if FILE.exists() else None


def _without_names(signature):
    """`changed(const QString& path)` as it is written for `connect`: `changed(QString)`."""
    name, _, arguments = signature.rstrip(")").partition("(")
    kinds = [re.sub(r"const |&", "", argument).split()[0] for argument in arguments.split(",") if argument]
    return f"{name}({','.join(kinds)})"


class ClassApi:
    def __init__(self, name):
        self.name, self.members, self.signals = name, set(), set()
        while API and name in API["qt"]:
            entry = API["qt"][name]
            self.signals |= set(map(_without_names, entry["signals"]))
            methods = entry["slots"] + entry["invokables"] + entry["signals"] + entry.get("decorators", [])
            self.members |= {method.partition("(")[0] for method in methods} | set(entry["properties"])
            (name,) = entry["bases"]
        self.base = getattr(QtWidgets, name, None)
        # Read now: PySide can invalidate a class's meta object for good when it deletes an instance that returned it.
        if meta := getattr(self.base, "staticMetaObject", None):
            self.members |= {meta.property(index).name() for index in range(meta.propertyCount())}

    def has(self, member):
        return not API or member in self.members or hasattr(self.base, member)

    def require(self, member):
        if not self.has(member):
            raise AttributeError(f"Slicer's {self.name} has no {member!r}")

    def has_signal(self, signature):
        return not API or signature in self.signals
