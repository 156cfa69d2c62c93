"""Matching each kind of landmark source to the cases of a data set: a table or TPS file, markups files, or masks."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..geometry.landmarks import LandmarkList
from ..io.annotations.markups import MARKUPS_SUFFIXES, read_markups
from ..io.annotations.mask_files import read_masks
from ..io.annotations.reader import read_landmark_file
from ..io.files import stem_of, suffix_of, visible_entries
from ..io.images.reader import open_image
from ..names import name_key
from .cases import Case, CaseFinder
from .default_labels import without_default_labels
from .left_out import LeftOut


def landmarks_from_file(path: Path, cases: Sequence[Case]) -> tuple[dict[str, LandmarkList], dict[str, LeftOut]]:
    """Read the table or TPS file at `path`, and match its entries to `cases`.

    Returns the annotated cases' landmarks by case name, and the reason for each entry or part of the file that is
    unused. Raises `InputError` if an entry names no case, or two name the same one.
    """
    lists = read_landmark_file(path)
    finder = CaseFinder(cases)
    written_as: dict[str, str] = {}
    unused = unread_parts(lists.values())
    for written, listed in lists.items():
        if not written:
            raise InputError(f"{listed.source}: does not say which case its points belong to")
        if not (case := find_case(finder, written, listed)):
            unused[written] = LeftOut.NO_IMAGE
        elif (other := written_as.setdefault(case.name, written)) != written:
            raise InputError(f"{listed.source}: both {other!r} and {written!r} may mean the case {case.name!r}")
    return {name: lists[written] for name, written in written_as.items() if lists[written].is_annotated}, unused


def find_case(finder: CaseFinder, written: str, listed: LandmarkList) -> Case | None:
    """The case that `listed`, an entry of a table or TPS file under the name `written`, belongs to, or None.

    A TPS specimen's ID= counts only if that case has the specimen's image, because tpsDig merely numbers specimens.
    Raises `InputError` if the name is ambiguous.
    """
    if listed.image and listed.specimen_id:
        with suppress(InputError):
            case = finder.find(listed.specimen_id, listed.source)
            if case and name_key(case.images[0].name) == name_key(listed.image):
                return case
    return finder.find(listed.image or written, listed.source)


def find_markups(folder: Path, cases: Sequence[Case]) -> dict[Path, Case | None]:
    """Every markups file in `folder` or beside an image, with the case of the same stem, or None."""
    owners = {(case.images[0].parent, name_key(stem_of(case.images[0]))): case for case in cases}
    owners |= {(folder, name_key(case.name)): case for case in cases}
    places = dict.fromkeys([folder, *(case.images[0].parent for case in cases if case.images[0] != folder)])
    entries = (entry for place in places if place.is_dir() for entry in visible_entries(place))
    files = (entry for entry in entries if suffix_of(entry) in MARKUPS_SUFFIXES)
    return {file: owners.get((file.parent, name_key(stem_of(file)))) for file in files}


def landmarks_from_markups(files: Mapping[Path, Case]) -> tuple[dict[str, LandmarkList], dict[str, LeftOut]]:
    """Read markups `files` into the annotated cases' landmarks by case name, and the reason for each unread markup.

    Raises `InputError` if two files differ for one case.
    """
    found: dict[str, LandmarkList] = {}
    unused: dict[str, LeftOut] = {}
    for file, case in files.items():
        listed = read_markups(file)
        unused |= unread_parts([listed])
        if not _agree(other := found.setdefault(case.name, listed), listed):
            raise InputError(f"{file}: differs from {other.source.name}, which is for the same image; keep one")
    return without_default_labels({name: listed for name, listed in found.items() if listed.is_annotated}), unused


def landmarks_from_masks(cases: Sequence[Case], label_names: Mapping[int, str] | None) -> dict[str, LandmarkList]:
    """The centroids of the masks of `cases`, by case name. `label_names` name the values of label maps."""
    found = {}
    for case in cases:
        if case.labels:
            geometry = open_image(case.images[0]).grid.geometry(str(case.images[0]))
            listed = LandmarkList(case.labels, "physical", unlisted_are_absent=True)
            for name, mask in read_masks(case.labels, geometry, label_names).items():
                listed.add(name, tuple(geometry.to_physical(mask.centre(geometry)).tolist()))
            if listed.is_annotated:
                found[case.name] = listed
    return found


def unread_parts(lists: Iterable[LandmarkList]) -> dict[str, LeftOut]:
    """The reason for each curve or column in the files of `lists` that is not read, by its description."""
    return {
        f"{part} in {listed.source.name}": reason
        for listed in lists
        for parts, reason in (
            (listed.unread_shapes, LeftOut.NOT_A_LANDMARK),
            (listed.unread_columns, LeftOut.UNPAIRED_COLUMN),
        )
        for part in parts
    }


def _agree(one: LandmarkList, other: LandmarkList) -> bool:
    def rounded(listed: LandmarkList) -> dict[str, list[float]]:
        return {key: [round(value, 3) for value in position or ()] for key, position in listed.positions.items()}

    return one is other or rounded(one) == rounded(other)
