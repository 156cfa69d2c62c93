"""Cases: listing those of a folder, and finding one by the name that an annotation gives it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from ..errors import InputError
from ..geometry.grids import Unit
from ..io.case_table import read_case_table
from ..io.discovery import images_in, masks_beside
from ..io.files import stem_of, suffix_of, visible_entries
from ..io.images.reader import IMAGE_SUFFIXES
from ..names import loose_key, name_key
from .scan import Scan, read_scan


@dataclass(frozen=True)
class Case:
    """The files and metadata of one image, without its landmarks."""

    name: str
    images: tuple[Path, ...]  # one for each channel
    patient: str = ""  # defaults to the case's name
    split: str | None = None
    fold: str | None = None
    spacing_mm: float | None = None  # a picture's pixel size
    labels: Path | None = None  # the label map or .seg.nrrd with its masks
    channels: tuple[str, ...] = ("image",)  # the name of each image
    listed_name: str = field(default="", compare=False)  # its name before any extension that tells it from namesakes

    def __post_init__(self) -> None:
        object.__setattr__(self, "patient", self.patient or self.name)
        object.__setattr__(self, "listed_name", self.listed_name or self.name)

    def read_scan(self, unit: Unit | None = None) -> Scan:
        """Read all channels for a model of `unit`, by default the image's own. Raises as `scan.read_scan`."""
        return read_scan(self.images, unit=unit, spacing_mm=self.spacing_mm)


def file_named(folder: Path, name: str) -> Path | None:
    """The entry of `folder` whose name in lower case is `name`, or None."""
    return next((entry for entry in visible_entries(folder) if entry.name.lower() == name), None)


def list_cases(folder: Path) -> list[Case]:
    """List the cases of a folder, without reading pixels or landmarks.

    Args:
        folder: A data set, or any folder of images.

    Returns:
        The rows of `cases.csv`, or else one case for each image, in which case names may repeat. A case that names no
        mask file gets the one beside its image.

    Raises:
        InputError: If the folder or its `cases.csv` cannot be read.
    """
    if table := file_named(folder, "cases.csv"):
        cases = [Case(**row) for row in read_case_table(table)]
    else:
        cases = [
            Case(stem_of(image.resolve() if image.name in ("", "..") else image), (image,))
            for image in images_in(folder)
        ]
    every_image = {image for case in cases for image in case.images}
    masks = masks_beside([case.images[0] for case in cases if not case.labels], excluded=every_image)
    return [replace(case, labels=case.labels or masks.get(case.images[0])) for case in cases]


class CaseFinder:
    """Looks up a case by its name, its image's file name, or its number without leading zeros."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_name: dict[str, list[Case]] = {}
        self._by_file: dict[str, list[Case]] = {}
        self._by_stem: dict[str, list[Case]] = {}
        for case in cases:
            self._by_name.setdefault(name_key(case.name), []).append(case)
            self._by_file.setdefault(name_key(case.images[0].name), []).append(case)
            self._by_stem.setdefault(loose_key(case.name), []).append(case)

    def find(self, written: str, source: Path) -> Case | None:
        """The case that the name `written` in the file `source` means, or None. Raises `InputError` if ambiguous."""
        file_name = name_key(PureWindowsPath(written).name)
        found = self._by_name.get(name_key(written)) or self._by_file.get(file_name)
        found = found or self._by_stem.get(loose_key(written))
        if not found and suffix_of(Path(file_name)) in IMAGE_SUFFIXES:
            found = self._by_stem.get(loose_key(file_name.removesuffix(suffix_of(Path(file_name)))))
        if found and len(found) > 1:
            raise InputError(f"{source}: {written!r} may mean {found[0].images[0].name} or {found[1].images[0].name}")
        return found[0] if found else None
