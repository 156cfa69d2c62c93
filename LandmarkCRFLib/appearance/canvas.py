"""The planes of many views in one padded buffer."""

import numpy as np

from .planes import INSIDE, draw_planes, plane_count
from .view import View
from .working_image import WorkingImage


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

    def draw(self, slot: int, image: WorkingImage, level: int, view: View, fineness: int = 1) -> None:
        """With a `fineness` of 2, which only 2D allows, edges are measured on a grid twice as fine as the view's."""
        values, inside = view.finer(fineness).sample(image, level)
        inside = inside[:, ::2, ::2] | inside[:, 1::2, 1::2] if fineness == 2 else inside
        draw_planes(values, inside, self.dimension, self.planes_of(slot))

    def lattice(self, slot: int, step: int) -> np.ndarray:
        """The flat places of every `step`-th grid point inside the image."""
        inside = self.planes_of(slot)[INSIDE]
        indices = np.argwhere(inside[::step, ::step, ::step]) * step
        if not len(indices):  # an image thinner than the lattice
            indices = np.argwhere(inside)
        return self.start(slot) + indices @ self.strides[1:]

    def planes_of(self, slot: int) -> np.ndarray:
        start = int(self.start(slot))
        return self.buffer[start : start + self.view_bytes].reshape(self.planes, *self.padded)
