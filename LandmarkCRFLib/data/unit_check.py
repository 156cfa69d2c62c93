"""Finding landmarks whose coordinates are in another unit than their image's, such as millimetres on a picture.

That error shrinks the points towards the file's origin. Where the origin is a corner of the image they stay inside it,
so the image's bounds do not reveal it. The evidence is where the points lie, what the files state, and whether the
images look alike around them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import Annotation, LandmarkList
from ..io.images.imagej import imagej_spacing
from .cases import Case
from .dataset import Dataset
from .patch_agreement import Thumbnail, agreement

# Distances from the origin, as shares of the image's side.
_NEAR_CORNER = 0.35
_NEAR_BORDER = 0.125
_LEAST_SPREAD = 0.2  # of the distance from the origin; shrinking keeps this ratio, and a tight cluster has less
_MUCH_SMALLER = 0.4  # times the extent of the same landmarks in the other cases
_FEWEST_COMPARED, _MOST_COMPARED, _MOST_VOLUMES = 3, 12, 6  # cases whose pixels are compared
_MOST_LANDMARKS = 8
_PATCH = 0.07  # a patch's radius in the search for a scale, as a share of the image's longest side
_LEAST_FACTOR, _SEARCH_STEP = 1.3, 1.12
_BEYOND_BORDER = 1.02  # the largest share of the image's side that rescaled points may reach
_FEWEST_LEVELS = 5  # distinct z coordinates that show a step
_ADVICE = "check their unit and the image's spacing"
_LEAST_GAIN, _LEAST_GAIN_SHARE = 0.08, 0.15  # in the patches' correlation: absolute, and of the distance to 1


@dataclass(frozen=True, eq=False)
class _Placement:
    """One case's points relative to the origin of its file's coordinates. Results are by index axis."""

    case: Case
    geometry: Geometry
    points: np.ndarray  # (N, D) in the frame; NaN unless placed
    listed: LandmarkList

    @cached_property
    def origin(self) -> np.ndarray:
        """In the frame."""
        return self.listed.origin(self.geometry)

    @cached_property
    def indices(self) -> np.ndarray:
        """Each point's offset from the origin, in pixels."""
        return self.geometry.to_index(self.points) - self.geometry.to_index(self.origin)

    @property
    def spacing_in_file(self) -> np.ndarray:
        """The length of a pixel in the file's coordinates, as they are read."""
        is_physical = self.listed.space == "physical"
        to_file = self.geometry.frame_to_physical if is_physical else self.geometry.frame_to_user
        return np.linalg.norm((to_file @ self.geometry.affine)[:, :-1], axis=0)

    @property
    def shares(self) -> np.ndarray:
        """Each point's distance from the origin, as a share of the image's side."""
        return np.abs(self.indices) / self.geometry.size

    @cached_property
    def reach(self) -> np.ndarray:
        """The largest of `shares`, or inf along an axis on which the origin is not at the image's border."""
        size = np.array(self.geometry.size)
        off_border = np.abs(np.abs(self.geometry.to_index(self.origin) - (size - 1) / 2) - size / 2)
        return np.where(off_border <= np.maximum(2, 0.02 * size), np.nanmax(self.shares, axis=0), np.inf)

    @property
    def spread(self) -> np.ndarray:
        """The points' extent divided by their `reach`."""
        return _extent(self.shares) / np.maximum(self.reach, 1e-9)


def unit_faults(dataset: Dataset, annotations: Mapping[Case, Annotation]) -> Iterator[tuple[Case, str]]:
    """Find the cases whose points seem to be in another unit.

    The pixels of a few cases are read, and only if the points could be rescaled without leaving their images.

    Args:
        dataset: The data set.
        annotations: The landmarks of the cases to examine. Those from masks are skipped.

    Yields:
        The case and a message.
    """
    placements = [
        _Placement(case, dataset.geometry(case), annotation.points, listed)
        for case, annotation in annotations.items()
        if annotation.placed.any() and (listed := dataset.landmarks[case.name]).source != case.labels
    ]
    if not placements:
        return
    several = [one for one in placements if (~np.isnan(one.points[:, 0])).sum() > 1]
    with suppress(InputError):  # an unreadable image is reported by whatever reads it next
        suspects, message = _huddled(several, dataset) if several else ([], "")
        if not suspects and (evidence := _rescaling(placements, dataset)):
            suspects, message = placements, f"the points seem to be in another unit, since {evidence}"
        for one in suspects:
            yield one.case, f"{message}; {_ADVICE}"


