"""The byte planes that trees read, for many views in one padded buffer."""

import numba
import numpy as np

from .view import View
from .working_image import WorkingImage

INSIDE = 0
"""The plane that tells the image from its surroundings. Each image channel's planes follow it."""


def plane_count(channels: int, dimension: int) -> int:
    return 1 + channels * (4 + dimension)


class Canvas:
    """Views share their strides and are `reach` apart, so a probe is one flat offset and needs no bounds check."""

    def __init__(self, count: int, channels: int, shape: tuple[int, ...], reach: tuple[int, ...]) -> None:
        self.dimension = len(shape)
        self.padded = (1, *(np.add(shape, reach)).tolist())[-3:]
        self.planes = plane_count(channels, self.dimension)
        plane = int(np.prod(self.padded))
        self.strides = np.array([plane, self.padded[1] * self.padded[2], self.padded[2], 1])
        self.view_bytes = self.planes * plane
        self.margin = self.flat(np.array(reach)).item()
        self.buffer = np.zeros(self.margin + count * self.view_bytes, np.uint8)

    def flat(self, indices: np.ndarray) -> np.ndarray:
        """Flat offsets of grid indices or steps."""
        return indices @ self.strides[-self.dimension :]

    def start(self, slot: int | np.ndarray) -> np.ndarray:
        return np.asarray(self.margin + slot * self.view_bytes)

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots and grid indices of flat places."""
        slots, rest = np.divmod(places - self.margin, self.view_bytes)
        return slots, np.stack(np.unravel_index(rest, self.padded)[-self.dimension :], -1)

    def draw(self, slot: int, image: WorkingImage, level: int, view: View) -> None:
        values, inside = view.sample(image, level)
        _draw_planes(values, inside, self.dimension, self._planes(slot))

    def lattice(self, slot: int, step: int) -> np.ndarray:
        """The flat places of every `step`-th grid point inside the image."""
        inside = self._planes(slot)[INSIDE]
        indices = np.argwhere(inside[::step, ::step, ::step]) * step
        if not len(indices):  # an image thinner than the lattice
            indices = np.argwhere(inside)
        return self.start(slot) + indices @ self.strides[1:]

    def _planes(self, slot: int) -> np.ndarray:
        start = int(self.start(slot))
        return self.buffer[start : start + self.view_bytes].reshape(self.planes, *self.padded)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _filter(source: np.ndarray, out: np.ndarray, axis: int, gap: int, before: float, own: float, after: float) -> None:
    """A three-tap filter along one axis, with taps `gap` apart. A tap beyond the edge reads the centre."""
    inner = 1 if axis == 2 else source.shape[2] if axis == 1 else source.shape[1] * source.shape[2]
    length, shift = source.shape[axis] * inner, gap * inner
    w0, w1, w2 = np.float32(before), np.float32(own), np.float32(after)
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


@numba.njit(cache=True, nogil=True)
def _blurred(source: np.ndarray, gap: int, dimension: int) -> np.ndarray:
    for axis in range(3 - dimension, 3):
        out = np.empty_like(source)
        _filter(source, out, axis, gap, 0.25, 0.5, 0.25)
        source = out
    return source


@numba.njit(cache=True, nogil=True, fastmath=True)
def _store(values: np.ndarray, gain: float, offset: float, inside: np.ndarray, plane: np.ndarray) -> None:
    scale, shift = np.float32(gain), np.float32(offset)
    for i in range(inside.shape[0]):
        for j in range(inside.shape[1]):
            for k in range(inside.shape[2]):
                byte = np.int32(min(max(values[i, j, k] * scale + shift, np.float32(1)), np.float32(255)))
                plane[i, j, k] = byte * inside[i, j, k]


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _contrast(values: np.ndarray, base: np.ndarray, energy: np.ndarray, signed: bool) -> np.ndarray:
    """`values - base` in units of the local contrast. Unsigned and with no energy, its plain size."""
    out = np.empty_like(values)
    new, a, b, local = out.ravel(), values.ravel(), base.ravel(), energy.ravel()
    for k in range(len(new)):
        new[k] = (a[k] - b[k]) / (local[k] + np.float32(0.003)) if signed else abs(a[k] - b[k])
    return out


@numba.njit(cache=True, nogil=True)
def _draw_planes(values: np.ndarray, inside: np.ndarray, dimension: int, planes: np.ndarray) -> None:
    """Sharp and soft intensity, fine and broad detail, and edge strength along each axis. Zero outside the image."""
    _store(values[0], 0.0, 128.0, inside, planes[INSIDE])
    for channel in range(len(values)):
        first, sharp = 1 + channel * (4 + dimension), values[channel]
        smooth = _blurred(sharp, 1, dimension)
        soft = _blurred(smooth, 2, dimension)
        broad = _blurred(soft, 4, dimension)
        energy = _blurred(
            _blurred(_blurred(_contrast(sharp, soft, soft, False), 1, dimension), 2, dimension), 4, dimension
        )
        _store(sharp, 220.0, 16.0, inside, planes[first])
        _store(soft, 220.0, 16.0, inside, planes[first + 1])
        _store(_contrast(sharp, soft, energy, True), 24.0, 128.0, inside, planes[first + 2])
        _store(_contrast(smooth, broad, energy, True), 16.0, 128.0, inside, planes[first + 3])
        zero = np.zeros_like(sharp)
        for axis in range(dimension):
            slope = np.empty_like(sharp)
            _filter(sharp, slope, 3 - dimension + axis, 1, -1.0, 0.0, 1.0)
            edges = _blurred(_contrast(slope, zero, zero, False), 1, dimension)
            _store(_contrast(edges, zero, energy, True), 32.0, 1.0, inside, planes[first + 4 + axis])
