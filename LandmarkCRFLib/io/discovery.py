"""Telling which entries of a folder are images, and which are their masks."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..names import name_key
from .annotations.markups import MARKUPS_SUFFIXES
from .checksums import is_output_folder
from .files import SEGMENTATION_SUFFIXES, stem_of, suffix_of, visible_entries
from .images.dicom import dicom_images, is_dicom
from .images.nifti import is_analyze
from .images.pictures import LOSSY_PICTURE_SUFFIXES, RARE_PICTURE_SUFFIXES
from .images.reader import IMAGE_SUFFIXES

_MASK_STEM = re.compile(r"(.+)[-_. ](seg|segmentation|labels?|labelmap|mask)")
_MASK_ENDINGS = ("-label", ".seg")  # Slicer's, which mark a mask whether or not its image lies beside it
_RARE_SUFFIXES = {*RARE_PICTURE_SUFFIXES, ".hdr"}
_USUAL_SUFFIXES = {*IMAGE_SUFFIXES, ".dcm"} - _RARE_SUFFIXES
# Formats that are not read. Other binary files are named too, so this list matters for subfolders and text formats.
_UNREAD_IMAGE_SUFFIXES = {
    *(".avif", ".gif", ".heic", ".heif", ".jxl", ".psd", ".svg", ".cr2", ".cr3", ".dng", ".nef", ".arw"),
    *(".gipl", ".img", ".mgh", ".mgz", ".mnc", ".mrc", ".par", ".vti", ".czi", ".lsm", ".nd2", ".svs"),
}
_DOCUMENT_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".doc", ".docx", ".ods", ".odt", ".pdf", ".ppt", ".pptx", ".xls", ".xlsx"),
    *(".db", ".ini", ".lnk", ".lcrf", ".checkpoint", ".pyc"),
}
_SNIFFED_BYTES = 4096
_SEARCHED_FILES = 1000  # of a subfolder


def images_in(folder: Path) -> list[Path]:
    """List the images of a folder.

    Args:
        folder: The folder. It is itself the image if its own files form one DICOM series.

    Returns:
        Image files and folders of one DICOM series, in natural order, without masks and a Slicer scene's screenshot.

    Raises:
        InputError: If the folder or a DICOM header cannot be read, or the folder mixes several series.
    """
    entries = visible_entries(folder)
    files = [entry for entry in entries if not entry.is_dir()]
    images = _image_files(files)
    stems = {name_key(stem_of(image)) for image in images}
    scenes = {name_key(stem_of(file)) for file in files if suffix_of(file) == ".mrml"}
    annotated = {name_key(stem_of(file)) for file in files if suffix_of(file) in MARKUPS_SUFFIXES}

    def is_scan(image: Path) -> bool:
        stem = name_key(stem_of(image))
        if stem in scenes and suffix_of(image) == ".png":
            return False
        masked = _masked_stem(image)
        return stem in annotated or not (masked and (masked in stems or stem.endswith(_MASK_ENDINGS)))

    dicom = [file for file in files if suffix_of(file) not in IMAGE_SUFFIXES and is_dicom(file)]
    found = {image for image in images if is_scan(image)}
    found.update(file for file in dicom if name_key(stem_of(file)) in annotated)
    found.update(dicom_images([file for file in dicom if file not in found]))
    for entry in entries:
        if entry.is_dir() and os.access(entry, os.R_OK | os.X_OK) and any(map(is_dicom, visible_entries(entry)[:10])):
            found.add(entry)
    return [path for path in (folder, *entries) if path in found]


def _image_files(files: Collection[Path]) -> list[Path]:
    """Those of `files` whose extension is read. One in a rare format gives way to an image of the same stem."""
    images = [file for file in files if suffix_of(file) in IMAGE_SUFFIXES and not is_analyze(file)]
    usual = {name_key(stem_of(file)) for file in files if suffix_of(file) in _USUAL_SUFFIXES}
    return [file for file in images if suffix_of(file) not in _RARE_SUFFIXES or name_key(stem_of(file)) not in usual]


def _masked_stem(file: Path) -> str | None:
    """The key of `scan` for a file such as `scan_mask.png`, or else None. A lossy format cannot hold labels."""
    mask = _MASK_STEM.fullmatch(name_key(stem_of(file)))
    return mask[1] if mask and suffix_of(file) not in LOSSY_PICTURE_SUFFIXES else None


def is_mask_name(file: Path) -> bool:
    """Whether `file` is named like a segmentation or a label map."""
    suffix = suffix_of(file)
    return suffix in SEGMENTATION_SUFFIXES or bool(suffix in IMAGE_SUFFIXES and _masked_stem(file))


def may_be_image(file: Path) -> bool:
    """Whether `file` may hold an image or a mask: it has such an extension, or is binary and no known document.

    A DICOMDIR and the screenshot of a Slicer scene do not count.
    """
    suffix = suffix_of(file)
    if not file.is_file() or suffix in _DOCUMENT_SUFFIXES or file.name.upper() == "DICOMDIR":
        return False
    if _has_image_suffix(file):
        return not (suffix == ".png" and file.with_suffix(".mrml").exists())
    with suppress(OSError), file.open("rb") as content:
        return b"\0" in content.read(_SNIFFED_BYTES)
    return True  # it cannot be opened


def holds_images(folder: Path) -> bool:
    """Whether `folder` is unreadable, or there is an image among its first files at any depth. Results do not count."""
    if not os.access(folder, os.R_OK | os.X_OK):
        return True

    def files() -> Iterator[Path]:
        for parent, folders, names in os.walk(folder):
            if is_output_folder(Path(parent)):
                folders.clear()
            else:
                yield from (Path(parent, name) for name in names if not name.startswith("."))

    first = islice(files(), _SEARCHED_FILES)
    return any(_has_image_suffix(file) or (os.access(file, os.R_OK) and is_dicom(file)) for file in first)


def _has_image_suffix(file: Path) -> bool:
    suffix = suffix_of(file)
    return suffix in IMAGE_SUFFIXES or suffix in _UNREAD_IMAGE_SUFFIXES or suffix in SEGMENTATION_SUFFIXES


def masks_beside(images: Collection[Path], excluded: Collection[Path]) -> dict[Path, Path]:
    """Find each image's mask file: the .seg.nrrd of its stem, or else a file such as `scan_mask.png` beside `scan`.

    Args:
        images: The images to find masks for.
        excluded: Files that are known to be images, whatever their names suggest.

    Returns:
        The mask file by image. An image with no candidate, or with several, has no entry.

    Raises:
        InputError: If a folder cannot be listed.
    """
    exact: dict[tuple[Path, str], list[Path]] = {}
    suffixed: dict[tuple[Path, str], list[Path]] = {}
    for folder in filter(Path.is_dir, {image.parent for image in images}):
        entries = visible_entries(folder)
        label_maps = set(_image_files(entries))
        for file in entries:
            stem, is_segmentation = name_key(stem_of(file)), suffix_of(file) in SEGMENTATION_SUFFIXES
            if is_segmentation:
                exact.setdefault((folder, stem), []).append(file)
            if (masked := _masked_stem(file)) and (is_segmentation or file in label_maps) and file not in excluded:
                suffixed.setdefault((folder, masked), []).append(file)
    found = {}
    for image in images:
        key = image.parent, name_key(stem_of(image))
        if len(files := exact.get(key) or suffixed.get(key, [])) == 1:
            found[image] = files[0]
    return found
