"""The names that the real application has, from `../shared/slicer/api.json`. Without that file every name passes."""

import json
import re
from functools import cache
from pathlib import Path

from PySide6 import QtWidgets

FILE = Path(__file__).resolve().parents[4] / "shared" / "slicer" / "api.json"
API = json.loads(FILE.read_text(encoding="utf-8")) if FILE.exists() else None


def _without_names(signature):
    """`changed(const QString& path)` as it is written for `connect`: `changed(QString)`."""
    name, _, arguments = signature.rstrip(")").partition("(")
    kinds = [re.sub(r"const |&", "", argument).split()[0] for argument in arguments.split(",") if argument]
    return f"{name}({','.join(kinds)})"


@cache
def _qt_properties(qt_class):
    """Read once, on import: later in a long run, PySide may report a class's meta object as deleted."""
    meta = getattr(qt_class, "staticMetaObject", None)
    return {meta.property(index).name() for index in range(meta.propertyCount())} if meta else set()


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
        self.members |= _qt_properties(self.base)

    def has(self, member):
        return not API or member in self.members or hasattr(self.base, member)

    def require(self, member):
        if not self.has(member):
            raise AttributeError(f"Slicer's {self.name} has no {member!r}")

    def has_signal(self, signature):
        return not API or signature in self.signals
