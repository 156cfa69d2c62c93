"""Every choice of a segmenter's training, derived from the masks. docs/segmentation.md explains each value."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from msgspec import Meta
from scipy.ndimage import label

from ..components import Schema
from ..errors import InputError
from ..settings import Chooser, as_toml, checked_settings
from .placement import PlacementModel
from .schemas import MemberCount, PatchConfig, PatchSize, QuantileCount, Spacing, VNetConfig, Widths
from .structures import Structure

_TARGET_PATCH_VOXELS = {2: 16_000, 3: 64_000}
_SECONDS = 180.0  # with tens of cases, longer training gains next to nothing


class SegmenterPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of one training run. Lengths are in the data set's unit, and angles in degrees."""

    effort: Annotated[float, Meta(ge=0.001, le=100)]
    seconds: Annotated[float, Meta(gt=0, le=1e6)]
    steps: Annotated[int, Meta(ge=0, le=100_000_000)]
    members: MemberCount

    spacing: Spacing
    patch: PatchSize
    quantiles: QuantileCount
    one_piece: bool  # keep only a mask's largest connected component

    rotation: Annotated[float, Meta(ge=0, le=180)]
    shift: Annotated[float, Meta(ge=0, lt=1e9)]
    scaling: Annotated[float, Meta(ge=1, le=2)]
    contrast: Annotated[float, Meta(ge=0, le=1)]
    mirror: bool

    widths: Widths
    depth: Annotated[int, Meta(ge=1, le=4)]
    batch: Annotated[int, Meta(ge=2, le=256)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]

    def __post_init__(self) -> None:
        self.patch_config()  # refuses an impossible patch

    def patch_config(self) -> PatchConfig:
        """The patch's grid. Raises InputError if `patch` is too large, or has other axes than `spacing`."""
        return PatchConfig(self.patch, self.spacing)

    def vnet_config(self, mirror_axes: tuple[int, ...]) -> VNetConfig:
        """The architecture. Each level halves an axis unless it is short already, or much coarser than the others."""
        size, spacing, strides = np.array(self.patch), np.array(self.spacing), []
        for _ in self.widths:
            stride = np.where((size >= 4) & (spacing < 2.5 * spacing.min()), 2, 1)
            size, spacing = -(-size // stride), spacing * stride
            strides.append(tuple(stride.tolist()))
        depths = tuple(self.depth + (level > 0) for level in range(len(strides)))
        return VNetConfig(self.members, self.widths, tuple(strides), depths, mirror_axes)

    def describe(self) -> str:
        """The plan as TOML, whose lines can be copied into a settings file."""
        return as_toml(msgspec.structs.asdict(self))


class TrainingRecord(Schema, frozen=True):
    """How a segmenter was trained. Segmenting does not read it. Changing the plan's fields needs a higher `VERSION`."""

    FORMAT: ClassVar[str] = "segmenter-training"

    plan: SegmenterPlan
    steps: int  # that training took


def checked(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """`settings` converted to the plan's types. Raises SettingError for an unknown name or a value out of range."""
    return checked_settings(settings or {}, {each.name: each.type for each in msgspec.structs.fields(SegmenterPlan)})


def make_plan(structures: Sequence[Structure], placement: PlacementModel, given: Mapping[str, Any]) -> SegmenterPlan:
    """Derive the plan from the training masks.

    Args:
        structures: The training masks.
        placement: Gives the axes along which they are measured.
        given: The `checked` settings. Each replaces a rule's value, and later rules use it.

    Raises:
        InputError: If the given spacing or patch does not suit the images' dimension, or the patch is too large.
    """
    choose = Chooser(given)
    dimension = placement.mean_shape.shape[1]
    is_2d = dimension == 2
    effort = choose("effort", 1.0)
    choose("seconds", _SECONDS * effort)
    choose("steps", 0)
    choose("members", 1)

    radii, spacings = np.array([_radius_and_spacing(one, placement) for one in structures]).transpose(1, 0, 2)
    shift = choose("shift", 0.08 * float(np.median(radii.max(1))))
    image_spacing = np.median(spacings, axis=0)
    extent = 2 * (np.percentile(radii, 98, axis=0) + np.maximum(2 * shift, image_spacing))
    spacing = choose("spacing", tuple(_coarsened(image_spacing, extent, _TARGET_PATCH_VOXELS[dimension])))
    if len(spacing) != dimension:
        raise InputError(f"the setting 'spacing' needs {dimension} numbers, not {len(spacing)}")
    choose("patch", tuple(max(4, 2 * int(np.ceil(voxels / 2))) for voxels in extent / spacing))
    choose("quantiles", 5)
    choose("one_piece", bool(np.mean([_is_connected(structure) for structure in structures]) >= 0.9))

    choose("rotation", 10.0)
    choose("scaling", 1.12)
    choose("contrast", 0.3)
    choose("mirror", True)
    choose("widths", (32, 48, 64, 64) if is_2d else (32, 48, 64))
    choose("depth", 1)
    choose("batch", 8 if is_2d else 4)
    choose("learning_rate", 0.01)
    return SegmenterPlan(**choose.values)


def _radius_and_spacing(structure: Structure, placement: PlacementModel) -> tuple[np.ndarray, np.ndarray]:
    """Along each axis of the patch: the mask's extent from the centre, without outliers, and the image's spacing."""
    radius = np.percentile(np.abs(placement.to_patch(structure, structure.mask.indices())), 99.9, axis=0)
    axes = placement.place(structure.points, structure.landmark).axes
    return radius, 1 / np.linalg.norm(np.linalg.solve(structure.geometry.affine[:-1, :-1], axes), axis=0)


def _coarsened(spacing: np.ndarray, extent: np.ndarray, max_voxels: int) -> np.ndarray:
    """`spacing`, increased along its finest axes first until `extent` takes at most `max_voxels`."""
    while np.prod(extent / spacing) > max_voxels:
        spacing = np.maximum(spacing, 1.02 * spacing.min())
    return spacing


def _is_connected(structure: Structure) -> bool:
    """Whether the largest connected component holds 95 % of the mask."""
    sizes = np.bincount(label(structure.mask.voxels, np.ones((3,) * structure.geometry.dimension))[0].ravel())[1:]
    return sizes.max() >= 0.95 * sizes.sum()
