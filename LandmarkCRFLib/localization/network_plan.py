"""The networks' part of the plan."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
import numpy as np

Localizer = Literal["trees"]


class NetworkPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


def plan_network(
    localizer: Localizer,
    given: Mapping[str, Any],
    extent: np.ndarray,
    spacing: float,
    count: int,
    cases: int,
    effort: float,
) -> NetworkPlan | None:
    return None
