"""The training masks of a data set, each paired with its landmark."""

from dataclasses import dataclass

import numpy as np

from ..data.cases import Case
from ..data.dataset import Dataset
from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.masks import Mask
from ..names import name_key, some_of
from ..progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Structure:
    """One training mask, with the landmarks of its case."""

    case: Case
    geometry: Geometry
    points: np.ndarray  # (landmark, axis), NaN where not placed
    landmark: int  # the row of `points` that has the mask's name
    mask: Mask


def read_structures(dataset: Dataset, progress: Progress = silent) -> tuple[tuple[str, ...], list[Structure]]:
    """Read every mask that has the name of a landmark placed in its case.

    Returns:
        The names of the landmarks that some case places, and the structures in the order of the cases.

    Raises:
        InputError: If there is no such mask, or a file cannot be read.
    """
    cases = dataset.masked_cases()
    geometries = [dataset.geometry(case) for case in cases]
    points = np.array([dataset.annotation(*pair).points for pair in zip(cases, geometries, strict=True)])
    seen = np.isfinite(points[..., 0]).any(0)
    names = tuple(name for name, is_seen in zip(dataset.names, seen, strict=True) if is_seen)
    structures: list[Structure] = []
    mask_names: dict[str, None] = {}
    for done, (case, geometry, case_points) in enumerate(zip(cases, geometries, points[:, seen], strict=True), 1):
        masks = dataset.masks(case, geometry)
        mask_names |= dict.fromkeys(masks)
        by_key = {name_key(name): mask for name, mask in masks.items()}
        for landmark in np.flatnonzero(np.isfinite(case_points[:, 0])).tolist():
            if mask := by_key.get(name_key(names[landmark])):
                structures.append(Structure(case, geometry, case_points, landmark, mask))
        progress("Reading masks", done / len(cases))
    if not structures:
        raise InputError(
            f"{dataset.folder}: no mask ({some_of(mask_names) or 'all are empty'}) has the name of a placed landmark "
            f"({some_of(names)}); rename the segments, or name the values in labels.csv"
        )
    return names, structures
