"""A digest of all that decides a kernel's machine code.

It covers the bytecode of the kernel and of each function that it reaches, in whichever file, and the values of the
globals that they name. These are taken from memory, since the files may have changed after they were imported.
"""

import hashlib
import inspect
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

_FORMAT = 1  # of the cache's files


def kernel_digest(dispatcher: Any, signature: tuple[Any, ...], processor: tuple[str, ...]) -> str:
    """32 hexadecimal digits for `dispatcher`, compiled for the argument types `signature` and for `processor`."""
    config: Any = numba.config
    compiler = sys.version, numba.__version__, llvmlite.__version__, np.__version__, config.OPT, config.BOUNDSCHECK
    description = _Describer(dispatcher.__module__).describe((dispatcher, signature), ())
    return hashlib.sha256(repr((_FORMAT, compiler, processor, description)).encode()).hexdigest()[:32]


class _Describer:
    """Turns objects into nested lists whose `repr` is the same in every process.

    Functions, classes and modules from outside the top-level package of `module` are described by name alone.
    """

    def __init__(self, module: str) -> None:
        self._package = module.partition(".")[0]
        self._seen: dict[FunctionType, int] = {}

    def describe(self, value: Any, names: tuple[str, ...]) -> Any:
        """Describe `value`, as used by code that names the globals and attributes `names`."""
        match value:
            case int() | float() | str() | None:
                return value
            case tuple() | list():
                return [self.describe(part, names) for part in (type(value), *value)]
            case dict():
                return self.describe(list(value.items()), names)
            case frozenset():
                return sorted(map(repr, value))
            case np.ndarray():
                return [value.dtype, value.shape, value.strides, value.tobytes()]
            case CodeType():
                arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
                constants = self.describe(value.co_consts, ())
                return [value.co_code, value.co_exceptiontable, value.co_names, arguments, constants]
            case Dispatcher():
                return self.describe([value.targetoptions, value.locals, value.py_func], ())
            case _Intrinsic():  # its file also registers types with numba, which no name leads to
                return [self.describe(value._defn, ()), Path(inspect.getfile(value._defn)).read_bytes()]
            case types.Tuple() | types.UniTuple() | types.NamedTuple() | types.NamedUniTuple():
                return self.describe([getattr(value, "instance_class", None), list(value.types)], ())
            case ModuleType():
                return [value.__name__, self._attributes(value, names) if self._is_ours(value.__name__) else None]
            case type() if self._is_ours(value.__module__):
                attributes = self._attributes(value, (*names, "_fields", "_field_defaults"))  # a named tuple's
                return [value.__module__, value.__qualname__, attributes]
            case FunctionType() if self._is_ours(value.__module__):
                return self._function(value)
            case type() | FunctionType():
                return [value.__module__, value.__qualname__]
        return repr(value)

    def _is_ours(self, module: str) -> bool:
        return module.partition(".")[0] == self._package

    def _attributes(self, owner: ModuleType | type, names: tuple[str, ...]) -> Any:
        found = [name for name in names if name in vars(owner) and not inspect.isdatadescriptor(vars(owner)[name])]
        return [self.describe(vars(owner)[name], tuple(each for each in names if each != name)) for name in found]

    def _function(self, function: FunctionType) -> Any:
        if function in self._seen:
            return self._seen[function]
        self._seen[function] = len(self._seen)
        names = _names_in(function.__code__)
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__, closure, used]
        return [function.__module__, function.__qualname__, self.describe(parts, names)]


def _names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that `code` or a function nested in it names."""
    nested = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return (*code.co_names, *nested)
