"""The rules for the settings table `network`. docs/networks.md explains each value."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...errors import SettingError
from ...networks import device
from ...settings import Chooser, checked_settings
from ..plan import MAX_PATCH_LENGTH, NetworkPlan, ProblemSize

MAX_BATCH_CELLS = 4_000_000
_SECONDS_A_CASE, _MIN_SECONDS, _MAX_SECONDS = 3.0, 100.0, 300.0
_IMAGE_CELLS, _MAX_PATCH_CELLS = 6_000, 40_000  # on a CPU
_GPU_FACTOR = 4


class ArchitectureRules(NamedTuple):
    """The rules in which the architectures differ."""

    widths: Callable[[int, int], tuple[int, ...]]  # on a CPU, from a suggested first width and the patch's length
    min_cell: float  # in steps of the working grid
    stages: int = 1
    patches: Mapping[int, tuple[int, ...]] | None = None  # by dimension, shortest axis first; None is a whole image


def plan_network(rules: ArchitectureRules, size: ProblemSize, given: Mapping[str, Any]) -> NetworkPlan:
    """Choose the values that the user has not `given`. Raises SettingError for one that cannot be used."""
    types = {f"network.{field.name}": field.type for field in msgspec.structs.fields(NetworkPlan)}
    checked = checked_settings({f"network.{name}": value for name, value in given.items()}, types)
    choose = Chooser({name.removeprefix("network."): value for name, value in checked.items()})
    dimension, spacing, gpu = len(size.extent), size.spacing, device.best_device().is_gpu
    flat, capacity = dimension == 2, _GPU_FACTOR if gpu else 1

    choose("seconds", size.effort * min(max(_SECONDS_A_CASE * size.cases, _MIN_SECONDS), _MAX_SECONDS))
    choose("steps", 0)
    affordable = (size.extent.prod() / (capacity * _IMAGE_CELLS)) ** (1 / dimension)
    cell = choose("spacing", np.clip(affordable, spacing * rules.min_cell, 2 * spacing))
    if not 0.99 * spacing <= cell <= 8 * spacing:
        raise SettingError(
            f"the setting 'network.spacing' must be 1 to 8 times the spacing {spacing:g}, unlike {cell:g}"
        )
    choose("downsampling", 4 if flat else 2)
    whole = np.ceil(size.extent / cell).astype(int) + 2
    if rules.patches:
        by_rule = np.minimum(whole, np.array(rules.patches[dimension])[whole.argsort(kind="stable").argsort()])
    else:
        by_rule = _shortened(whole, capacity * _MAX_PATCH_CELLS)
    patch = choose("patch", tuple(by_rule.tolist()))
    if len(patch) != dimension:
        raise SettingError(f"the setting 'network.patch' needs {dimension} numbers, not {len(patch)}")
    widths = rules.widths(48 if size.landmarks > 24 else 32, max(patch))
    choose("widths", tuple(width * (2 if gpu else 1) for width in widths))
    choose("stages", rules.stages)
    if (cells := choose("batch", 8 if gpu else 3 if flat else 2) * math.prod(patch)) > MAX_BATCH_CELLS:
        raise SettingError(
            f"the settings 'network.batch' and 'network.patch' make {cells} cells, above the limit of {MAX_BATCH_CELLS}"
        )
    choose("learning_rate", 0.01)
    choose("elastic", 0.04)
    return NetworkPlan(**choose.values)


def _shortened(patch: np.ndarray, most: int) -> np.ndarray:
    """Shorten the longest axes until at most that many cells are left."""
    longest = next(length for length in range(MAX_PATCH_LENGTH, 2, -1) if np.minimum(patch, length).prod() <= most)
    return np.minimum(patch, longest)
