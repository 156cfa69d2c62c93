"""Saving a volume, its points and its segments as one case of a data set folder."""

import csv
import dataclasses
import io
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..data.cases import Case, file_named, list_cases
from ..data.masks import Masks
from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import LandmarkList
from ..io.annotations.markups import MARKUPS_SUFFIXES, markups_text
from ..io.content import Content, write_content
from ..io.files import (
    SEGMENTATION_SUFFIXES,
    PathLike,
    atomic_write,
    read_text,
    safe_name,
    stem_of,
    suffix_of,
    visible_entries,
)
from ..io.images.itk import checked_grid
from ..io.images.reader import open_image
from ..io.tables import read_table, table_text
from ..names import name_key
from .points import DEFINED, MISSING, indexPosition, labelsOf, requireOwnPoints
from .segments import masksOf, namesOf, volumeOf
from .volumes import (
    Node,
    dicomFieldsOf,
    imageOf,
    indexToLps,
    isPicture,
    isSingleSlice,
    mapPoint,
    measuredImageOf,
    sourceOf,
)


class CaseExists(InputError):
    """Adding would overwrite a case."""


def countAnnotated(folder: Path) -> int:
    """The number of cases in the folder that have a markups or segmentation file."""
    files = (file for file in visible_entries(folder) if suffix_of(file) in (*MARKUPS_SUFFIXES, *SEGMENTATION_SUFFIXES))
    return len({name_key(stem_of(file)) for file in files})


def requireChannelOrder(folder: PathLike, names: Sequence[str]) -> None:
    """Raise `InputError` if the data set has the channels `names` in another order.

    Volumes are saved by position, so they would land in each other's columns.
    """
    if len(names) > 1 and Path(folder).is_dir() and (cases := list_cases(Path(folder))):
        listed = cases[0].channels
        if set(listed) == set(names) and list(listed) != list(names):
            raise InputError(
                f"{folder}: its channels are {', '.join(listed)}, and the model's {', '.join(names)}; "
                "put the columns of cases.csv in the model's order"
            )


