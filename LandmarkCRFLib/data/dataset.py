"""Data sets: folders of annotated images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry.grids import Geometry, Grid, Unit
from ..geometry.landmarks import Annotation, LandmarkList
from ..geometry.pixel_scale import PixelScale
from ..geometry.planes import SliceAxes, mean_plane
from ..io.annotations.mask_files import read_label_names, read_masks
from ..io.annotations.tps import TPS_SUFFIX
from ..io.files import PathLike, reporting_errors, suffix_of, visible_entries
from ..io.images.reader import open_image
from ..names import name_key
from .cases import Case, file_named, list_cases
from .landmark_names import landmark_names
from .landmark_sources import find_markups, landmarks_from_file, landmarks_from_markups, landmarks_from_masks
from .left_out import LeftOut
from .masks import Masks
from .scan import Scan
from .splits import has_splits, in_split, passed_over
from .unused_files import unused_files, unused_hint


@dataclass(frozen=True, eq=False)
class Dataset:
    """The annotated cases of a folder. It holds landmarks and image headers, but no pixels.

    Attributes:
        folder: Where it was read from.
        names: The landmarks' names, which are the same for every split.
        channels: The names of each case's images.
        cases: The annotated cases.
        unit: "mm", or "px" if no image's header has a pixel size.
        dimension: 2 or 3.
        left_out: The reason for each case, annotation or part of a file that was left out, by name. The cases of the
            splits train and test are not listed where another split was read.
        landmarks: Each case's landmarks as its file gives them, by case name.
        grids: The grid of each case's first image, by case name.
    """

    folder: Path
    names: tuple[str, ...]
    channels: tuple[str, ...]
    cases: tuple[Case, ...]
    unit: Unit
    dimension: int
    left_out: Mapping[str, LeftOut]
    landmarks: Mapping[str, LandmarkList] = field(repr=False)
    grids: Mapping[str, Grid] = field(repr=False)

    def __len__(self) -> int:
        return len(self.cases)

    def annotation(self, case: Case, geometry: Geometry, names: Sequence[str] | None = None) -> Annotation:
        """One case's landmarks as arrays.

        Args:
            case: One of `cases`.
            geometry: The geometry whose frame the points are wanted in.
            names: The landmarks in the wanted order, such as a model's, in any letter case. The default is the data
                set's own.

        Returns:
            One row for each name. A name that the data set lacks is not annotated.

        Raises:
            InputError: If the file's coordinates do not suit the image's dimension.
        """
        own = {name_key(name) for name in self.names}
        annotation = self.landmarks[case.name].annotation(names or self.names, geometry)
        annotation.known[:] &= [name_key(name) in own for name in names or self.names]
        return annotation

    def geometry(self, case: Case) -> Geometry:
        """The geometry of `case` in the data set's unit and `plane`, from its header alone."""
        return self._own_geometry(case).aligned_to(self.plane)

    def read_scan(self, case: Case) -> Scan:
        """Read the images of `case`, in the frame of `geometry`. Raises `InputError` if they cannot be read."""
        scan = case.read_scan(self.unit)
        return replace(scan, geometry=scan.geometry.aligned_to(self.plane))

    @cached_property
    def plane(self) -> SliceAxes | None:
        """The mean plane of those cases that are slices of a three-dimensional space, or None if there is none."""
        normals = [normal for case in self.cases if (normal := self._own_geometry(case).normal) is not None]
        return mean_plane(np.array(normals)) if normals else None

    def pixel_scale(self) -> PixelScale:
        """The pixel size that a model or a segmenter of these cases expects."""
        geometries = [self.geometry(case) for case in self.cases]
        shapes = [self.annotation(*pair).points for pair in zip(self.cases, geometries, strict=True)]
        return PixelScale.fit(geometries, np.array(shapes))

    def _own_geometry(self, case: Case) -> Geometry:
        return self.grids[case.name].geometry(str(case.images[0]), self.unit, case.spacing_mm)

    def masks(self, case: Case, geometry: Geometry) -> Masks:
        """Read the masks of `case` onto the grid of `geometry`. Empty if the case has no mask file.

        Raises:
            InputError: If the file cannot be read or does not fit the image.
        """
        return Masks(geometry, read_masks(case.labels, geometry, self._label_names) if case.labels else {})

    def masked_cases(self) -> list[Case]:
        """The cases that have a mask file. Raises `InputError` if there is none."""
        if cases := [case for case in self.cases if case.labels]:
            return cases
        raise InputError(
            f"{self.folder}: has no masks; add a .seg.nrrd of each image's name, or a labels column to cases.csv"
        )

    @cached_property
    def _label_names(self) -> dict[int, str] | None:
        return _label_names(self.folder)

    def subset(self, cases: Iterable[Case]) -> "Dataset":
        """The same data set with only these `cases`."""
        return replace(self, cases=tuple(cases))

    def first(self, count: int) -> "Dataset":
        """The same data set with only its first `count` cases."""
        return self.subset(self.cases[:count])


