"""Checks the values that a user puts in place of the automatic plan's."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ..crf.potentials.registry import potential_named
from ..errors import SettingError
from ..settings import checked_settings
from .plan import Plan


def given_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` converted to the types of `Plan`. Raises SettingError for a wrong name or value."""
    types = {field.name: field.type for field in msgspec.structs.fields(Plan)}
    types["network"] = dict[str, Any]  # only some of its values are given, and the localizer checks them
    checked = checked_settings(settings, types)
    if sorted(spacings := checked.get("precision_spacings", ()), reverse=True) != list(spacings):
        raise SettingError(f"the setting 'precision_spacings' must go from coarse to fine, unlike {list(spacings)}")
    return checked


def check_edges(edges: tuple[tuple[str, str], ...], topology: str, names: tuple[str, ...]) -> None:
    """Raise SettingError unless `edges` go with `topology`, and each joins two of `names`."""
    if bool(edges) != (topology == "edges"):
        raise SettingError(
            f"the setting 'edges' goes with topology = \"edges\" and only with it, and here it is {topology!r}"
        )
    for edge in edges:
        if edge[0] == edge[1] or not set(edge) <= set(names):
            raise SettingError(f"the edge {list(edge)} must join two different landmarks of the data set")


def check_potentials(kinds: tuple[str, ...], dimension: int) -> None:
    """Raise SettingError unless each of `kinds` names a potential for images of that dimension."""
    for kind in kinds:
        if not potential_named(kind).suits(dimension):
            raise SettingError(
                f"the potential {kind!r} does not suit {dimension}D: angles name a plane in 3D, and only there"
            )
