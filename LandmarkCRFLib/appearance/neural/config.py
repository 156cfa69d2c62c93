"""A network's sizes and constants, and the grids that it reads and writes. A *cell* is a grid point of its heatmaps."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ...components import Schema
from ..plan import HypothesisCount, Patch, Stages, Widths
from ..view import View
from ..working_image import Length, WorkingImage


class NetworkConfig(Schema, frozen=True):
    """The layers that follow from these sizes are part of the version; see `architectures.py`."""

    FORMAT = "heatmap-network"

    landmarks: int
    channels: int
    spacing: Length  # of the cells
    downsampling: Literal[2, 4]  # input voxels along a cell's edge
    level: Annotated[int, Meta(ge=0)]  # of the working image, where it has that one
    patch: Patch  # in cells
    widths: Widths
    stages: Stages
    hypotheses: HypothesisCount
    max_window: Annotated[float, Meta(ge=1, le=64)]  # an image of more patches than this is read in sliding windows
    window_stride: Annotated[float, Meta(ge=0.01, le=1)] = 1 / 3  # as a share of a window (thesis 8.2.1)
    window_floor: Annotated[float, Meta(gt=0)] = 0.01  # added to the Hann weights with which windows are blended
    input_gain: float = 4.0  # intensities of 0..1 are multiplied by this and centred
    logit_gain: float = 4.0  # logits must spread over some 20 units, which small steps would take long to reach
    peak_depth: float = 8.0  # logits further below a peak are barely trained, and are clipped to fit its position
    log_chance_range: tuple[float, float] = (-30.0, -1e-6)  # of a hypothesis

    @property
    def dimension(self) -> int:
        """2 or 3."""
        return len(self.patch)

    def input_for(self, image: WorkingImage, cells: View) -> np.ndarray:
        """The input (plane, *voxels) for `cells`: a mask of the image, then its channels. All are zero outside it."""
        shape = tuple(length * self.downsampling for length in cells.shape)
        voxels = replace(cells, shape=shape, steps=cells.steps / self.downsampling)
        values, inside = voxels.sample(image, min(self.level, len(image.levels) - 1))
        planes = np.empty((1 + len(values), *inside.shape), np.float32)
        planes[0] = inside
        np.multiply(self.input_gain * values - self.input_gain / 2, planes[0], out=planes[1:])
        return planes.reshape(-1, *shape)
