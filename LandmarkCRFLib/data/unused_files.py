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
        found = _unused_entries(folder, used, has_table=bool(file_named(folder, "cases.csv")))
        return {entry.relative_to(folder).as_posix(): reason for entry, reason in found}


def unused_hint(unused: Mapping[str, LeftOut]) -> str:
    """The end of a message that no image was found: the names of `unused` with their reasons, or nothing."""
    names: dict[LeftOut, list[str]] = {}
    for name, reason in unused.items():
        names.setdefault(reason, []).append(name)
    return "".join(f"; {some_of(some)}: left out, because {reason}" for reason, some in names.items())


def _unused_entries(folder: Path, used: set[Path], has_table: bool) -> Iterator[tuple[Path, LeftOut]]:
    entries = visible_entries(folder)
    accounted = set(used)
    for header in (entry for entry in entries if suffix_of(entry) in _DETACHED_SUFFIXES and entry.is_file()):
        with suppress(OSError):  # the header is named below, or refused when it is read
            data_files = data_files_of(header)
            accounted.update(data_files, [header] if used.intersection(data_files) else [])
    used_folders = {parent for path in used for parent in path.parents}
    for entry in entries:
        if entry in accounted:
            continue
        if entry.is_dir() and entry in used_folders:
            yield from _unused_entries(entry, used, has_table)
        elif entry.is_dir() and holds_images(entry):
            yield entry, LeftOut.NOT_LISTED if has_table else LeftOut.SUBFOLDER
        elif may_be_image(entry) and not (folder in used and is_dicom(entry)):
            yield entry, LeftOut.NOT_LISTED if has_table else _reason(entry)


def _reason(file: Path) -> LeftOut:
    if is_analyze(file):
        return LeftOut.ANALYZE
    if is_mask_name(file):
        return LeftOut.UNPAIRED_MASK
    if suffix_of(file) in IMAGE_SUFFIXES:
        return LeftOut.SAME_STEM
    return LeftOut.NO_SCAN if is_dicom(file) else LeftOut.FORMAT
