"""Telling which entries of a folder are images, and which are their masks."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from ..names import name_key
from .annotations.markups import MARKUPS_SUFFIXES
from .files import SEGMENTATION_SUFFIXES, stem_of, suffix_of, visible_entries
from .images.dicom import dicom_images, is_dicom
from .images.reader import IMAGE_SUFFIXES

_MASK_STEM = re.compile(r"(.+)[-_. ](seg|segmentation|labels?|labelmap|mask)")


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
        for file in visible_entries(folder):
            stem, is_segmentation = name_key(stem_of(file)), suffix_of(file) in SEGMENTATION_SUFFIXES
            if is_segmentation:
                exact.setdefault((folder, stem), []).append(file)
            mask = _MASK_STEM.fullmatch(stem)
            if mask and (is_segmentation or suffix_of(file) in IMAGE_SUFFIXES) and file not in excluded:
                suffixed.setdefault((folder, mask[1]), []).append(file)
    found = {}
    for image in images:
        key = image.parent, name_key(stem_of(image))
        if len(files := exact.get(key) or suffixed.get(key, [])) == 1:
            found[image] = files[0]
    return found
