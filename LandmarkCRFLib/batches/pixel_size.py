"""Giving a pixel size to the inputs that have none."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ..data.cases import Case
from ..errors import InputError
from ..io.images.reader import open_image

_TOLERANCE = 1e-3  # relative; headers round their spacing


def with_pixel_size(cases: Iterable[Case], spacing_mm: float | None, warn: Callable[[str], object]) -> list[Case]:
    """Set `spacing_mm` on each case whose pixel size is in neither its `cases.csv` nor its header.

    Args:
        cases: The inputs. Their headers are read unless `spacing_mm` is None.
        spacing_mm: The pixel size, or None to change nothing.
        warn: Called with one line for each case that has another size of its own, which it keeps.

    Raises:
        InputError: If `spacing_mm` is not a positive number.
    """
    if spacing_mm is None:
        return list(cases)
    if not 0 < spacing_mm < np.inf:
        raise InputError(f"spacing_mm must be a positive number, not {spacing_mm}")
    sized = []
    for case in cases:
        own, origin = _own_size(case)
        if own and not np.allclose(own, spacing_mm, rtol=_TOLERANCE, atol=0):
            size = " x ".join(dict.fromkeys(f"{length:.4g}" for length in own))
            warn(f"{case.name}: keeps the pixel size of its {origin}, {size} mm, and not the given {spacing_mm:g} mm")
        sized.append(case if own else replace(case, spacing_mm=float(spacing_mm)))
    return sized


def _own_size(case: Case) -> tuple[list[float], str]:
    """The case's pixel size along each axis, empty if unknown, and what states it."""
    if case.spacing_mm:
        return [case.spacing_mm], "cases.csv"
    try:
        image = open_image(case.images[0])
        geometry = image.grid.geometry(image.name)
    except InputError:
        return [], ""  # it is reported when the case is computed
    return geometry.spacing.tolist() if image.grid.states_pixel_size else [], "header"
