"""The cases of a folder: which images they have, apart from their landmarks."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from unicodedata import normalize

from ..errors import InputError
from ..geometry.grids import Unit
from ..io.annotations.markups import MARKUPS_SUFFIXES
from ..io.files import SEGMENTATION_SUFFIXES, PathLike, stem_of, suffix_of, visible_entries
from ..io.images.dicom import dicom_images, is_dicom
from ..io.images.reader import IMAGE_SUFFIXES
from ..io.tables import Table, read_table
from ..names import name_key
from .scan import Scan, read_scan

_MASK_STEM = re.compile(r"(.+)[-_. ](seg|segmentation|labels?|labelmap|mask)")


@dataclass(frozen=True)
class Case:
    name: str
    images: tuple[Path, ...]  # one a channel
    patient: str = ""  # the name, if none is given
    split: str | None = None
    fold: str | None = None
    spacing_mm: float | None = None
    labels: Path | None = None  # the label map or .seg.nrrd with its masks
    channels: tuple[str, ...] = ("image",)  # the name of each image

    def __post_init__(self) -> None:
        object.__setattr__(self, "patient", self.patient or self.name)

    def read_scan(self, unit: Unit | None = None) -> Scan:
        return read_scan(self.images, unit=unit, spacing_mm=self.spacing_mm)


def file_named(folder: Path, name: str) -> Path | None:
    """The entry with that name, in any letter case."""
    return next((entry for entry in visible_entries(folder) if entry.name.lower() == name), None)


def list_cases(folder: Path) -> list[Case]:
    """The rows of `cases.csv`, or else one case for each image. Names of images may repeat."""
    if table := file_named(folder, "cases.csv"):
        return _with_masks_beside(_read_case_table(table))
    return _with_masks_beside(
        [Case(stem_of(image.resolve() if image.name in ("", "..") else image), (image,)) for image in images_in(folder)]
    )


def _with_masks_beside(cases: Sequence[Case]) -> list[Case]:
    """A case that names no masks takes the .seg.nrrd of its image's stem, or else the one file such as `scan_mask`."""
    exact: dict[tuple[Path, str], list[Path]] = {}
    suffixed: dict[tuple[Path, str], list[Path]] = {}
    images = {image for case in cases for image in case.images}
    for folder in {case.images[0].parent for case in cases if not case.labels and case.images[0].parent.is_dir()}:
        for file in visible_entries(folder):
            stem, is_segmentation = name_key(stem_of(file)), suffix_of(file) in SEGMENTATION_SUFFIXES
            if is_segmentation:
                exact.setdefault((folder, stem), []).append(file)
            mask = _MASK_STEM.fullmatch(stem)
            if mask and (is_segmentation or suffix_of(file) in IMAGE_SUFFIXES) and file not in images:
                suffixed.setdefault((folder, mask[1]), []).append(file)

    def beside(case: Case) -> Path | None:
        key = case.images[0].parent, name_key(stem_of(case.images[0]))
        files = exact.get(key) or suffixed.get(key, [])
        return files[0] if len(files) == 1 else None

    return [replace(case, labels=case.labels or beside(case)) for case in cases]


def has_splits(folder: PathLike) -> bool:
    """Whether this is a data set whose cases are assigned to splits."""
    table = Path(folder).is_dir() and file_named(Path(folder), "cases.csv")
    return bool(table and any(case.split for case in _read_case_table(table)))


def in_split(cases: Sequence[Case], split: str | None, folder: Path) -> list[Case]:
    if split is None or name_key(split) == "all":
        return list(cases)
    chosen = [case for case in cases if case.split == name_key(split)]
    if not chosen:
        splits = ", ".join(sorted({repr(case.split) for case in cases if case.split}))
        raise InputError(f"{folder}: no case is in the split {split!r}; it has {splits or 'no split column'}")
    return chosen


