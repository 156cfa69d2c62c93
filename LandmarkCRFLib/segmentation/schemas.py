"""The stored configuration of each stage of a segmenter. Needs no torch.

Defaults apply to new training only. To add, remove or reinterpret a field, raise the schema's `VERSION` and add a
conversion to `migrations.py`. Lengths are in the data set's unit.
"""

from math import prod
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ..components import Schema
from ..errors import InputError
from ..geometry.grids import Unit
from ..geometry.pixel_scale import PixelScale
from ..geometry.planes import SliceAxes, require_orthonormal
from ..names import has_control_character, name_key

MAX_PATCH_VOXELS = 4_000_000

PatchSize = tuple[Annotated[int, Meta(ge=4, le=2048)], ...]
Spacing = Annotated[tuple[Annotated[float, Meta(gt=1e-9, lt=1e9)], ...], Meta(min_length=2, max_length=3)]
Widths = Annotated[tuple[Annotated[int, Meta(ge=4, le=512)], ...], Meta(min_length=1, max_length=6)]
MemberCount = Annotated[int, Meta(ge=1, le=16)]
QuantileCount = Annotated[int, Meta(ge=2, le=100)]
_Names = Annotated[tuple[str, ...], Meta(min_length=1)]


class SegmenterConfig(Schema, frozen=True):
    """The root of a segmenter's file: what it segments, and in which images."""

    FORMAT: ClassVar[str] = "landmarkcrf-segmenter"
    VERSION: ClassVar[int] = 2

    names: _Names  # of the structures
    landmarks: _Names  # those names, and any other landmarks that orient the patches
    channels: _Names
    unit: Unit
    plane: SliceAxes | None  # the mean plane of the training slices, which gives a slice its frame
    pixel_scale: PixelScale

    def __post_init__(self) -> None:
        require_orthonormal(self.plane)
        distinct = len(set(map(name_key, self.landmarks))) == len(self.landmarks)
        if not (distinct and set(self.names) <= set(self.landmarks)) or any(map(has_control_character, self.landmarks)):
            raise ValueError("its structures' names are wrong")


class PlacementConfig(Schema, frozen=True):
    """How a patch's pose follows from the landmarks."""

    FORMAT: ClassVar[str] = "patch-placement"

    scale_with_landmarks: bool  # whether patches grow with the distance between the landmarks
    neighbours: Annotated[int, Meta(ge=0, le=1000)] = 2  # the nearest placed landmarks that the pose is fitted to
    max_residual: Annotated[float, Meta(ge=0)] = 0.35  # of that fit, relative to the neighbourhood's size
    max_pair_scale: Annotated[float, Meta(ge=1)] = 2.0  # two points fit any pose, so their scale is limited instead
    collinear: float = 0.03  # see `pose_of`


class PatchConfig(Schema, frozen=True):
    """The patch's grid, and how the image is resampled onto it."""

    FORMAT: ClassVar[str] = "patch-sampling"

    size: PatchSize  # voxels along each axis
    spacing: Spacing
    # The image is decimated by floor(patch spacing / image spacing + decimation_slack) along each of its axes,
    # after a Gaussian whose sigma is antialiasing * sqrt(factor**2 - 1) image voxels.
    decimation_slack: Annotated[float, Meta(ge=0, le=1)] = 0.1
    antialiasing: Annotated[float, Meta(ge=0, le=2)] = 0.4
    inside_margin: Annotated[float, Meta(ge=0, le=100)] = 0.25  # voxels beyond the border that count as inside

    def __post_init__(self) -> None:
        if len(self.size) != len(self.spacing) or prod(self.size) > MAX_PATCH_VOXELS:
            raise InputError(
                f"the patch needs {len(self.spacing)} sides and at most {MAX_PATCH_VOXELS:,} voxels, "
                f"unlike {list(self.size)}"
            )

    @property
    def dimension(self) -> int:
        """2 or 3."""
        return len(self.size)

    @property
    def half_extent(self) -> np.ndarray:
        """The distance from the patch's centre to its outermost voxels' centres, along each axis."""
        return (np.array(self.size) - 1) / 2 * self.spacing


class HistogramConfig(Schema, frozen=True):
    """Which quantiles of a patch are matched to the reference."""

    FORMAT: ClassVar[str] = "histogram-matching"

    quantiles: QuantileCount  # evenly spaced from tail_fraction to 1 - tail_fraction
    tail_fraction: Annotated[float, Meta(ge=0, lt=0.5)] = 0.005  # of the values at either end, which are clipped
    max_samples: Annotated[int, Meta(ge=1)] = 8000  # larger patches are subsampled to estimate the quantiles


class VNetConfig(Schema, frozen=True):
    """The networks of the ensemble, their input and the test-time augmentation."""

    FORMAT: ClassVar[str] = "vnet-ensemble"

    members: MemberCount
    widths: Widths  # channels of each level
    strides: tuple[tuple[Annotated[int, Meta(ge=1, le=2)], ...], ...]  # of each level, along each axis
    depths: tuple[Annotated[int, Meta(ge=1, le=5)], ...]  # convolutions in each level's residual block
    mirror_axes: tuple[int, ...]  # the patch is also predicted flipped along all of these at once
    coordinate_scale: Annotated[float, Meta(ge=0, le=100)] = 2.0  # the coordinate channels run from minus this to this
    norm_epsilon: Annotated[float, Meta(gt=0, le=1)] = 1e-5  # of batch normalization


class GrowthConfig(Schema, frozen=True):
    """How a patch is enlarged along the axes at whose ends the mask reaches its border."""

    FORMAT: ClassVar[str] = "patch-growth"

    factor: Annotated[float, Meta(gt=1, le=2)] = 1.25
    steps: Annotated[int, Meta(ge=0, le=20)] = 5


class SectionConfig(Schema, frozen=True):
    """How a network that has seen only slices or central slabs of a structure segments all of it."""

    FORMAT: ClassVar[str] = "radial-sections"

    normal: Annotated[int, Meta(ge=0, le=2)]  # the patch's axis across the slabs; 0 for slices
    count: Annotated[int, Meta(ge=2, le=90)] = 12
    tilt_prior: Annotated[float, Meta(gt=0, le=100)] = 0.5  # in patch half-lengths; see `placement_in_volume`
    growth_steps: Annotated[int, Meta(ge=0, le=20)] = 5  # in place of `GrowthConfig.steps`


class ProjectionConfig(Schema, frozen=True):
    """How probabilities on the image's grid become a mask."""

    FORMAT: ClassVar[str] = "mask-projection"

    keep_largest_component: bool
    threshold: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    connectivity: Annotated[int, Meta(ge=1, le=3)] = 3  # voxels are connected if they differ along at most so many axes


class MeasureConfig(Schema, frozen=True):
    """How a mask's mean height is measured."""

    FORMAT: ClassVar[str] = "mask-measures"

    footprint_samples: Annotated[int, Meta(ge=1, le=256)] = 64  # across the mask, along each axis
    min_anisotropy: Annotated[float, Meta(ge=0.001, le=100)] = 0.25  # see `orientation.mean_rotation`
