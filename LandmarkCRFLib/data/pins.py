"""A landmark file of any form, read as corrections for one image."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import LandmarkList, Position, positions_of
from ..io.annotations.reader import read_landmark_file
from ..io.files import PathLike
from ..names import name_key, some_of
from .cases import Case, CaseFinder
from .default_labels import numbers_of_one_list, renumbered


def read_pins(
    path: PathLike, names: Sequence[str], geometry: Geometry, case: Case | None = None
) -> dict[str, Position | None]:
    """What `Result.resolve` takes: user coordinates, or None for absent. Landmarks that the file leaves open stay free.

    `names` are the model's. `case` picks from a table or TPS file; one that names only other cases is refused.
    """
    path = Path(path)
    listed = _by_number_if_unnamed(_list_for(path, case), names)
    known = {name_key(name): name for name in names}
    for key in listed.positions:
        if key not in known:
            raise InputError(f"{path}: the model has no landmark {listed.labels[key]!r}; it has {some_of(names)}")
    pinned = [known[key] for key in listed.positions]
    annotation = listed.annotation(pinned, geometry)
    for name, is_outside in zip(pinned, geometry.far_outside(annotation.points), strict=True):
        if is_outside:
            raise InputError(f"{path}: {name!r} lies outside the image{f' of {case.name!r}' if case else ''}")
    return positions_of(pinned, annotation, geometry)


def _list_for(path: Path, case: Case | None) -> LandmarkList:
    lists = read_landmark_file(path)
    if case is not None:
        finder = CaseFinder([case])
        exact = {written: listed for written, listed in lists.items() if written == case.name}
        lists = exact or {
            written: listed for written, listed in lists.items() if not written or finder.find(written, path)
        }
    if len(lists) != 1:
        whose = f"the case {case.name!r}" if case else "one case"
        raise InputError(f"{path}: needs one set of points for {whose}, but has {len(lists)}")
    return next(iter(lists.values()))


def _by_number_if_unnamed(listed: LandmarkList, names: Sequence[str]) -> LandmarkList:
    numbers = numbers_of_one_list(listed)
    # Default labels count clicks, so they name the landmarks only if the list has them all.
    return renumbered(listed, numbers) if numbers and set(numbers.values()) == set(names) else listed