def _huddled(placements: list[_Placement], dataset: Dataset) -> tuple[list[_Placement], str]:
    """The cases that lie shrunk towards a corner or border, unless their points mark something there; and a message."""
    axes = np.ones(dataset.dimension, dtype=bool)
    where = "in a corner of the image"
    if not (suspects := _shrunk_to_corner(placements)):
        axes = _shrunk_axes(placements, dataset.unit == "px" and placements[0].listed.space == "physical")
        where = f"at one end of the image's {' and '.join(np.array(list('xyz'))[: len(axes)][axes])} axis"
        suspects = placements if axes.any() else []
    if len(suspects) < _FEWEST_COMPARED:  # the pixels can hardly clear them, so only plain cases count
        suspects = [one for one in suspects if one.reach[axes].max() <= _NEAR_BORDER]
    if len(suspects) > 1 and _mark_something(suspects[:_MOST_COMPARED], axes, dataset):
        suspects = []
    return suspects, f"the points lie huddled {where}, as if in another unit"


def _extent(points: np.ndarray) -> np.ndarray:
    return np.nanmax(points, axis=0) - np.nanmin(points, axis=0)


def _shrunk_to_corner(placements: Sequence[_Placement]) -> list[_Placement]:
    """The cases that lie near the origin along all axes. Unless most do, they must be much smaller than the others."""
    near = [one for one in placements if one.reach.max() <= _NEAR_CORNER]
    if not near or np.median([one.spread.max() for one in near]) < _LEAST_SPREAD:
        return []
    if len(near) >= 0.75 * len(placements):
        return near
    others = np.array([one.shares for one in placements if one not in near])

    def is_much_smaller(one: _Placement) -> bool:
        placed = ~np.isnan(one.points[:, 0])
        sizes = np.linalg.norm(np.ptp(others[:, placed], axis=1), axis=1)
        sizes = sizes[~np.isnan(sizes)]
        return bool(sizes.size and np.linalg.norm(_extent(one.shares)) < _MUCH_SMALLER * np.median(sizes))

    return list(filter(is_much_smaller, near))


def _shrunk_axes(placements: Sequence[_Placement], lacks_spacing: bool) -> np.ndarray:
    """Whether all cases lie near the origin along each axis.

    `lacks_spacing` says that the points are in millimetres on images without a slice spacing, as on a TIFF stack.
    """
    reach = np.max([one.reach for one in placements], axis=0)
    limits = np.array([_NEAR_BORDER, _NEAR_BORDER, _NEAR_CORNER if lacks_spacing else _NEAR_BORDER])[: len(reach)]
    axes = (reach <= limits) & (np.median([one.spread for one in placements], axis=0) >= _LEAST_SPREAD)
    if len(axes) == 3:  # points that lie exactly on slices were placed on this grid
        indices = np.concatenate([one.geometry.to_index(one.points) for one in placements])
        axes &= np.nanmax(np.abs(indices - indices.round()), axis=0) > 0.01
    return axes