def read_dataset(folder: PathLike, split: str | None = None) -> Dataset:
    """Read the annotations and image headers of a data set.

    Args:
        folder: A folder of images with one source of landmarks, as docs/formats.md describes it.
        split: A value of the `split` column of `cases.csv`. None and "all" take every case.

    Returns:
        The annotated cases of that split. The others are listed in `left_out`.

    Raises:
        InputError: If a file cannot be read, no case is annotated, the landmarks are ambiguous, or the images mix
            dimensions or units.
    """
    with reporting_errors(folder):
        return _read_dataset(Path(folder), split)


def read_split(folder: PathLike, split: str | None, default: str) -> Dataset:
    """Like `read_dataset`, but reads the split `default` if `split` is None and the data set has splits."""
    return read_dataset(folder, default if split is None and has_splits(folder) else split)


def _read_dataset(folder: Path, split: str | None) -> Dataset:
    every_case = list_cases(folder)
    files = unused_files(folder, every_case)
    if not every_case:
        raise InputError(f"{folder}: holds neither images nor a cases.csv that lists some{unused_hint(files)}")
    _refuse_same_names(every_case)
    landmarks, unused = read_landmarks(folder, every_case)
    wanted = in_split(every_case, split, folder)
    cases = tuple(case for case in wanted if case.name in landmarks)
    if not cases:
        hint = "".join(f"; {name} is left out, because {reason}" for name, reason in list(unused.items())[:1])
        if orphans := [name for name, reason in unused.items() if reason is LeftOut.NO_IMAGE]:
            hint = f"; no image is called {orphans[0]!r}"
        raise InputError(
            f"{folder}: no image has landmarks, in a .mrk.json, .fcsv or .seg.nrrd of its name, a .tps file "
            f"or landmarks.csv{hint}{unused_hint(files)}"
        )
    left_out = {case.name: LeftOut.NO_ANNOTATION for case in wanted if case.name not in landmarks}
    left_out |= passed_over(every_case, wanted) | unused | files
    grids = {case.name: open_image(case.images[0]).grid for case in cases}
    names = landmark_names(landmarks.values())
    unit, dimension = _common_unit(cases, grids), _common_dimension(cases, grids)
    return Dataset(folder, names, cases[0].channels, cases, unit, dimension, left_out, landmarks, grids)


def _refuse_same_names(cases: Sequence[Case]) -> None:
    first: dict[str, Case] = {}
    for case in cases:
        if (other := first.setdefault(name_key(case.name), case)) is not case:
            raise InputError(f"{case.images[0]}: has the same stem as {other.images[0].name}; keep one of the two")


def read_landmarks(folder: Path, cases: Sequence[Case]) -> tuple[dict[str, LandmarkList], dict[str, LeftOut]]:
    """Read a folder's one source of landmarks: a table, a TPS file, markups files, or else mask centroids.

    Args:
        folder: The data set's folder.
        cases: All its cases.

    Returns:
        The annotated cases' landmarks by case name, and the reason for each annotation or part of one that is unused.

    Raises:
        InputError: If there are several sources, or one is invalid or ambiguous.
    """
    table = file_named(folder, "landmarks.csv")
    tps = [entry for entry in visible_entries(folder) if suffix_of(entry) == TPS_SUFFIX]
    markups = find_markups(folder, cases)
    owned = {file: case for file, case in markups.items() if case}
    sources = [*filter(None, [table]), *tps, *list(owned)[:1]]
    if len(sources) > 1:
        raise InputError(f"{folder}: both {sources[0].name} and {sources[1].name} hold landmarks; keep one of the two")
    if not (sources or markups):
        return landmarks_from_masks(cases, _label_names(folder)), {}
    landmarks, unused = landmarks_from_file(sources[0], cases) if table or tps else landmarks_from_markups(owned)
    return landmarks, unused | {file.name: LeftOut.NO_IMAGE for file in markups if file not in owned}


def _label_names(folder: Path) -> dict[int, str] | None:
    table = file_named(folder, "labels.csv")
    return read_label_names(table) if table else None


def _common_unit(cases: Sequence[Case], grids: Mapping[str, Grid]) -> Unit:
    measured = next((case for case in cases if grids[case.name].is_in_mm(case.spacing_mm)), None)
    for case in cases:
        if measured and grids[case.name].unit == "px" and case.spacing_mm is None:
            raise InputError(
                f"{case.images[0]}: has no pixel size, but {measured.images[0].name} is in millimetres; "
                "give its spacing_mm in cases.csv"
            )
    return "mm" if measured else "px"


def _common_dimension(cases: Sequence[Case], grids: Mapping[str, Grid]) -> int:
    examples = {len(grids[case.name].size): case.images[0] for case in reversed(cases)}
    if len(examples) > 1:
        raise InputError(f"{examples[2]}: is a single slice, but {examples[3].name} is a volume")
    return next(iter(examples))
