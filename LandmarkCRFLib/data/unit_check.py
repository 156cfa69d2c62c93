"""Finding landmarks whose coordinates are in a larger unit than their image's, such as millimetres on a picture.

That error shrinks the points towards the file's origin. Where the origin is a corner of the image they stay inside it,
so the image's bounds do not reveal it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import Annotation
from .cases import Case
from .dataset import Dataset

# Distances from the origin, as shares of the image's side.
_NEAR_CORNER = 0.35
_NEAR_BORDER = 0.125
_LEAST_SPREAD = 0.2  # of the distance from the origin; shrinking keeps this ratio, and a tight cluster has less
_MUCH_SMALLER = 0.4  # times the extent of the same landmarks in the other cases
_FEWEST_COMPARED, _MOST_COMPARED = 3, 12  # cases whose pixels are compared; the latter also limits the landmarks
_LEAST_GAIN, _LEAST_GAIN_SHARE = 0.08, 0.15  # in the patches' correlation: absolute, and of the distance to 1


@dataclass(frozen=True, eq=False)
class _Placement:
    """One case's points relative to the origin of its file's coordinates. Results are by index axis."""

    case: Case
    geometry: Geometry
    points: np.ndarray  # (N, D) in the frame; NaN unless placed
    origin: np.ndarray  # in the frame

    @property
    def shares(self) -> np.ndarray:
        """Each point's distance from the origin, as a share of the image's side."""
        return np.abs(self.geometry.to_index(self.points) - self.geometry.to_index(self.origin)) / self.geometry.size

    @property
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
    """Find the cases whose points lie shrunk towards a corner or border of the image.

    Pixels are read only for such cases, which are cleared if their images look alike around the same landmark.

    Args:
        dataset: The data set.
        annotations: The landmarks of the cases to examine. Those with a single point, or from masks, are skipped.

    Yields:
        The case and a message.
    """
    placements = [
        _Placement(case, geometry := dataset.geometry(case), annotation.points, listed.origin(geometry))
        for case, annotation in annotations.items()
        if annotation.placed.sum() > 1 and (listed := dataset.landmarks[case.name]).source != case.labels
    ]
    if not placements:
        return
    axes = np.ones(dataset.dimension, dtype=bool)
    where = "in a corner of the image"
    if not (suspects := _shrunk_to_corner(placements)):
        first = placements[0].case.name
        axes = _shrunk_axes(placements, dataset.unit == "px" and dataset.landmarks[first].space == "physical")
        where = f"at one end of the image's {' and '.join(np.array(list('xyz'))[: len(axes)][axes])} axis"
        suspects = placements if axes.any() else []
    if len(suspects) < _FEWEST_COMPARED:  # the pixels cannot clear them, so only plain cases count
        suspects = [one for one in suspects if one.reach[axes].max() <= _NEAR_BORDER]
    elif _align_the_images(suspects[:_MOST_COMPARED], axes, dataset):
        return
    message = f"the points lie huddled {where}, as if in another unit; check their unit and the image's spacing"
    for one in suspects:
        yield one.case, message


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


def _align_the_images(placements: Sequence[_Placement], axes: np.ndarray, dataset: Dataset) -> bool:
    """Whether the patches around most landmarks are more alike across cases than with the cases' points exchanged.

    Only the coordinates along `axes` are exchanged. Points that mark nothing in their images gain nothing over that.
    """
    displacements = np.array([one.points - one.origin for one in placements])
    extent = np.median([np.linalg.norm(_extent(one.points)) for one in placements])
    landmarks = np.argsort(np.isnan(displacements[..., 0]).sum(axis=0), kind="stable")[:_MOST_COMPARED]
    steps = np.indices((9,) * len(axes)).reshape(len(axes), -1).T / 4 - 1
    offsets = steps * max(0.1 * extent, 4 * placements[0].geometry.spacing.min())
    patches = []  # (image, number of cases by which the points are shifted, landmark, sample)
    for number, one in enumerate(placements):
        indices = one.geometry.to_index(np.roll(displacements[:, landmarks], -number, axis=0) + one.origin)
        centres = one.geometry.from_index(np.where(axes, indices, indices[0]))
        try:
            pixels = one.case.read_scan(dataset.unit).pixels[0]
        except InputError:  # the check reports it
            return False
        patches.append(_normalized_patches(pixels, one.geometry.to_index(centres[:, :, None] + offsets)))
    own, *shifted = (_mean_correlation(some) for some in np.swapaxes(patches, 0, 1))
    exchanged = np.mean(shifted, axis=0)
    gains = (own - exchanged) / np.maximum(_LEAST_GAIN, _LEAST_GAIN_SHARE * (1 - exchanged))
    return bool(np.median(gains[~np.isnan(displacements[:, landmarks, 0]).all(axis=0)]) > 1)


def _normalized_patches(pixels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The `pixels` at the (..., sample, D) `indices`, with mean 0 and norm 1 over the samples. NaN stays NaN."""
    from scipy.ndimage import map_coordinates

    values = map_coordinates(pixels, np.moveaxis(np.nan_to_num(indices), -1, 0), float, order=1, mode="nearest")
    values -= values.mean(axis=-1, keepdims=True)
    values /= np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-9)
    return np.where(np.isnan(indices[..., 0]), np.nan, values)


def _mean_correlation(patches: np.ndarray) -> np.ndarray:
    """For each landmark, over all pairs of images, for normalized (image, landmark, sample) `patches`."""
    counts = (~np.isnan(patches[..., 0])).sum(axis=0)
    products = (np.nansum(patches, axis=0) ** 2).sum(axis=-1) - np.nansum(patches**2, axis=(0, 2))
    return products / np.maximum(counts * (counts - 1), 1)
