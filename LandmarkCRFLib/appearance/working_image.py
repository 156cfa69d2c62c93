"""Preprocessing: a scan with normalized intensities, at the few resolutions that a model reads."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ..components import Schema
from ..crf.evidence import FieldOfView
from ..data.scan import Scan
from ..kernels import kernel

Length = Annotated[float, Meta(gt=1e-9, lt=1e9)]

WHITE = 65535
MAX_GRID_POINTS = 30_000_000  # of an image's working grid, over all channels
_CHUNK_VOXELS = 1 << 22


@dataclass(frozen=True)
class Level:
    """One resolution of a `WorkingImage`."""

    pixels: np.ndarray  # uint16 (channel, z, y, x); z has one entry in 2D
    size: np.ndarray  # (axis,) in x, y, z order


@dataclass(frozen=True)
class WorkingImage:
    """An image pyramid, from coarse to fine. Each level fills the unit cube mapped by `corner` and `edges`.

    Level 0 is for the localizer, whose grid is the *working grid*. The others are for the precision stage.
    """

    levels: tuple[Level, ...]
    corner: np.ndarray  # (axis,)
    edges: np.ndarray  # (axis, edge)

    @property
    def channels(self) -> int:
        """The number of image channels."""
        return len(self.levels[0].pixels)

    @property
    def has_fine_levels(self) -> bool:
        """Whether the precision stage can read it."""
        return len(self.levels) > 1

    @property
    def field_of_view(self) -> FieldOfView:
        """The box that it covers."""
        return FieldOfView(self.corner, self.edges)

    @cached_property
    def inverse_edges(self) -> np.ndarray:
        """Maps a vector in the frame to the unit cube's coordinates."""
        return np.linalg.inv(self.edges)

    def transformed(self, matrix: np.ndarray) -> "WorkingImage":
        """The same pixels, with their coordinates multiplied by `matrix`. Nothing is resampled."""
        return WorkingImage(self.levels, matrix @ self.corner, matrix @ self.edges)

    def coarser(self, factor: float) -> "WorkingImage":
        """The coarsest level alone, shrunk by `factor`."""
        size = np.maximum(1, np.rint(self.levels[0].size / factor)).astype(int)
        volumes = [_shrunk(channel.astype(np.float32), _shape(size)) for channel in self.levels[0].pixels]
        return WorkingImage((Level(np.array(volumes, np.uint16), size),), self.corner, self.edges)

    def coarse_only(self) -> "WorkingImage":
        """The coarsest level alone."""
        return WorkingImage(self.levels[:1], self.corner, self.edges)


