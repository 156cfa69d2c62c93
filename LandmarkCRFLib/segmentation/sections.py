"""Segmenting a structure of a volume in radial sections: planes through its centre that share its shortest axis.

A network that was trained on the middle slices has never seen a slice that grazes a structure or misses it. But each
radial section cuts the structure through the middle, and shows both of its ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from scipy.ndimage import map_coordinates

from ..data.scan import Scan
from ..data.slice_stack import SliceStack
from ..geometry.grids import Geometry
from ..geometry.masks import Box
from ..geometry.procrustes import planar_rotation
from .patch_inference import PatchInference
from .patches import patch_box, patch_to_index
from .placement import Placement, PlacementModel
from .projection import ProbabilityMap
from .schemas import GrowthConfig, PatchConfig, SectionConfig
from .structures import Structure


def placement_in_volume(
    model: PlacementModel, stack: SliceStack, points: np.ndarray, landmark: int, tilt_prior: float
) -> Placement:
    """The pose of a two-dimensional patch in a volume. Its first axis is the normal of the other two.

    It is the pose within the slices, tilted to follow the depths of the landmark's neighbours. They are fitted by ridge
    regression, in which `tilt_prior` is the distance of a neighbour at the landmark's own depth in each direction.
    """
    flat, depths = stack.to_slice(points)
    centre, axes = model.place(flat, landmark)
    near = model.neighbourhood(flat, landmark)
    offsets, rises = flat[near] - flat[near].mean(0), depths[near] - depths[near].mean()
    slope = np.linalg.solve(offsets.T @ offsets + tilt_prior**2 * np.eye(2), offsets.T @ rises)
    corners = centre + np.vstack([np.zeros(2), axes.T])
    origin, *ends = stack.to_volume(corners, depths[landmark] + (corners - flat[landmark]) @ slope)
    first, second = ends - origin
    normal = np.cross(first, second)
    directions = np.column_stack([normal, first, np.cross(normal, first)])
    return Placement(origin, directions / np.linalg.norm(directions, axis=0) * np.linalg.norm(axes[:, 0]))


@dataclass(frozen=True)
class Sections:
    """A three-dimensional patch at `placement`, rotated in equal steps by up to a quarter turn either way.

    The rotation takes its `radial` axis towards its `normal` one, and leaves the third.
    """

    placement: Placement
    patch: PatchConfig
    config: SectionConfig

    @property
    def normal(self) -> int:
        """The patch's axis across a section."""
        return self.config.normal

    @property
    def count(self) -> int:
        """The number of sections."""
        return self.config.count

    @property
    def radial(self) -> int:
        """The longer of the patch's axes within a section."""
        return max((axis for axis in range(3) if axis != self.normal), key=lambda axis: self.patch.half_extent[axis])

    def segment(
        self, scan: Scan, inference: PatchInference, growth: GrowthConfig, quantiles: np.ndarray
    ) -> ProbabilityMap | None:
        """Predict each section with the same `quantiles`, and join them. None if they miss the image."""
        growth = msgspec.structs.replace(growth, steps=self.config.growth_steps)
        empty = np.zeros(self.patch.size), np.ones(3)
        found = inference.predict(scan, self.placements(), growth, self.normal, quantiles)
        probabilities, zooms = zip(*(found.get(k, empty)[:2] for k in range(self.count)), strict=True)
        joined = self.on_grid(probabilities, np.array(zooms), scan.geometry)
        return joined and ProbabilityMap.of(*joined, inference.projection)

    def placements(self) -> list[Placement]:
        """The pose of each rotated patch. None is turned further than 90 degrees, which would mirror it."""
        poses, plane = [], np.ix_([self.radial, self.normal], [self.radial, self.normal])
        for angle in np.pi * (np.arange(self.count) / self.count - 0.5):
            rotation = np.eye(3)
            rotation[plane] = planar_rotation(angle)
            poses.append(Placement(self.placement.centre, self.placement.axes @ rotation))
        return poses

    def on_grid(
        self, probabilities: Sequence[np.ndarray], zooms: np.ndarray, geometry: Geometry
    ) -> tuple[Box, np.ndarray] | None:
        """Interpolate between the patches' middle planes, in cylindrical coordinates.

        Args:
            probabilities: Those of each patch.
            zooms: The factors (patch, axis) by which each was enlarged.
            geometry: The volume's.

        Returns:
            A box of the volume, and the probabilities in it. None if the sections miss the volume.
        """
        axial = 3 - self.normal - self.radial
        order, spacing = [self.normal, self.radial, axial], np.array(self.patch.spacing)
        reach = (self.patch.half_extent * zooms.max(0))[order]
        # Every section on one grid, and then the first again as it looks after half a turn.
        counts = np.ceil(reach[1:] / spacing[order[1:]])
        steps = np.stack(np.meshgrid(*(np.arange(-count, count + 1) for count in counts), indexing="ij"), -1)
        steps = np.insert(steps, 0, 0, -1)
        middle = (np.array(self.patch.size)[order] - 1) / 2
        planes = [
            map_coordinates(values.transpose(order), np.moveaxis(steps / zoom[order] + middle, -1, 0), order=1)
            for values, zoom in zip(probabilities, zooms, strict=True)
        ]
        planes.append(planes[0][::-1])

        to_index = patch_to_index(Placement(self.placement.centre, self.placement.axes[:, order]), geometry)
        used = np.abs(steps[np.max(planes, 0) > 0.02]).max(0, initial=0) + 1
        if (box := patch_box(to_index, (used * spacing[order])[[1, 1, 2]], geometry)) is None:
            return None
        offsets = np.moveaxis(np.mgrid[box], 0, -1) - to_index[:, -1]
        across, along, height = np.moveaxis(offsets @ np.linalg.inv(to_index[:, :-1]).T, -1, 0)
        side = np.where(along < 0, -1, 1)
        angle, radius = np.arctan2(side * across, side * along), side * np.hypot(across, along)
        indices = [(angle / np.pi + 0.5) * self.count, radius / spacing[self.radial], height / spacing[axial]]
        indices[1:] = [index + count for index, count in zip(indices[1:], counts, strict=True)]
        return box, map_coordinates(np.array(planes), indices, order=1)


def as_thin_slab(patch: PatchConfig) -> PatchConfig:
    """A two-dimensional patch with a first axis of one voxel."""
    return msgspec.structs.replace(patch, size=(1, *patch.size), spacing=(min(patch.spacing), *patch.spacing))


def slab_normal(structures: Sequence[Structure], model: PlacementModel) -> int | None:
    """The patch's axis along which the images of most `structures` cut them off at both ends, or None."""
    votes = np.zeros(3)
    for one in structures:
        is_cut = [side == slice(0, length) for side, length in zip(one.mask.box, one.geometry.size, strict=True)]
        steps = patch_to_index(model.place(one.points, one.landmark), one.geometry)[:, :-1]
        votes[np.abs(steps).argmax(1)[is_cut]] += 1
    return int(votes.argmax()) if votes.max() > len(structures) / 2 else None
