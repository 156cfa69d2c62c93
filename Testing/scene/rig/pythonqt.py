"""Slicer's `qt` module, made of PySide6, that rejects what PythonQt rejects.

Properties are values and not methods, objects take no new attributes, enums are integers, and signals are connected by
their C++ signature. A misspelt signal, which PythonQt only prints, raises here.
"""

import enum
import inspect
import types

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

slot_errors = []
"""Exceptions that Qt would print and forget."""


def wrap(value):
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, list):
        return [wrap(item) for item in value]
    if any(base.__module__.startswith("PySide6") for base in type(value).__mro__):
        return Object(value)
    return value


def native(value):
    """The PySide6 object behind a stand-in."""
    return value._native if isinstance(value, Object) else value


class Enum(int):
    """An integer, as in PythonQt, that remembers the member that PySide6 wants back."""

    def __new__(cls, member):
        self = super().__new__(cls, member.value)
        self.member = member
        return self


def _argument(value):
    return value.member if isinstance(value, Enum) else native(value)


def _function(function):
    return lambda *args: wrap(function(*map(_argument, args)))  # PythonQt takes no keywords


def _slot(function, count):
    """PythonQt passes as many of the signal's arguments as the function has room for, defaults included."""
    parameters = inspect.signature(function).parameters.values()
    if not any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        count = min(count, sum(parameter.kind is not parameter.KEYWORD_ONLY for parameter in parameters))

    def call(*args):
        try:
            function(*map(wrap, args[:count]))
        except Exception as error:
            slot_errors.append(error)

    return call


class Object:
    def __init__(self, wrapped):
        object.__setattr__(self, "_native", wrapped)

    def _property(self, name):
        if isinstance(self._native, QtCore.QObject):
            meta = self._native.metaObject()
            if (index := meta.indexOfProperty(name)) >= 0:
                return meta.property(index)
        return None

    def __getattr__(self, name):
        target = self._native
        if name == "name" and isinstance(target, QtCore.QObject):
            return target.objectName()
        if name == "className":
            return lambda: type(target).__name__
        if hasattr(type(target), "api"):
            target.api.require(name)
        if self._property(name):
            return wrap(target.property(name))
        member = getattr(target, name)
        if isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f"connect {name} by its signature, which is right for overloaded signals too")
        return _function(member)

    def __setattr__(self, name, value):
        if hasattr(type(self._native), "api"):
            self._native.api.require(name)
        found = self._property(name)
        if not found or not found.isWritable():
            raise AttributeError(f"{type(self._native).__name__} has no writable property {name!r}")
        if not self._native.setProperty(name, _argument(value)):
            raise AttributeError(f"property {name!r} does not take {value!r}")

    def connect(self, signature, function):
        target = self._native
        name, _, arguments = signature.rstrip(")").partition("(")
        slot = _slot(function, len(arguments.split(",")) if arguments else 0)
        if not (hasattr(type(target), "api") and target.api.has_signal(signature)):
            assert target.metaObject().indexOfSignal(signature) >= 0, f"no signal {signature}"
        signal = getattr(target, name)
        (signal[bool] if signature == "clicked(bool)" else signal).connect(slot)
        return True

    def __eq__(self, other):
        return self._native == native(other)

    def __hash__(self):
        return id(self._native)


class Class:
    def __init__(self, wrapped):
        self._class = wrapped

    def __call__(self, *args):
        return wrap(self._class(*map(_argument, args)))

    def __getattr__(self, name):
        member = getattr(self._class, name)
        if isinstance(member, type):
            raise AttributeError(f"Qt 5 has no scoped enum {name}")
        if isinstance(member, enum.Enum):
            return Enum(member)
        return member if isinstance(member, int) else _function(member)


def make_module(loader):
    """The flat `qt` module, whose QUiLoader is `loader`."""

    def find(name):
        for home in (QtCore, QtGui, QtWidgets, QtUiTools):
            if name.startswith("Q") and hasattr(home, name):
                return Class(getattr(home, name))
        raise AttributeError(name)

    module = types.ModuleType("qt")
    module.__getattr__ = find
    module.QUiLoader = Class(loader)
    return module
