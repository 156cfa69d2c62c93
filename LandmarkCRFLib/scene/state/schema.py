"""The base class of records, and the check of JSON values against their type annotations.

Slicer does not bundle msgspec, which does this for model files.
"""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from ...errors import InputError


class RecordError(InputError):
    """A stored record is damaged, or was written by a newer release."""


class Record:
    """Base of the dataclasses that are stored as JSON objects, with one key a field plus `format` and `version`."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]
    REMEDY: ClassVar[str]  # what the user can do about a damaged one


class Constraint(NamedTuple):
    """A condition on a value, for use in `Annotated[type, Constraint(...)]`."""

    description: str
    holds: Callable[[Any], bool]


@cache
def converter(kind: Any) -> Callable[[Any], Any]:
    """A function that converts a JSON value to the type `kind`, and raises ValueError if it does not fit.

    A dataclass needs exactly its fields as keys: defaults never fill a gap, so changing one never changes stored state.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        convert, constraint = converter(arguments[0]), arguments[1]
        return lambda value: _require(converted := convert(value), constraint.holds(converted), constraint.description)
    if origin is Literal:
        return lambda value: _require(value, value in arguments, " or ".join(map(repr, arguments)))
    if origin in (Union, UnionType):
        (other,) = set(arguments) - {NoneType}  # the only unions are `X | None`
        convert = converter(other)
        return lambda value: None if value is None else convert(value)
    if origin is list:
        convert, asList = converter(arguments[0]), converter(list)
        return lambda value: list(map(convert, asList(value)))
    if origin is tuple:
        converters, asList = list(map(converter, arguments)), converter(list)
        return lambda value: tuple(convert(item) for convert, item in zip(converters, asList(value), strict=True))
    if origin is dict:
        convert, asDict = converter(arguments[1]), converter(dict)
        return lambda value: {key: convert(item) for key, item in asDict(value).items()}
    if isinstance(kind, type) and is_dataclass(kind):
        return _dataclassConverter(kind)
    accepted, description = (int, float) if kind is float else (kind,), kind.__name__
    return lambda value: _require(value, type(value) in accepted, description)


def _dataclassConverter(kind: type) -> Callable[[Any], Any]:
    hints = get_type_hints(kind, include_extras=True)
    converters = {key: converter(hint) for key, hint in hints.items() if get_origin(hint) is not ClassVar}

    def convert(value: Any) -> Any:
        if wrong := converter(dict)(value).keys() ^ converters.keys():
            raise ValueError(f"the key {min(wrong)!r} is {'unknown' if min(wrong) in value else 'missing'}")
        fields = {}
        for key, convertField in converters.items():
            try:
                fields[key] = convertField(value[key])
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
        return kind(**fields)

    return convert


def _require(value: Any, holds: bool, description: str) -> Any:
    if not holds:
        raise ValueError(f"expected {description}, not {value!r:.40}")
    return value