class Preprocessing(Schema, frozen=True):
    """How a scan becomes a `WorkingImage`: windowed between two percentiles, and shrunk by averaging."""

    FORMAT = "preprocessing"

    spacings: Annotated[tuple[Length, ...], Meta(min_length=1)]  # of the grids that read each level, coarsest first
    supersampling_2d: Literal[1, 2] = 2  # how much finer than the working grid a flat image's edges are measured
    oversampling: Annotated[float, Meta(gt=0)] = 1.4  # of a level against its grid, so that interpolating does not blur
    max_shrunk_share: float = 0.8  # an axis that would keep more of its voxels keeps them all
    window_samples: Annotated[int, Meta(ge=1)] = 30_000
    min_grey_levels: Annotated[int, Meta(ge=1)] = 16  # with fewer, the extreme values are content and not padding
    outliers_one_in: Annotated[int, Meta(ge=1)] = 20  # metal is looked for among this share of the brightest samples
    clipped_one_in: Annotated[int, Meta(ge=3)] = 200  # the share of the samples beyond each end of the window

    def apply(self, scan: Scan, scale: float = 1.0, levels: int | None = None) -> WorkingImage:
        """The first `levels`, or all, for anatomy that `scan` shows at `scale` times the size of the training cases."""
        spacings = [scale * spacing for spacing in self.spacings[:levels]]
        pixels, corner, edges = _in_standard_order(scan)
        size = np.array(pixels.shape[1:])
        lengths = np.linalg.norm(edges, axis=0)
        steps = np.minimum.accumulate([spacings[0] / (self.supersampling_2d if len(size) == 2 else 1), *spacings[1:]])
        sizes = [np.clip(np.rint(lengths * self.oversampling / step), 1, size).astype(int) for step in steps]
        sizes = [np.where(wanted > self.max_shrunk_share * size, size, wanted) for wanted in sizes]
        volumes = [channel.T.reshape(_shape(size)) for channel in pixels]
        volumes = [_normalized(volume, *self._window(volume), _shape(sizes[-1])) for volume in volumes]
        pyramid: list[Level] = []
        for wanted in reversed(sizes):
            volumes = [_shrunk(volume, _shape(wanted)) for volume in volumes]
            same = pyramid and (pyramid[-1].size == wanted).all()
            pyramid.append(pyramid[-1] if same else Level(np.array(volumes, np.uint16), wanted))
        return WorkingImage(tuple(reversed(pyramid)), corner, edges)

    def _window(self, volume: np.ndarray) -> tuple[float, float]:
        """The intensities that become black and white: percentiles of all but padding, saturation and metal."""
        step = max(1, int((volume.size / self.window_samples) ** (1 / max(1, sum(n > 1 for n in volume.shape)))))
        values = np.sort(volume[::step, ::step, ::step].astype(float), axis=None)
        inner = values[np.searchsorted(values, values[0], "right") : np.searchsorted(values, values[-1])]
        if np.count_nonzero(np.diff(inner)) < self.min_grey_levels:
            return float(values[0]), float(values[-1])
        top = inner[-len(inner) // self.outliers_one_in :]
        if len(gaps := np.flatnonzero(np.diff(top) > top[:-1] - inner[0])):  # over twice as bright as all before
            inner = inner[: len(inner) - len(top) + gaps[0] + 1]
        clipped = len(inner) // self.clipped_one_in
        return float(inner[clipped]), float(inner[-1 - clipped])


def _shape(size: np.ndarray) -> tuple[int, ...]:
    return (1, *map(int, size[::-1]))[-3:]


def _in_standard_order(scan: Scan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose and flip the array to run along the frame's axes, so that its storage order cannot change an answer."""
    axes, origin = scan.geometry.affine[:-1, :-1], scan.geometry.affine[:-1, -1]
    corner, edges = origin - axes.sum(1) / 2, axes * scan.geometry.size
    order = _nearest_axes(edges)
    pixels, edges = scan.pixels.transpose(0, *(order + 1)), edges[:, order]
    backwards = np.diag(edges) < 0
    pixels = np.flip(pixels, tuple(np.flatnonzero(backwards) + 1))
    return pixels, corner + edges @ backwards, np.where(backwards, -edges, edges)


def _nearest_axes(edges: np.ndarray) -> np.ndarray:
    """For each axis of the frame, the column of `edges` that runs most nearly along it."""
    cosines = np.abs(edges / np.linalg.norm(edges, axis=0))
    return np.array(max(itertools.permutations(range(len(edges))), key=lambda order: np.trace(cosines[:, order])))


def _normalized(volume: np.ndarray, low: float, high: float, shape: tuple[int, ...]) -> np.ndarray:
    """Windowed to 0..WHITE and shrunk. Works in slabs, so a large scan is never held as floats."""
    step, dtype = max(1, _CHUNK_VOXELS // volume[0].size), np.float32 if volume.itemsize <= 2 else np.float64
    slabs = []
    for start in range(0, len(volume), step):
        slab = np.subtract(volume[start : start + step], low, dtype=dtype, order="C")
        np.clip(slab, 0, high - low, out=slab)
        slab *= (WHITE - 1) / (high - low) if high > low else 0
        slabs.append(_shrunk(slab.astype(np.float32, copy=False), (len(slab), *shape[1:])))
    return _shrunk(np.concatenate(slabs) if len(slabs) > 1 else slabs[0], shape)


def _shrunk(volume: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    for axis, length in enumerate(shape):
        before = volume.shape
        if length != before[axis]:
            rows = _average_rows(volume.reshape(int(np.prod(before[:axis])), before[axis], -1), length)
            volume = rows.reshape(*before[:axis], length, *before[axis + 1 :])
    return volume


@kernel(fastmath=True)
def _average_rows(source: np.ndarray, length: int) -> np.ndarray:
    """Shrink the middle axis to `length`, each new entry being the exact mean over its interval."""
    outer, count, inner = source.shape
    ratio = count / length
    # As there are fewer new entries than old, an old one feeds one new entry and at most the next.
    target, share = np.empty(count, np.uint32), np.empty(count, np.float32)
    for old in range(count):
        target[old] = min(int(old / ratio), length - 1)
        share[old] = min(1.0, (target[old] + 1) * ratio - old) / ratio
    whole = np.float32(1 / ratio)
    out = np.zeros((outer, length, inner), np.float32)
    for block in range(outer):
        for old in range(count):
            first, second = target[old], np.uint32(min(target[old] + 1, length - 1))
            weight = share[old]
            if inner == 1:
                out[block, first, 0] += weight * source[block, old, 0]
                out[block, second, 0] += (whole - weight) * source[block, old, 0]
                continue
            for k in range(inner):
                out[block, first, k] += weight * source[block, old, k]
            if weight < whole:
                for k in range(inner):
                    out[block, second, k] += (whole - weight) * source[block, old, k]
    return out
