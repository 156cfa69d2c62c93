"""The feature planes of many views in one zero-padded array of bytes."""

from typing import NamedTuple

import numpy as np

from ..view import View
from ..working_image import WorkingImage
from .planes import INSIDE, FeaturePlanes, compute_planes


class FeatureBuffer:
    """Holds one view in each *slot*. An *address* is the index in `data` of a grid point on a view's first plane.

    All slots share their strides and lie `padding` apart, so a feature offset (plane, z, y, x) is one number to add to
    any address, and needs no bounds check.

    Args:
        slots: The number of views.
        planes: Which planes each image channel gets.
        channels: The number of image channels.
        shape: The largest view's.
        padding: The longest feature offset along each axis.
    """

    def __init__(
        self, slots: int, planes: FeaturePlanes, channels: int, shape: tuple[int, ...], padding: tuple[int, ...]
    ) -> None:
        self.dimension = len(shape)
        self.padded = (1, *(np.add(shape, padding)).tolist())[-3:]
        self.plane_count, self.quantization = planes.count(channels), planes.quantization()
        plane = int(np.prod(self.padded))
        self.strides = np.array([plane, self.padded[1] * self.padded[2], self.padded[2], 1])
        self.slot_bytes = self.plane_count * plane
        self.margin = self.flat(np.array(padding)).item()
        self.data = np.zeros(self.margin + slots * self.slot_bytes, np.uint8)

    def flat(self, indices: np.ndarray) -> np.ndarray:
        """Grid indices or steps (..., axis) as differences of addresses."""
        return indices @ self.strides[-self.dimension :]

    def start(self, slot: int | np.ndarray) -> np.ndarray:
        """The address of a slot's first grid point."""
        return np.asarray(self.margin + slot * self.slot_bytes)

    def locate(self, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots and grid indices of `addresses`."""
        slots, rest = np.divmod(addresses - self.margin, self.slot_bytes)
        return slots, np.stack(np.unravel_index(rest, self.padded)[-self.dimension :], -1)

    def fill(self, slot: int, image: WorkingImage, level: int, view: View, supersampling: int = 1) -> None:
        """Compute the planes of `view`. A `supersampling` of 2, in 2D only, measures edges on a grid twice as fine."""
        values, inside = view.finer(supersampling).sample(image, level)
        inside = inside[:, ::2, ::2] | inside[:, 1::2, 1::2] if supersampling == 2 else inside
        compute_planes(values, inside, self.dimension, self.quantization, self.planes_of(slot))

    def lattice(self, slot: int, step: int) -> np.ndarray:
        """The addresses of every `step`-th grid point inside the image."""
        inside = self.planes_of(slot)[INSIDE]
        indices = np.argwhere(inside[::step, ::step, ::step]) * step
        if not len(indices):  # an image thinner than the lattice
            indices = np.argwhere(inside)
        return self.start(slot) + indices @ self.strides[1:]

    def planes_of(self, slot: int) -> np.ndarray:
        """A writable view (plane, z, y, x) of a slot, with its padding."""
        return np.asarray(self.all_planes()[slot])

    def all_planes(self) -> np.ndarray:
        """`planes_of` every slot, as (slot, plane, z, y, x)."""
        return self.data[self.margin :].reshape(-1, self.plane_count, *self.padded)


class FeatureMap(NamedTuple):
    """The feature planes of one view, in a slot of a buffer."""

    buffer: FeatureBuffer
    slot: int
    view: View
    lattice: np.ndarray  # the addresses at which a search evaluates the first trees

    def addresses_at(self, positions: np.ndarray) -> np.ndarray:
        """The addresses of the grid points nearest to `positions` (..., axis), and -1 for NaN."""
        indices = np.rint(np.nan_to_num(self.view.to_grid(positions))).clip(0, np.array(self.view.shape) - 1)
        addresses = self.buffer.start(self.slot) + self.buffer.flat(indices.astype(int))
        return np.where(np.isnan(positions[..., 0]), -1, addresses)


def check_offsets(offsets: np.ndarray, planes: int, reach: tuple[int, ...]) -> None:
    """Raise ValueError unless all feature `offsets` (..., 4) lie on one of `planes` and within `reach`."""
    for column, (low, high) in enumerate([(0, planes - 1), *((-steps, steps) for steps in (0, *reach)[-3:])]):
        if offsets[..., column].min() < low or offsets[..., column].max() > high:
            raise ValueError(f"column {column} of its feature offsets must lie within {low} to {high}")
