"""The byte planes that are read in place of pixels: intensity, local contrast, and the direction of edges.

A volume has fewer kinds than a flat image, where they cost little. In volumes the others added nothing.
"""

import numpy as np

from ..kernels import kernel

INSIDE = 0
"""The plane that tells the image from its surroundings. Each image channel's planes follow it."""

_PER_CHANNEL = {2: 12, 3: 7}
# Of a channel's planes, those that are worth reading at short, middle and long steps.
_BY_STEP = {2: ((2, 4, 5, 8, 9), (3, 6, 7, 10, 11), (1, 6, 7)), 3: ((2, 4, 5, 6), (1, 3, 4, 5, 6), (1, 3))}
_NOISE = 0.003  # contrast below this share of the window is not amplified


def plane_count(channels: int, dimension: int) -> int:
    return 1 + channels * _PER_CHANNEL[dimension]


def planes_by_step(channels: int, dimension: int) -> list[list[int]]:
    """The planes for short, middle and long steps."""
    firsts = range(1, plane_count(channels, dimension), _PER_CHANNEL[dimension])
    short, middle, long = ([first + k for first in firsts for k in kinds] for kinds in _BY_STEP[dimension])
    return [short, middle, [INSIDE, *long]]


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
def _mixed(one: np.ndarray, other: np.ndarray, factor: float, signed: bool) -> np.ndarray:
    """`one + factor * other`, or its size."""
    out, weight = np.empty_like(one), np.float32(factor)
    new, a, b = out.ravel(), one.ravel(), other.ravel()
    for k in range(len(new)):
        new[k] = a[k] + weight * b[k] if signed else abs(a[k] + weight * b[k])
    return out


@kernel(fastmath=True, error_model="numpy")
def _store(
    values: np.ndarray,
    unit: np.ndarray,
    floor: float,
    gain: float,
    offset: float,
    inside: np.ndarray,
    plane: np.ndarray,
) -> None:
    """`offset + gain * values / (unit + floor)` as 1..255, and zero outside the image."""
    least, scale, shift = np.float32(floor), np.float32(gain), np.float32(offset)
    for i in range(inside.shape[0]):
        for j in range(inside.shape[1]):
            for k in range(inside.shape[2]):
                value = values[i, j, k] * scale / (unit[i, j, k] + least) + shift
                plane[i, j, k] = np.int32(min(max(value, np.float32(1)), np.float32(255))) * inside[i, j, k]


@kernel
def draw_planes(values: np.ndarray, inside: np.ndarray, dimension: int, planes: np.ndarray) -> None:
    """`values` (channel, *grid) lie on the grid of `inside` or, in 2D, on one that is twice as fine."""
    zero, each = np.zeros(inside.shape, np.float32), (len(planes) - 1) // len(values)
    _store(zero, zero, 1.0, 0.0, 128.0, inside, planes[INSIDE])
    for channel in range(len(values)):
        own, sharp = planes[1 + channel * each :], _pooled(values[channel], inside.shape)
        smooth = _blurred(sharp, 1, dimension)
        soft = _blurred(smooth, 2, dimension)
        contrast = _mixed(sharp, soft, -1.0, False)
        for gap in (1, 2, 4):
            contrast = _blurred(contrast, gap, dimension)
        _store(sharp, zero, 1.0, 220.0, 16.0, inside, own[0])
        _store(soft, zero, 1.0, 220.0, 16.0, inside, own[1])
        _store(_mixed(sharp, soft, -1.0, True), contrast, _NOISE, 24.0, 128.0, inside, own[2])
        _store(_mixed(smooth, _blurred(soft, 4, dimension), -1.0, True), contrast, _NOISE, 16.0, 128.0, inside, own[3])
        if dimension == 2:
            _draw_directions(values[channel], inside, own[4:])
            continue
        for axis in range(3):
            edges = _mixed(_filter(sharp, axis, 1, -1.0, 0.0, 1.0), zero, 0.0, False)
            _store(_blurred(edges, 1, dimension), contrast, _NOISE, 32.0, 1.0, inside, own[4 + axis])


@kernel
def _draw_directions(fine: np.ndarray, inside: np.ndarray, planes: np.ndarray) -> None:
    """Which way edges run, then which way brightness rises; each over a small and a larger neighbourhood."""
    x, y = _filter(fine, 1, 1, -1.0, 0.0, 1.0), _filter(fine, 2, 1, -1.0, 0.0, 1.0)
    sizes = [
        _pooled(_mixed(one, other, factor, False), inside.shape)
        for one, other, factor in ((x, y, 0.0), (y, x, 0.0), (x, y, 1.0), (x, y, -1.0))
    ]
    strength = _mixed(_mixed(sizes[0], sizes[1], 1.0, True), _mixed(sizes[2], sizes[3], 1.0, True), 0.707, True)
    near = _blurred(strength, 1, 2)
    far = _blurred(near, 2, 2)
    for k in range(2):
        lead, gain = _blurred(_mixed(sizes[2 * k], sizes[2 * k + 1], -1.0, True), 1, 2), 226.0 if k else 320.0
        _store(lead, near, _NOISE / 2, gain, 128.0, inside, planes[k])
        _store(_blurred(lead, 2, 2), far, _NOISE / 2, gain, 128.0, inside, planes[2 + k])
        slope = _blurred(_pooled(y if k else x, inside.shape), 1, 2)
        _store(slope, far, 2 * _NOISE, 160.0, 128.0, inside, planes[4 + k])
        _store(_blurred(slope, 2, 2), far, 2 * _NOISE, 200.0, 128.0, inside, planes[6 + k])
