"""Naming the entries of a folder that may hold an image, but belong to none of its cases."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ..io.discovery import holds_images, is_mask_name, may_be_image
from ..io.files import reporting_errors, suffix_of, visible_entries
from ..io.images.dicom import is_dicom
from ..io.images.headers import data_files_of
from ..io.images.nifti import is_analyze
from ..io.images.reader import IMAGE_SUFFIXES
from ..names import some_of
from .cases import Case, file_named
from .left_out import LeftOut

_DETACHED_SUFFIXES = (".mhd", ".nhdr", ".seg.nhdr", ".hdr")


def unused_files(folder: Path, cases: Collection[Case]) -> dict[str, LeftOut]:
    """Find what `list_cases` has passed over, apart from notes, tables, sidecars and folders of results.

    Args:
        folder: A data set, or any folder of images.
        cases: All its cases, of every split.

    Returns:
        The reason for each unused file or subfolder, by its path from `folder`.

    Raises:
        InputError: If the folder cannot be listed.
    """
    used = {Path(os.path.normpath(path)) for case in cases for path in (*case.images, case.labels) if path}
    folder = Path(os.path.normpath(folder))
    with reporting_errors(folder):
        reason = LeftOut.NOT_LISTED if file_named(folder, "cases.csv") else None
        found = _unused_entries(folder, used, {parent for path in used for parent in path.parents}, reason)
        return {entry.relative_to(folder).as_posix(): why for entry, why in found}


def unused_hint(unused: Mapping[str, LeftOut]) -> str:
    """The end of a message that no image was found: the names of `unused` with their reasons, or nothing."""
    names: dict[LeftOut, list[str]] = {}
    for name, reason in unused.items():
        names.setdefault(reason, []).append(name)
    return "".join(f"; {some_of(some)}: left out, because {reason}" for reason, some in names.items())


def _unused_entries(
    folder: Path, used: set[Path], used_folders: set[Path], reason: LeftOut | None
) -> Iterator[tuple[Path, LeftOut]]:
    """Each unused entry at any depth, with `reason`, or else with its own."""
    entries = visible_entries(folder)
    accounted = used.intersection(entries)
    for header in (entry for entry in entries if suffix_of(entry) in _DETACHED_SUFFIXES and entry.is_file()):
        with suppress(OSError):  # the header is named below, or refused when it is read
            data_files = data_files_of(header)
            accounted.update(data_files, [header] if used.intersection(data_files) else [])
    for entry in entries:
        if not entry.is_dir():
            if entry not in accounted and may_be_image(entry) and not (folder in used and is_dicom(entry)):
                yield entry, reason or _reason(entry)
        elif entry in used:  # a DICOM series, whose folder may hold more
            if os.access(entry, os.R_OK | os.X_OK):  # or else it is refused when it is read
                yield from _unused_entries(entry, used, used_folders, reason or LeftOut.BESIDE_SERIES)
        elif entry in used_folders:
            yield from _unused_entries(entry, used, used_folders, reason)
        elif holds_images(entry):
            yield entry, reason or LeftOut.SUBFOLDER


def _reason(file: Path) -> LeftOut:
    if is_analyze(file):
        return LeftOut.ANALYZE
    if is_mask_name(file):
        return LeftOut.UNPAIRED_MASK
    if suffix_of(file) in IMAGE_SUFFIXES:
        return LeftOut.SAME_STEM
    return LeftOut.NO_SCAN if is_dicom(file) else LeftOut.FORMAT
