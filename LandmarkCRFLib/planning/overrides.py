"""Checks the values that a user puts in place of the automatic plan's."""

from collections.abc import Mapping
from typing import Any

import msgspec

from ..crf.field import arity_of
from ..errors import InputError
from ..settings import checked_settings
from .plan import Plan


def given_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    types = {field.name: field.type for field in msgspec.structs.fields(Plan)}
    types["network"] = dict[str, Any]  # only some of its values are given, and plan_network checks them
    checked = checked_settings(settings, types)
    if sorted(spacings := checked.get("precision_spacings", ()), reverse=True) != list(spacings):
        raise InputError(f"the setting 'precision_spacings' must go from coarse to fine, unlike {list(spacings)}")
    return checked


def check_edges(edges: tuple[tuple[str, str], ...], topology: str, names: tuple[str, ...]) -> None:
    if bool(edges) != (topology == "edges"):
        raise InputError(
            f"the setting 'edges' goes with topology = \"edges\" and only with it, and here it is {topology!r}"
        )
    for edge in edges:
        if edge[0] == edge[1] or not set(edge) <= set(names):
            raise InputError(f"the edge {list(edge)} must join two different landmarks of the data set")


def check_potentials(kinds: tuple[str, ...], dimension: int) -> None:
    for kind in kinds:
        arity_of(kind)
        if kind.partition(":")[0] in ("angle", "relative-angle") and (":" in kind) != (dimension == 3):
            raise InputError(
                f"the potential {kind!r} does not suit {dimension}D: angles name a plane in 3D, and only there"
            )