def _mark_something(placements: Sequence[_Placement], axes: np.ndarray, dataset: Dataset) -> bool:
    """Whether the images look more alike around most landmarks than after moving the points along `axes`.

    The points are exchanged between the cases. That changes nothing on aligned images, so they are also shifted apart,
    along one axis at a time, since a picture's frame or a collimator's edge looks alike along itself.
    """
    extent = np.median([np.linalg.norm(_extent(one.points)) for one in placements])
    radius = max(0.1 * extent, 4 * placements[0].geometry.spacing.min())
    origins, given = _compared_points(placements)
    exchanged = np.array([np.where(axes, some, given) for some in _exchanged(given)])
    box = np.concatenate([given, *exchanged], axis=1) + origins
    thumbnails = [_thumbnail(one, dataset, radius, around) for one, around in zip(placements, box, strict=True)]
    own = agreement(thumbnails, origins + given)

    chance = 0.8 / (len(given) * (len(given) - 1))  # it matters for two or three cases

    def exceeds(moved: np.ndarray, strictness: float) -> bool:
        least = strictness * np.maximum(_LEAST_GAIN, _LEAST_GAIN_SHARE * (1 - moved))
        return bool(np.median((own - moved) / np.maximum(least, chance)) > 1)

    if exceeds(np.mean([agreement(thumbnails, origins + some) for some in exchanged], axis=0), 1):
        return True
    shifts = np.array([radius / one.geometry.spacing for one in placements]) * np.linspace(-1, 1, len(given))[:, None]
    shifted = (origins + given + shifts[:, None] * axis for axis in np.eye(len(axes))[axes])
    return all(exceeds(agreement(thumbnails, some), 2) for some in shifted)


def _rescaling(placements: Sequence[_Placement], dataset: Dataset) -> str | None:
    """The evidence that all coordinates need another scale, as a clause, or None."""
    room = _BEYOND_BORDER / np.maximum(np.max([one.reach for one in placements], axis=0), 1e-9)
    if not room.all():  # an origin inside the image is no placeholder, so the header was read
        return None
    step = _slice_step(placements)
    compared = placements[: _MOST_COMPARED if dataset.dimension == 2 else _MOST_VOLUMES]
    stated = [] if step == 1 else list(_stated_factors(compared, step, room))
    searched = _searched_factors(placements, room, step) if len(compared) >= _FEWEST_COMPARED else []
    if not (stated or searched):
        return None
    origins, given = _compared_points(compared)
    radius = np.median([max(_PATCH * one.geometry.extent.max(), 2 * one.geometry.spacing.min()) for one in compared])
    thumbnails = [_thumbnail(one, dataset, radius) for one in compared]

    def scores(factors: np.ndarray | float) -> tuple[float, float]:
        """The agreement, and its gain over exchanged points, which tells whether the points follow the anatomy."""
        scaled = given * factors
        own, *others = (agreement(thumbnails, origins + some).mean() for some in (scaled, *_exchanged(scaled)))
        return own, own - np.mean(others or own)

    as_given = scores(1.0)
    for factors, evidence in stated:
        # Points fit the image under any larger spacing, so that one needs the pixels' support.
        if sum(scores(factors)) > sum(as_given) + (-_LEAST_GAIN if factors[..., 2].min() > 1 else 2 * _LEAST_GAIN):
            return evidence
    gains = [scores(factors)[1] for factors in searched]
    counts = (~np.isnan(given[..., 0])).sum(axis=0)
    chance = 0.1 + 1.2 / np.sqrt(max((counts * (counts - 1)).sum() / 2, 1))  # falls with the pairs of patches
    if not gains or max(gains) < max(2 * as_given[1], as_given[1] + chance):
        return None
    best = searched[int(np.argmax(gains))]
    factor = f"{best[0]:.3g}" if np.ptp(best) == 0 else f"{best[0]:.2g} in x and y, and {best[2]:.2g} in z"
    return f"the images look much more alike around them if the coordinates are multiplied by about {factor}"


def _lacks_slice_spacing(placements: Sequence[_Placement]) -> bool:
    """Whether these are volumes without a measured spacing: stacks of pictures, or conversions of such."""
    geometries = (one.geometry for one in placements)
    return all(one.dimension == 3 and (one.unit == "px" or np.allclose(one.spacing, 1)) for one in geometries)


