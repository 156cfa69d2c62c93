"""Feature planes: filtered copies of an image, quantized to bytes, which are read in place of its pixels."""

from typing import NamedTuple

import numpy as np

from ...components import Component, Schema
from ...kernels import kernel

INSIDE = 0
"""The plane that is zero outside the image and constant inside. Each image channel's planes follow it."""


class Plane(NamedTuple):
    """A filter response, stored as the byte `offset + gain * response / (local contrast + floor)`."""

    name: str
    gain: float
    offset: float
    floor: float  # keeps noise from being amplified; intensities are divided by this alone


_COMMON = (
    Plane("intensity", 220.0, 16.0, 1.0),
    Plane("smoothed intensity", 220.0, 16.0, 1.0),
    Plane("fine band-pass", 24.0, 128.0, 0.003),
    Plane("coarse band-pass", 16.0, 128.0, 0.003),
)
# In the order in which `compute_planes` writes them. In volumes, planes of edge direction added nothing.
_PLANES = {
    2: (
        *_COMMON,
        Plane("fine axial orientation", 320.0, 128.0, 0.0015),
        Plane("fine diagonal orientation", 226.0, 128.0, 0.0015),
        Plane("coarse axial orientation", 320.0, 128.0, 0.0015),
        Plane("coarse diagonal orientation", 226.0, 128.0, 0.0015),
        Plane("fine x gradient", 160.0, 128.0, 0.006),
        Plane("fine y gradient", 160.0, 128.0, 0.006),
        Plane("coarse x gradient", 200.0, 128.0, 0.006),
        Plane("coarse y gradient", 200.0, 128.0, 0.006),
    ),
    3: (*_COMMON, *(Plane(f"{axis} edge strength", 32.0, 1.0, 0.003) for axis in "xyz")),
}


class FeaturePlanes(Schema, frozen=True):
    """The planes of each image channel. The filter behind a name is part of the version."""

    FORMAT = "feature-planes"

    planes: tuple[Plane, ...]

    @classmethod
    def default(cls, dimension: int) -> "FeaturePlanes":
        """Those that training uses for images of that dimension."""
        return cls(_PLANES[dimension])

    @classmethod
    def load(cls, stored: Component, dimension: int) -> "FeaturePlanes":
        """The stored planes. Raises ValueError unless `compute_planes` computes exactly those."""
        config = stored.config(cls)
        if [plane.name for plane in config.planes] != [plane.name for plane in _PLANES[dimension]]:
            raise ValueError(f"its feature planes are not those of a {dimension}D image")
        if not all(plane.floor > 0 for plane in config.planes):
            raise ValueError("its feature planes need a positive floor")
        return config

    def count(self, channels: int) -> int:
        """The number of planes of an image with that many channels, `INSIDE` included."""
        return 1 + channels * len(self.planes)

    def quantization(self) -> np.ndarray:
        """Each plane's gain, offset and floor, as an array for `compute_planes`."""
        return np.array([plane[1:] for plane in self.planes], float)


@kernel(fastmath=True)
def _filter(source: np.ndarray, axis: int, gap: int, before: float, own: float, after: float) -> np.ndarray:
    """A three-tap filter along one axis, with taps `gap` apart. A tap beyond the edge reads the centre."""
    inner = 1 if axis == 2 else source.shape[2] if axis == 1 else source.shape[1] * source.shape[2]
    length, shift = source.shape[axis] * inner, gap * inner
    w0, w1, w2 = np.float32(before), np.float32(own), np.float32(after)
    out = np.empty_like(source)
    old, new = source.ravel(), out.ravel()
    for start in range(0, len(old), length):
        for k in range(length - 2 * shift):
            at = np.uint64(start + k)
            new[at + np.uint64(shift)] = (
                w0 * old[at] + w1 * old[at + np.uint64(shift)] + w2 * old[at + np.uint64(2 * shift)]
            )
        for k in range(min(shift, length)):
            first, last = np.uint64(start + k), np.uint64(start + length - 1 - k)
            reach = np.uint64(shift if k + shift < length else 0)
            new[first] = (w0 + w1) * old[first] + w2 * old[first + reach]
            new[last] = w0 * old[last - reach] + (w1 + w2) * old[last]
    return out


@kernel
def _blurred(source: np.ndarray, gap: int, dimension: int) -> np.ndarray:
    """A binomial filter along every axis, with taps `gap` apart."""
    for axis in range(3 - dimension, 3):
        source = _filter(source, axis, gap, 0.25, 0.5, 0.25)
    return source


