"""Settings that override a plan, and a plan as text."""

import difflib
from collections.abc import Mapping
from typing import Any

import msgspec

from .errors import InputError


def checked_settings(settings: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    """Each value converted to its type, whose limits it must keep."""
    checked = {}
    for name, value in settings.items():
        if name not in types:
            hint = "".join(f"; did you mean {like!r}?" for like in difflib.get_close_matches(str(name), types, 1))
            raise InputError(f"there is no setting named {name!r}{hint}")
        try:
            checked[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            raise InputError(f"the setting {name!r} cannot be {value!r}: {error}") from None
    return checked


def as_toml(values: Mapping[str, Any]) -> str:
    """Any line can be copied into a settings file."""
    return "\n".join(f"{name} = {msgspec.json.encode(value).decode()}" for name, value in values.items())
