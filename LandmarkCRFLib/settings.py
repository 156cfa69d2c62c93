"""Settings that override a plan, and a plan as text."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .errors import InputError, SettingError
from .names import did_you_mean


def checked_settings(settings: Mapping[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    """Each of `settings` converted to its entry in `types`. Raises SettingError for a wrong name or value."""
    checked = {}
    for name, value in settings.items():
        if name not in types:
            raise SettingError(f"there is no setting named {name!r}{did_you_mean(name, types)}")
        try:
            checked[name] = msgspec.convert(value, types[name])
        except msgspec.ValidationError as error:
            raise SettingError(f"the setting {name!r} cannot be {value!r}: {error}") from None
    return checked


class Chooser:
    """Collects a plan's `values`: the one that the user has `given`, or else the rule's."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given
        self.values: dict[str, Any] = {}

    def __call__(self, name: str, by_rule: Any) -> Any:
        """Record and return the value of `name`, so that later rules follow it. A rule's is rounded to three digits."""
        self.values[name] = self._given.get(name, _readable(by_rule))
        return self.values[name]


def _readable(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_readable, value))
    return float(f"{value:.3g}") if isinstance(value, float) else value


def as_toml(values: Mapping[str, Any]) -> str:
    """One line for each value, which can be copied into a settings file."""
    return "\n".join(f"{name} = {msgspec.json.encode(value).decode()}" for name, value in values.items())


def require_valid_seed(seed: int) -> None:
    """Raise InputError for a negative seed, which numpy does not take."""
    if seed < 0:
        raise InputError(f"the seed must not be negative, unlike {seed}")