def addCase(
    volumes: Sequence[Node],
    points: Node | None,
    segmentation: Node | None,
    folder: Path,
    name: str,
    replace: bool,
    spacingMm: float | None,
) -> Path:
    """Write the case's files, as `LandmarkCRFTrainingLogic.addCase` describes: all of them, or none."""
    if not name.strip():
        raise InputError("Give the case a name")
    if points or not segmentation:
        requireOwnPoints(points, volumes)
    name, cases = safe_name(name.strip()), list_cases(folder) if folder.is_dir() else []
    entries = visible_entries(folder) if folder.is_dir() else []
    if tables := [entry for entry in entries if entry.name.lower() == "landmarks.csv" or suffix_of(entry) == ".tps"]:
        raise InputError(f"{tables[0]}: this data set keeps its landmarks in one table; add cases to another folder")
    if cases and len(cases[0].channels) != len(volumes):
        raise InputError(f"{folder}: its cases have {len(cases[0].channels)} channel(s), and this one {len(volumes)}")

    own = next((case for case in cases if all(map(_wasLoadedFrom, volumes, case.images))), None)
    if own:  # the user annotates a folder's own images, which need no copy
        name, images, opened = own.name, {}, open_image(own.images[0])
        geometry = opened.grid.geometry(opened.name)
        toFile = None if opened.grid.is_picture else indexToLps(volumes[0])
    else:
        images = _imagesToWrite(volumes, folder, name, cases, spacingMm)
        first = next(iter(images.values()))
        geometry, toFile = open_image(first).grid.geometry(name), None
    if not points and (markups := [entry for entry in entries if suffix_of(entry) in MARKUPS_SUFFIXES]):
        raise InputError(f"{markups[0]}: the cases of this data set have points, so this one needs some too")
    contents: dict[Path, Content] = {}
    if points:
        path = folder / f"{name}.mrk.json"
        contents[path] = _markupsText(points, volumes[0], geometry, toFile, path)
    masks = _masks(segmentation, volumes[0], geometry, toFile) if segmentation else None
    if masks:
        beside = own.images[0] if own else next(iter(images))
        contents[beside.with_name(f"{stem_of(beside)}.seg.nrrd")] = masks
    if not contents:
        raise InputError(f"{volumes[0].GetName()}: has no points, and its segments are empty")
    contents |= images

    listed = next((case for case in cases if name_key(case.name) == name_key(name)), None)
    table = file_named(folder, "cases.csv") if entries else None
    old = [e for e in entries if suffix_of(e) in MARKUPS_SUFFIXES and name_key(stem_of(e)) == name_key(name)]
    old += [path for path in contents if path.exists()]
    if listed and not own:
        isOurs = list(listed.images) == list(images) if table else listed.images[0].is_file()
        if not isOurs:
            raise InputError(f"{folder}: already has a case {listed.name!r}; choose another name")
        if list(map(suffix_of, listed.images)) != list(map(suffix_of, images)):  # it may be the only original
            raise InputError(
                f"{listed.images[0]}: would be lost to a copy in another format; "
                "load the volume from this file, or choose another name"
            )
        old += listed.images
    if listed and listed.labels and (masks or not own):  # they must not outlive their image
        if name_key(listed.labels.name) != name_key(f"{stem_of(listed.images[0])}.seg.nrrd"):
            raise InputError(f"{listed.labels}: holds the masks of the case {listed.name!r}; move it away first")
        old.append(listed.labels)
    pixelSize = _pixelSize(volumes[0], spacingMm)
    if listed and not own and listed.spacing_mm and pixelSize and not np.isclose(listed.spacing_mm, pixelSize, 1e-3):
        raise InputError(f"{table}: gives the case {listed.name!r} another pixel size; choose another name")
    if old and not replace:
        replaced = ", ".join(dict.fromkeys(path.name for path in old))
        raise CaseExists(f"{folder}: already has a case {name!r} ({replaced})")

    if not listed and (table or len(volumes) > 1):
        table, channels = table or folder / "cases.csv", dict(zip(_channels(cases, volumes), images, strict=True))
        contents[table] = _tableWithCase(table, name, channels, pixelSize)

    with ExitStack() as files:  # no file is renamed before all are written; the table, which may be locked, goes first
        for path, content in contents.items():
            write_content(content, files.enter_context(atomic_write(path)))
    for path in old:  # of another format, or another letter case on a disk that tells them apart
        if path.exists() and not any(map(path.samefile, contents)):
            path.unlink()
    return next(iter(contents))


def _wasLoadedFrom(volume: Node, path: Path) -> bool:
    source = sourceOf(volume)
    return bool(source and source.is_file() and path.is_file() and source.samefile(path))


def _pixelSize(volume: Node, spacingMm: float | None) -> float | None:
    """The size in millimetres of a picture's or a slice's pixels, as a model of pictures takes it; None if unknown."""
    if isPicture(volume):
        return spacingMm
    if not isSingleSlice(volume):
        return None
    return dataclasses.replace(open_image(imageOf(volume)).grid, **dicomFieldsOf(volume)).geometry("", "px").mm_per_unit


def _channels(cases: Sequence[Case], volumes: Sequence[Node]) -> Sequence[str]:
    return cases[0].channels if cases else [f"channel{number}" for number in range(1, len(volumes) + 1)]


