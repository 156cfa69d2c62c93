"""Reading pins: landmarks that the user fixes at a position, or as absent, on one image."""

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
from .landmark_sources import find_case


def read_pins(
    path: PathLike, names: Sequence[str], geometry: Geometry, case: Case | None = None
) -> dict[str, Position | None]:
    """Read a landmark file of any format as pins. Landmarks that it does not annotate are not pinned.

    Args:
        path: The file.
        names: The model's landmarks.
        geometry: The image's geometry.
        case: The case to select from a table or TPS file.

    Returns:
        User coordinates, or None for absent, under the model's spelling of each name.

    Raises:
        InputError: If the file has not exactly one set of points for the case, names a landmark that the model lacks,
            or has a point far outside the image.
    """
    path = Path(path)
    listed = _by_number_if_unnamed(_list_for(path, case), names)
    known = {name_key(name): name for name in names}
    of_case = f" (in the pins of {case.name!r})" if case else ""
    for key in listed.positions:
        if key not in known:
            label = listed.labels[key]
            raise InputError(f"{path}: the model has no landmark {label!r}; it has {some_of(names)}{of_case}")
    pinned = [known[key] for key in listed.positions]
    try:
        annotation = listed.annotation(pinned, geometry)
    except InputError as error:
        raise InputError(f"{error}{of_case}") from error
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
            written: listed for written, listed in lists.items() if not written or find_case(finder, written, listed)
        }
    if len(lists) != 1:
        wanted = f"the case {case.name!r}" if case else "one case"
        raise InputError(f"{path}: needs one set of points for {wanted}, but has {len(lists)}")
    return next(iter(lists.values()))


def _by_number_if_unnamed(listed: LandmarkList, names: Sequence[str]) -> LandmarkList:
    numbers = numbers_of_one_list(listed)
    # Default labels count clicks, so they name the landmarks only if the list has them all.
    return renumbered(listed, numbers) if numbers and set(numbers.values()) == set(names) else listed
