"""What a network is like, and the grids that it reads and writes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..view import View
from ..working_image import WorkingImage

Architecture = Literal["unet", "cpm", "joint"]


@dataclass(frozen=True)
class Design:
    """A cell is a grid point of the heatmaps."""

    architecture: Architecture
    count: int  # of landmarks
    channels: int
    spacing: float  # of the cells
    downsampling: int  # input voxels along a cell's edge
    level: int  # of the working image, where it has that one
    patch: tuple[int, ...]  # in cells
    widths: tuple[int, ...]
    stages: int
    hypotheses: int

    @property
    def dimension(self) -> int:
        return len(self.patch)

    def input_for(self, image: WorkingImage, cells: View) -> np.ndarray:
        """Whether each voxel is inside the image, then the image's channels. All are zero outside, as padding is."""
        shape = tuple(length * self.downsampling for length in cells.shape)
        voxels = replace(cells, shape=shape, steps=cells.steps / self.downsampling)
        values, inside = voxels.sample(image, min(self.level, len(image.levels) - 1))
        planes = np.empty((1 + len(values), *inside.shape), np.float32)
        planes[0] = inside
        np.multiply(4 * values - 2, planes[0], out=planes[1:])
        return planes.reshape(-1, *shape)


def window_of(view: View, start: np.ndarray, shape: tuple[int, ...]) -> View:
    return replace(view, shape=shape, origin=view.to_frame(start))
