"""The networks' part of the plan. docs/networks.md explains each value."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ..errors import InputError
from ..networks.availability import require_torch
from ..settings import Chooser, checked_settings

Localizer = Literal["trees", "unet", "cpm", "joint", "trees+unet"]

_SECONDS_A_CASE, _LEAST_SECONDS, _MOST_SECONDS = 3.0, 100.0, 300.0
MOST_BATCH_CELLS = 4_000_000
_USUAL_CELLS, _LARGEST_PATCH = 6_000, 40_000  # on a CPU
_LONGEST_PATCH = 2000
_GPU_FACTOR = 4
_POSE_MACHINE_PATCHES = {2: (48, 64), 3: (16, 24, 32)}  # shortest axis first; in 3D, those of thesis 8.2.1


class NetworkPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A cell is a grid point of the network's heatmaps."""

    seconds: Annotated[float, Meta(gt=0, le=1e7)]
    steps: Annotated[int, Meta(ge=0, le=100_000_000)]
    spacing: Annotated[float, Meta(gt=1e-9, lt=1e9)]
    downsampling: Literal[2, 4]
    patch: tuple[Annotated[int, Meta(ge=3, le=_LONGEST_PATCH)], ...]
    widths: Annotated[tuple[Annotated[int, Meta(ge=4, le=512)], ...], Meta(min_length=1, max_length=8)]
    stages: Annotated[int, Meta(ge=1, le=8)]
    batch: Annotated[int, Meta(ge=2, le=256)]
    learning_rate: Annotated[float, Meta(gt=0, le=0.1)]
    elastic: Annotated[float, Meta(ge=0, le=0.1)]

    def check(self, dimension: int, spacing: float) -> None:
        """What the types cannot say. `spacing` is the working grid's."""
        if len(self.patch) != dimension:
            raise InputError(f"the setting 'network.patch' needs {dimension} numbers, not {len(self.patch)}")
        _check_cell(self.spacing, spacing)
        if (cells := self.batch * math.prod(self.patch)) > MOST_BATCH_CELLS:
            raise InputError(
                f"the settings 'network.batch' and 'network.patch' make {cells} cells, above the limit of "
                f"{MOST_BATCH_CELLS}"
            )


def plan_network(
    localizer: Localizer,
    given: Mapping[str, Any],
    extent: np.ndarray,
    spacing: float,
    count: int,
    cases: int,
    effort: float,
) -> NetworkPlan | None:
    """`extent` is that of a typical image."""
    types = {f"network.{field.name}": field.type for field in msgspec.structs.fields(NetworkPlan)}
    checked = checked_settings({f"network.{name}": value for name, value in given.items()}, types)
    values = {name.removeprefix("network."): value for name, value in checked.items()}
    if localizer == "trees":
        if values:
            raise InputError(f"the setting 'network.{next(iter(values))}' needs a localizer other than 'trees'")
        return None
    require_torch(f"the localizer {localizer!r}")
    from ..networks.device import best_device

    choose, dimension, gpu = Chooser(values), len(extent), best_device().is_gpu
    flat, unet, room = dimension == 2, localizer.endswith("unet"), _GPU_FACTOR if gpu else 1
    choose("seconds", effort * min(max(_SECONDS_A_CASE * cases, _LEAST_SECONDS), _MOST_SECONDS))
    choose("steps", 0)
    affordable = (extent.prod() / (room * _USUAL_CELLS)) ** (1 / dimension)
    cell = choose("spacing", np.clip(affordable, spacing * (1 if unet else 1.5), 2 * spacing))
    _check_cell(cell, spacing)
    choose("downsampling", 4 if flat else 2)
    whole = np.ceil(extent / cell).astype(int) + 2
    if localizer == "cpm":
        patch = np.minimum(whole, np.array(_POSE_MACHINE_PATCHES[dimension])[whole.argsort(kind="stable").argsort()])
    else:
        patch = _cut_down(whole, room * _LARGEST_PATCH)
    longest = max(choose("patch", tuple(patch.tolist())), default=1)
    first = 48 if count > 24 else 32
    if unet:  # down to a level at which a few convolutions span the patch
        widths = (first, first + 16, 2 * first, 128, 128, 128, 128)[: max(2, 1 + math.ceil(math.log2(longest / 10)))]
    else:
        widths = (first, 64) if localizer == "cpm" else (16, 32, 64)
    choose("widths", tuple(width * (2 if gpu else 1) for width in widths))
    choose("stages", 3 if localizer == "cpm" else 1)
    choose("batch", 8 if gpu else 3 if flat else 2)
    choose("learning_rate", 0.01)
    choose("elastic", 0.04)
    plan = NetworkPlan(**choose.values)
    plan.check(dimension, spacing)
    return plan


def _check_cell(cell: float, spacing: float) -> None:
    if not 0.99 * spacing <= cell <= 8 * spacing:
        raise InputError(f"the setting 'network.spacing' must be 1 to 8 times the spacing {spacing:g}, unlike {cell:g}")


def _cut_down(patch: np.ndarray, most: int) -> np.ndarray:
    """Shorten the longest axes until at most that many cells are left."""
    longest = next(length for length in range(_LONGEST_PATCH, 2, -1) if np.minimum(patch, length).prod() <= most)
    return np.minimum(patch, longest)
