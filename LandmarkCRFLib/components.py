"""The stored form of anything trained: a tree of named, versioned components, and its upgrading.

A component's `Schema` holds every constant that its answers depend on. The defaults are what training uses today, and
a stored component states all of its own, so changing a default never changes a stored model's answers. Adding, removing
or reinterpreting a field or an array needs a higher `VERSION` and a migration from the one before.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import msgspec
import numpy as np

from .errors import InputError


class Schema(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of a component's configuration. No field may be called `format`, `version` or `parts`."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1


Config = TypeVar("Config", bound=Schema)


@dataclass(frozen=True)
class Component:
    """One node of the tree. Its readers raise ValueError or LookupError for content that does not fit."""

    format: str
    version: int
    fields: Mapping[str, Any]  # JSON values
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    parts: Mapping[str, "Component"] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        config: Schema,
        arrays: Mapping[str, np.ndarray] | None = None,
        parts: Mapping[str, "Component"] | None = None,
    ) -> "Component":
        """The component with the name, version and fields of `config`."""
        return cls(config.FORMAT, config.VERSION, msgspec.to_builtins(config), arrays or {}, parts or {})

    def config(self, schema: type[Config]) -> Config:
        """The fields as an instance of `schema`. Each must be stored: today's defaults never fill a gap.

        Raises:
            InputError: If the component's version is newer than the schema's.
            ValueError: If its name, version or fields are wrong.
        """
        if self.format == schema.FORMAT and self.version > schema.VERSION:
            raise InputError(
                f"its {self.format!r} has the format version {self.version}, and this release reads up to "
                f"{schema.VERSION}; update LandmarkCRF"
            )
        if (self.format, self.version) != (schema.FORMAT, schema.VERSION):
            raise ValueError(f"expected {schema.FORMAT} {schema.VERSION}, not {self.format} {self.version}")
        config = msgspec.convert(self.fields, schema)
        if lacking := set(config.__struct_fields__) - set(self.fields):
            raise ValueError(f"its {self.format} lacks {', '.join(sorted(lacking))}")
        return config

    def array(self, name: str, kind: str, *shape: int | None) -> np.ndarray:
        """A finite array of that numpy kind and, if one is given, that shape. Lengths given as None are free."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if array.dtype.kind != kind or (shape and not fits) or (kind == "f" and not np.isfinite(array).all()):
            raise ValueError(f"the array {name} of its {self.format} has the wrong shape or values")
        return np.asarray(array, order="C")

    def arrays_under(self, folder: str) -> dict[str, np.ndarray]:
        """The arrays whose names begin with `folder/`, by the rest of their names."""
        start = f"{folder}/"
        return {name.removeprefix(start): array for name, array in self.arrays.items() if name.startswith(start)}


Migrations = Mapping[tuple[str, int], Callable[[Component], Component]]
"""By format and version, the function that converts such a component to a later version."""


def upgraded(component: Component, migrations: Migrations) -> Component:
    """`component` and then each of its parts, migrated until no migration applies."""
    while migrate := migrations.get((component.format, component.version)):
        component = migrate(component)
    return replace(component, parts={name: upgraded(part, migrations) for name, part in component.parts.items()})
