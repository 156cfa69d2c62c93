"""Measuring how alike the images of several cases look around the same landmark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.grids import Geometry

_SAMPLES = {2: 9, 3: 5}  # along each side of a patch, by dimension


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A small, smoothed copy of a box of an image, so that many cases fit in memory."""

    pixels: np.ndarray
    start: np.ndarray  # the image's index of its first pixel
    steps: np.ndarray  # in the image's pixels
    offsets: np.ndarray  # (sample, D) of a patch, in the image's pixels

    @classmethod
    def of(cls, pixels: np.ndarray, geometry: Geometry, radius: float, around: np.ndarray | None = None) -> "Thumbnail":
        """Reduce `pixels` for patches of `radius` in the frame, to the box of the (n, D) indices `around` if given."""
        from scipy.ndimage import uniform_filter

        count, dimension = _SAMPLES[pixels.ndim], pixels.ndim
        grid = np.indices((count,) * dimension).reshape(dimension, -1).T * 2 / (count - 1) - 1
        offsets = radius * grid @ np.linalg.inv(geometry.affine[:-1, :-1]).T
        reach, last = np.abs(offsets).max(axis=0), np.array(pixels.shape) - 1
        steps = np.maximum(reach / 6, 1).astype(int)
        start, stop = 0 * last, last
        if around is not None:
            corners = np.nanmin(around, axis=0) - 3 * reach, np.nanmax(around, axis=0) + 3 * reach
            start, stop = np.clip(corners, 0, last).astype(int)
        small = pixels[tuple(map(slice, start, stop + 1, steps))].astype(np.float32)
        return cls(uniform_filter(small, np.where(steps > 1, 3, 1), mode="nearest"), start, steps, offsets)

    def patches(self, indices: np.ndarray) -> np.ndarray:
        """The (..., sample) patches at the image's (..., D) `indices`, with mean 0 and norm 1. Zeros for NaN."""
        places = (np.nan_to_num(indices)[..., None, :] + self.offsets - self.start) / self.steps
        flat = np.ravel_multi_index(tuple(np.moveaxis(np.rint(places).astype(int), -1, 0)), self.pixels.shape, "clip")
        values = self.pixels.ravel()[flat].astype(float)
        values -= values.mean(axis=-1, keepdims=True)
        return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-9) * ~np.isnan(indices[..., :1])


def agreement(thumbnails: Sequence[Thumbnail], indices: np.ndarray) -> np.ndarray:
    """The mean correlation of the patches over all pairs of cases.

    Args:
        thumbnails: One for each case.
        indices: The patches' centres as (case, ..., D), NaN where a case has none.

    Returns:
        An array of the shape (...), with 0 where fewer than two cases have a patch.
    """
    total, own = np.zeros(1), np.zeros(1)
    for thumbnail, centres in zip(thumbnails, indices, strict=True):
        patches = thumbnail.patches(centres)
        total, own = total + patches, own + (patches**2).sum(axis=-1)
    counts = (~np.isnan(indices[..., 0])).sum(axis=0)
    return ((total**2).sum(axis=-1) - own) / np.maximum(counts * (counts - 1), 1)
