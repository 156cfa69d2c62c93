"""Binary masks on an image's grid. Each stores only its bounding box, so that many of them need little memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from .grids import Geometry

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Mask:
    """One structure's voxels, cropped to their bounding box."""

    corner: tuple[int, ...]  # the index of the bounding box's first voxel in the image
    voxels: np.ndarray  # bool, [x, y(, z)]; never empty

    @classmethod
    def of(cls, voxels: np.ndarray, corner: tuple[int, ...] | None = None) -> "Mask | None":
        """The mask of the nonzero `voxels` of an array that starts at the index `corner`. None if all are zero."""
        axes = range(voxels.ndim)
        used = [np.flatnonzero(voxels.any(tuple(other for other in axes if other != axis))) for axis in axes]
        if not len(used[0]):
            return None
        box = tuple(slice(line[0], line[-1] + 1) for line in used)
        start = corner or (0,) * voxels.ndim
        return cls(tuple(int(first + line[0]) for first, line in zip(start, used, strict=True)), voxels[box] != 0)

    @property
    def box(self) -> Box:
        """The bounding box, as slices of the image's array."""
        return box_at(self.corner, self.voxels.shape)

    @property
    def count(self) -> int:
        """The number of voxels in the structure."""
        return int(np.count_nonzero(self.voxels))

    def indices(self) -> np.ndarray:
        """The (count, D) image indices of the structure's voxels."""
        return np.argwhere(self.voxels) + self.corner

    def centre(self, geometry: Geometry) -> np.ndarray:
        """The centroid, in the frame."""
        return geometry.from_index(self.indices().mean(0))

    def within(self, box: Box) -> np.ndarray:
        """The mask cropped or zero-padded to another `box` of the image's grid."""
        return moved(self.voxels, self.box, box)


def box_at(corner: tuple[int, ...], shape: tuple[int, ...]) -> Box:
    """The slices of a box of `shape` that starts at the index `corner`."""
    return tuple(slice(start, start + length) for start, length in zip(corner, shape, strict=True))


def box_around(indices: np.ndarray, size: tuple[int, ...]) -> Box | None:
    """The box of a grid of `size` that interpolation at `indices` reads. None if it would be empty."""
    low, high = np.clip([np.floor(indices.min(0)), np.ceil(indices.max(0)) + 1], 0, size).astype(int).tolist()
    return tuple(map(slice, low, high)) if all(map(int.__lt__, low, high)) else None


def moved(values: np.ndarray, own: Box, box: Box) -> np.ndarray:
    """Crop or zero-pad `values`, which fill the box `own`, to another `box` of the same grid."""
    result = np.zeros([side.stop - side.start for side in box], values.dtype)
    shared = [(max(one.start, two.start), min(one.stop, two.stop)) for one, two in zip(own, box, strict=True)]
    if all(low < high for low, high in shared):
        source, target = (
            tuple(slice(low - side.start, high - side.start) for (low, high), side in zip(shared, some, strict=True))
            for some in (own, box)
        )
        result[target] = values[source]
    return result


def label_layers(masks: Mapping[str, Mask], size: tuple[int, ...]) -> tuple[list[np.ndarray], dict[str, int]]:
    """Pack `masks` into label maps of `size`, in which the n-th structure has the value n.

    Returns the label maps and each structure's layer. A structure goes into the first layer where it overlaps no other.
    """
    dtype = np.uint8 if len(masks) < 256 else np.uint16
    layers, places = [np.zeros(size, dtype, order="F")], {}
    for value, (name, mask) in enumerate(masks.items(), 1):
        free = (place for place, layer in enumerate(layers) if not layer[mask.box][mask.voxels].any())
        places[name] = next(free, len(layers))
        if places[name] == len(layers):
            layers.append(np.zeros_like(layers[0]))
        layers[places[name]][mask.box][mask.voxels] = value
    return layers, places
