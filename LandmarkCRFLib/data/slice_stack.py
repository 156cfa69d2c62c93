"""A volume as a stack of slices, for a model or a segmenter that was trained on slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.grids import Geometry, Grid
from ..geometry.planes import SliceAxes
from .scan import Scan


@dataclass(frozen=True, eq=False)
class SliceStack:
    """A volume's own slices across one index axis.

    A point of the volume is a point in `slice_geometry`, which all slices share, and a *depth*: its continuous index
    along that axis.
    """

    volume: Geometry
    axis: int
    plane: SliceAxes | None  # gives the slices their frame

    @classmethod
    def nearest_to(cls, plane: SliceAxes | None, volume: Geometry) -> list["SliceStack"]:
        """The stack whose slices are most nearly parallel to `plane`, or all three if that is unknown."""
        if plane is None:
            return [cls(volume, axis, None) for axis in range(3)]
        normals = np.linalg.inv(volume.affine[:-1, :-1])
        cosines = np.abs(normals @ np.cross(*plane)) / np.linalg.norm(normals, axis=1)
        return [cls(volume, int(cosines.argmax()), plane)]

    @property
    def count(self) -> int:
        """The number of slices."""
        return self.volume.size[self.axis]

    @property
    def gap(self) -> float:
        """The length of one unit of depth."""
        return float(self.volume.spacing[self.axis])

    @cached_property
    def slice_geometry(self) -> Geometry:
        """That of the first slice."""
        size = tuple(np.delete(self.volume.size, self.axis).tolist())
        return Grid(size, np.delete(self.volume.affine[:-1], self.axis, 1), "mm").geometry("").aligned_to(self.plane)

    def to_slice(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split `points` (n, 3) of the volume's frame into points (n, 2) of the slices' frame, and depths."""
        indices = self.volume.to_index(points)
        return self.slice_geometry.from_index(np.delete(indices, self.axis, 1)), indices[:, self.axis]

    def to_volume(self, points: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """The inverse of `to_slice`."""
        return self.volume.from_index(np.insert(self.slice_geometry.to_index(points), self.axis, depths, 1))

    def pixels(self, scan: Scan) -> np.ndarray:
        """The volume's pixels as a view (depth, channel, x, y)."""
        return np.moveaxis(scan.pixels, self.axis + 1, 0)

    def flat_slice(self, scan: Scan, depth: int) -> Scan:
        """One slice of the volume `scan`."""
        return Scan(self.pixels(scan)[depth], self.slice_geometry, scan.name)

    def curved_slice(self, scan: Scan, surface: "Surface") -> Scan:
        """A curved planar reformation: the volume `scan`, interpolated linearly in depth on `surface`."""
        from scipy.ndimage import zoom

        size, pixels = np.array(self.slice_geometry.size), self.pixels(scan)
        nodes = np.stack(np.meshgrid(*map(_nodes, size), indexing="ij"), -1)
        coarse = surface.depths_at(self.slice_geometry.from_index(nodes)).astype(np.float32)
        depths = zoom(coarse, size / coarse.shape, order=1, mode="nearest")
        first = np.clip(depths, 0, self.count - 2).astype(np.intp)
        near, far = (np.take_along_axis(pixels, (first + step)[None, None], 0)[0].astype(float) for step in (0, 1))
        return Scan(near + (far - near) * (depths - first), self.slice_geometry, scan.name)


def _nodes(length: int) -> np.ndarray:
    """A surface is smooth, so it is computed at only these indices of an axis."""
    return np.linspace(0, length - 1, min(length, 100))


@dataclass(frozen=True, eq=False)
class Surface:
    """A depth for every point of the slices' frame, by inverse distance weighting of the depths at `points`."""

    points: np.ndarray  # (n, 2), with n > 0
    depths: np.ndarray
    smoothing: float  # the length below which it does not follow single points

    def depths_at(self, points: np.ndarray) -> np.ndarray:
        """The depth at each of `points` (..., 2)."""
        weights = (np.square(points[..., None, :] - self.points).sum(-1) + self.smoothing**2) ** -2
        return weights @ self.depths / weights.sum(-1)