@kernel(fastmath=True)
def _pooled(fine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The means of 2 x 2 samples, if the image was sampled twice as finely as the grid of that `shape`."""
    if fine.shape[2] == shape[2]:
        return fine
    out = np.empty((1, shape[1], shape[2]), np.float32)
    for j in range(shape[1]):
        one, other = fine[0, 2 * j], fine[0, 2 * j + 1]
        for k in range(shape[2]):
            left, right = np.uint64(2 * k), np.uint64(2 * k + 1)
            out[0, j, k] = np.float32(0.25) * (one[left] + one[right] + other[left] + other[right])
    return out


@kernel(fastmath=True)
def _combined(one: np.ndarray, other: np.ndarray, factor: float, signed: bool) -> np.ndarray:
    """`one + factor * other`, or its absolute value."""
    out, weight = np.empty_like(one), np.float32(factor)
    new, a, b = out.ravel(), one.ravel(), other.ravel()
    for k in range(len(new)):
        new[k] = a[k] + weight * b[k] if signed else abs(a[k] + weight * b[k])
    return out


@kernel(fastmath=True, error_model="numpy")
def _quantize(
    values: np.ndarray, contrast: np.ndarray, quantization: np.ndarray, inside: np.ndarray, plane: np.ndarray
) -> None:
    """Write `offset + gain * values / (contrast + floor)` to `plane` as 1..255, and zero outside the image."""
    gain, offset, floor = np.float32(quantization[0]), np.float32(quantization[1]), np.float32(quantization[2])
    for i in range(inside.shape[0]):
        for j in range(inside.shape[1]):
            for k in range(inside.shape[2]):
                value = values[i, j, k] * gain / (contrast[i, j, k] + floor) + offset
                plane[i, j, k] = np.int32(min(max(value, np.float32(1)), np.float32(255))) * inside[i, j, k]


@kernel
def compute_planes(
    values: np.ndarray, inside: np.ndarray, dimension: int, quantization: np.ndarray, planes: np.ndarray
) -> None:
    """Write `INSIDE` and each channel's planes.

    Args:
        values: Intensities (channel, *grid) on the grid of `inside` or, in 2D, on one that is twice as fine.
        inside: 1 on the image and 0 around it. 2D grids have a first axis of length 1.
        dimension: Of the image.
        quantization: The result of `FeaturePlanes.quantization`.
        planes: The output (plane, *grid), which may be larger than the grid.
    """
    zero, constant = np.zeros(inside.shape, np.float32), np.ones(3)
    constant[1] = 128
    _quantize(zero, zero, constant, inside, planes[INSIDE])
    for channel in range(len(values)):
        own, sharp = planes[1 + channel * len(quantization) :], _pooled(values[channel], inside.shape)
        smooth = _blurred(sharp, 1, dimension)
        smoother = _blurred(smooth, 2, dimension)
        contrast = _combined(sharp, smoother, -1.0, False)
        for gap in (1, 2, 4):
            contrast = _blurred(contrast, gap, dimension)
        _quantize(sharp, zero, quantization[0], inside, own[0])
        _quantize(smoother, zero, quantization[1], inside, own[1])
        _quantize(_combined(sharp, smoother, -1.0, True), contrast, quantization[2], inside, own[2])
        band = _combined(smooth, _blurred(smoother, 4, dimension), -1.0, True)
        _quantize(band, contrast, quantization[3], inside, own[3])
        if dimension == 2:
            _compute_directions(values[channel], inside, quantization[4:], own[4:])
            continue
        for axis in range(3):
            edges = _combined(_filter(sharp, axis, 1, -1.0, 0.0, 1.0), zero, 0.0, False)
            _quantize(_blurred(edges, 1, dimension), contrast, quantization[4 + axis], inside, own[4 + axis])


@kernel
def _compute_directions(values: np.ndarray, inside: np.ndarray, quantization: np.ndarray, planes: np.ndarray) -> None:
    """The planes of edge orientation and of the gradient, each relative to the local edge strength."""
    x, y = _filter(values, 1, 1, -1.0, 0.0, 1.0), _filter(values, 2, 1, -1.0, 0.0, 1.0)
    sizes = [  # of the derivatives along the two axes and the two diagonals
        _pooled(_combined(one, other, factor, False), inside.shape)
        for one, other, factor in ((x, y, 0.0), (y, x, 0.0), (x, y, 1.0), (x, y, -1.0))
    ]
    axial, diagonal = _combined(sizes[0], sizes[1], 1.0, True), _combined(sizes[2], sizes[3], 1.0, True)
    fine = _blurred(_combined(axial, diagonal, 0.707, True), 1, 2)  # a diagonal step is sqrt(2) long
    coarse = _blurred(fine, 2, 2)
    for k in range(2):
        orientation = _blurred(_combined(sizes[2 * k], sizes[2 * k + 1], -1.0, True), 1, 2)
        _quantize(orientation, fine, quantization[k], inside, planes[k])
        _quantize(_blurred(orientation, 2, 2), coarse, quantization[2 + k], inside, planes[2 + k])
        gradient = _blurred(_pooled(y if k else x, inside.shape), 1, 2)
        _quantize(gradient, coarse, quantization[4 + k], inside, planes[4 + k])
        _quantize(_blurred(gradient, 2, 2), coarse, quantization[6 + k], inside, planes[6 + k])