def _imagesToWrite(
    volumes: Sequence[Node], folder: Path, name: str, cases: Sequence[Case], spacingMm: float | None
) -> dict[Path, sitk.Image]:
    """The images by their paths. A data set of pictures gets pictures, so that its unit stays the pixel."""
    picture = asPicture = isPicture(volumes[0])
    if cases:
        grid = open_image(cases[0].images[0]).grid
        asPicture = grid.unit == "px"
        if (len(grid.size) == 2) != isSingleSlice(volumes[0]):
            raise InputError(f"{folder}: its images are {len(grid.size)}D, unlike {volumes[0].GetName()}")
    if picture and not asPicture and not spacingMm:
        raise InputError(f"{volumes[0].GetName()}: the training set is in millimetres; give this picture's pixel size")
    images = {}
    for volume, channel in zip(volumes, _channels(cases, volumes), strict=True):
        image, suffix = measuredImageOf(volume), ".nrrd"
        if picture or asPicture:
            image = _byPixelIndex(image, 1.0 if asPicture else spacingMm or 1.0)
        if asPicture:
            suffix = ".png" if image.GetDimension() == 2 else ".tif"
            if sitk.GetArrayViewFromImage(image).dtype not in (np.uint8, np.uint16):
                image, suffix = sitk.Cast(image, sitk.sitkFloat32), ".tif"
        images[folder / f"{name}{f'_{safe_name(channel)}' * (len(volumes) > 1)}{suffix}"] = image
    return images


def _byPixelIndex(image: sitk.Image, spacing: float) -> sitk.Image:
    isVector = image.GetNumberOfComponentsPerPixel() > 1
    flat = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(image).squeeze(), isVector=isVector)
    flat.SetSpacing((spacing,) * flat.GetDimension())
    return flat


def _markupsText(points: Node, volume: Node, geometry: Geometry, toFile: np.ndarray | None, path: Path) -> str:
    """The markups file. `toFile` maps IJK to the image file's LPS; None if the file's voxels are the node's."""
    axes = [axis for axis, length in enumerate(volume.GetImageData().GetDimensions()) if length > 1]
    names, positions, checked = [], [], LandmarkList(path, "physical")
    for row, name in enumerate(labelsOf(points)):
        if points.GetNthControlPointPositionStatus(row) not in (DEFINED, MISSING):
            continue  # a label that the file lacks is not annotated
        position = np.full((1, geometry.dimension), np.nan)
        if index := indexPosition(points, row, volume):
            if toFile is None:
                position = geometry.from_index([np.take(index, axes)])
            else:
                position = geometry.from_physical([mapPoint(toFile, index)])
            if geometry.far_outside(position)[0]:
                raise InputError(f"{points.GetName()}: {name!r} lies outside {volume.GetName()}")
        checked.add(name, tuple(index) if index else None)
        names.append(name)
        positions.append(position[0])
    if not names:
        raise InputError(f"{points.GetName()}: no landmark is placed yet")
    return markups_text(names, np.array(positions), geometry)


def _masks(segmentation: Node, volume: Node, geometry: Geometry, toFile: np.ndarray | None) -> Masks:
    """The non-empty segments by name, on the node's grid. `toFile` is as for `_markupsText`."""
    if (owner := volumeOf(segmentation)) and owner != volume:
        raise InputError(f"{segmentation.GetName()}: these segments belong to {owner.GetName()}")
    names, found = namesOf(segmentation), masksOf(segmentation, volume)
    keys = [name_key(names[segmentId]) for segmentId in found]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"{segmentation.GetName()}: two segments are called {twice[0]!r}")
    if toFile is not None:
        geometry = checked_grid(volume.GetImageData().GetDimensions(), toFile[:3], volume.GetName()).geometry("")
    return Masks(geometry, {name: found[segmentId] for segmentId, name in names.items() if segmentId in found})


def _tableWithCase(path: Path, name: str, images: dict[str, Path], pixelSize: float | None) -> str:
    """The text of `cases.csv` with the case's row appended, or of a new table with that row alone."""
    cells = {f"image_{channel}": image.name for channel, image in images.items()}
    if not path.exists():
        return table_text([["case", *cells], [name, *cells.values()]])
    table = read_table(path, lambda columns: "case" in columns, "case, image")
    cells |= {"case": name, "split": "train", "image": next(iter(cells.values()))}
    if pixelSize and suffix_of(next(iter(images.values()))) != ".nrrd":
        cells["spacing_mm"] = f"{pixelSize:.6g}"
    row = io.StringIO()
    csv.writer(row, delimiter=table.delimiter, lineterminator="\n").writerow(cells.get(c, "") for c in table.columns)
    return f"{read_text(path).rstrip(chr(10))}\n{row.getvalue()}"