def _slice_step(placements: Sequence[_Placement]) -> float | None:
    """The step between the z coordinates, in slices, if they have one as after clicking on slices."""
    if not _lacks_slice_spacing(placements):
        return None
    indices = np.concatenate([one.indices for one in placements])
    indices = indices[~np.isnan(indices[:, 0])]
    levels = np.unique(indices[:, 2].round(4))
    heights = levels - levels[0]
    if len(levels) < _FEWEST_LEVELS:
        return 1 if _are_multiples(levels, 1) else None
    for parts in range(1, 11):
        step = heights[-1] / round(heights[-1] * parts / np.diff(levels).min())
        if _are_multiples(heights, step):
            if abs(step - 1) < 0.01:
                return 1
            return None if _are_multiples(indices[:, :2], step) else step  # or else all coordinates are just rounded
    return None


def _are_multiples(values: np.ndarray, step: float) -> bool:
    return bool(np.abs(values / step - np.round(values / step)).max() < 0.01)


def _stated_factors(
    placements: Sequence[_Placement], step: float | None, room: np.ndarray
) -> Iterator[tuple[np.ndarray, str]]:
    """The factors by index axis that the files themselves suggest, and that fit in `room`, each with its evidence."""
    if step and 1 / step <= room[2]:
        yield np.array([1, 1, 1 / step]), f"their z coordinates come in steps of {step:.3g} slices"
    if not _lacks_slice_spacing(placements):
        return
    spacings = [imagej_spacing(one.case.images[0]) for one in placements]
    if all(spacing is not None for spacing in spacings):
        shown = np.array([one.spacing_in_file for one in placements])
        factors = shown / np.array(spacings)
        fit = all((one.reach * factor <= _BEYOND_BORDER).all() for one, factor in zip(placements, factors, strict=True))
        if fit and np.abs(np.log(factors)).max() > 0.1:
            yield factors[:, None], "they fit the voxel size that ImageJ wrote into the stack, which is not read"


def _searched_factors(placements: Sequence[_Placement], room: np.ndarray, step: float | None) -> list[np.ndarray]:
    """The factors by index axis to try. There are none if the points fill the image, so that no pixels are read."""

    def enlarging(most: float) -> list[float]:
        factors = most / _SEARCH_STEP ** np.arange(14)
        return factors[factors >= _LEAST_FACTOR].tolist()

    if not _lacks_slice_spacing(placements):
        return [np.full(len(room), factor) for factor in enlarging(room.min())]
    in_plane, across = [1.0, *enlarging(room[:2].min())], [1.0, *([] if step == 1 else enlarging(room[2]))]
    if step != 1 and placements[0].listed.space == "physical":  # millimetres, so the slices may also be thicker
        across += (1 / _LEAST_FACTOR / _SEARCH_STEP ** np.arange(5)).tolist()
    return [np.array([xy, xy, z]) for xy, z in product(in_plane, across)][1:]


def _compared_points(placements: Sequence[_Placement]) -> tuple[np.ndarray, np.ndarray]:
    """The (case, 1, D) index of each origin, and the (case, landmark, D) offsets from it of some frequent landmarks."""
    indices = np.array([one.indices for one in placements])
    counts = (~np.isnan(indices[..., 0])).sum(axis=0)
    frequent = np.flatnonzero(counts >= np.median(counts[counts > 0]))
    chosen = frequent[np.unique(np.linspace(0, len(frequent) - 1, _MOST_LANDMARKS).round().astype(int))]
    return np.array([[one.geometry.to_index(one.origin)] for one in placements]), indices[:, chosen]


def _exchanged(points: np.ndarray) -> list[np.ndarray]:
    """The (case, landmark, D) `points`, passed on to other cases in up to three ways."""
    return [np.roll(points, shift, axis=0) for shift in range(1, min(len(points), 4))]


def _thumbnail(one: _Placement, dataset: Dataset, radius: float, around: np.ndarray | None = None) -> Thumbnail:
    return Thumbnail.of(one.case.read_scan(dataset.unit).pixels[0], one.geometry, radius, around)