def images_in(folder: Path) -> list[Path]:
    """Image files and folders of one DICOM series, without masks and the screenshot of a Slicer scene."""
    entries = visible_entries(folder)
    files = [entry for entry in entries if not entry.is_dir()]
    images = [file for file in files if suffix_of(file) in IMAGE_SUFFIXES]
    stems = {name_key(stem_of(image)) for image in images}
    scenes = {name_key(stem_of(file)) for file in files if suffix_of(file) == ".mrml"}
    annotated = {name_key(stem_of(file)) for file in files if suffix_of(file) in MARKUPS_SUFFIXES}

    def is_scan(image: Path) -> bool:
        stem = name_key(stem_of(image))
        if stem in scenes and suffix_of(image) == ".png":
            return False
        mask = _MASK_STEM.fullmatch(stem)
        return stem in annotated or not (mask and (mask[1] in stems or stem.endswith(("-label", ".seg"))))

    dicom = [file for file in files if suffix_of(file) not in IMAGE_SUFFIXES and is_dicom(file)]
    found = {image for image in images if is_scan(image)}
    found.update(file for file in dicom if name_key(stem_of(file)) in annotated)
    found.update(dicom_images([file for file in dicom if file not in found]))
    for entry in entries:
        if entry.is_dir() and os.access(entry, os.R_OK | os.X_OK) and any(map(is_dicom, visible_entries(entry)[:10])):
            found.add(entry)
    return [path for path in (folder, *entries) if path in found]


class CaseFinder:
    """Finds the case that a table means, also by its image's file name or after a spreadsheet dropped leading zeros."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self._by_name: dict[str, list[Case]] = {}
        self._by_file: dict[str, list[Case]] = {}
        self._by_stem: dict[str, list[Case]] = {}
        for case in cases:
            self._by_name.setdefault(name_key(case.name), []).append(case)
            self._by_file.setdefault(name_key(case.images[0].name), []).append(case)
            self._by_stem.setdefault(_loose_key(case.name), []).append(case)

    def find(self, written: str, source: Path) -> Case | None:
        file_name = name_key(PureWindowsPath(written).name)
        found = self._by_name.get(name_key(written)) or self._by_file.get(file_name)
        found = found or self._by_stem.get(_loose_key(written))
        if not found and suffix_of(Path(file_name)) in IMAGE_SUFFIXES:
            found = self._by_stem.get(_loose_key(file_name.removesuffix(suffix_of(Path(file_name)))))
        if found and len(found) > 1:
            raise InputError(f"{source}: {written!r} may mean {found[0].images[0].name} or {found[1].images[0].name}")
        return found[0] if found else None


def _loose_key(name: str) -> str:
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", name.strip())
    return number[1] if number else name_key(name)


def _is_image_column(column: str) -> bool:
    return column == "image" or column.startswith("image_")


def _read_case_table(path: Path) -> list[Case]:
    table = read_table(path, lambda columns: "case" in columns and any(map(_is_image_column, columns)), "case, image")
    # Beside `image`, a column such as `image_quality` is no channel.
    columns = ["image"] if "image" in table.columns else list(filter(_is_image_column, table.columns))
    channels = tuple(column.removeprefix("image_") for column in columns)
    images = zip(*(table.texts(table.index(column)) for column in columns), strict=True)
    texts = (table.texts(table.index(column)) for column in ("case", "patient", "split", "fold", "labels"))
    cases: dict[str, Case] = {}
    patients: dict[str, str] = {}
    for line, files, spacing, name, patient, split, fold, labels in zip(
        table.lines, images, _spacings(table), *texts, strict=True
    ):
        if not name or not all(files):
            raise InputError(f"{path}, line {line}: the {'image' if name else 'case'} is empty")
        if name_key(name) in cases:
            raise InputError(f"{path}, line {line}: the case {name!r} is given twice")
        cases[name_key(name)] = Case(
            name,
            tuple(_beside(path, file) for file in files),
            patients.setdefault(name_key(patient), patient),
            name_key(split) or None,
            _loose_key(fold) or None,
            spacing,
            _beside(path, labels) if labels else None,
            channels,
        )
    return list(cases.values())


def _spacings(table: Table) -> list[float | None]:
    if (index := table.index("spacing_mm")) is None:
        return [None] * len(table.rows)
    spacings = [spacing for (spacing,) in table.numbers([index])]
    for spacing, line in zip(spacings, table.lines, strict=True):
        if spacing is not None and not 0 < spacing < float("inf"):
            raise InputError(f"{table.path}, line {line}: spacing_mm must be a positive number, not {spacing}")
    return spacings


def _beside(table: Path, written: str) -> Path:
    """Windows writes backslashes, and macOS takes accents apart."""
    written = written.replace("\\", "/")
    forms = [table.parent / form for form in (written, normalize("NFC", written), normalize("NFD", written))]
    return forms[0] if written.isascii() else next(filter(os.path.exists, forms), forms[0])
