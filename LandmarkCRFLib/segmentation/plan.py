"""Every choice of a segmenter's training, derived from the masks. docs/segmentation.md explains each value."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from scipy.ndimage import label

from ..errors import InputError
from ..settings import Chooser, as_toml, checked_settings
from .layout import Layout, Structure, in_patch

MOST_PATCH_VOXELS = 4_000_000
_USUAL_PATCH_VOXELS = {2: 16_000, 3: 64_000}
_SECONDS = 180.0  # with tens of cases, longer training gains next to nothing

Length = Annotated[float, Meta(gt=1e-9, lt=1e9)]


class SegmenterPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Lengths are in the data set's unit, and angles in degrees."""

    effort: Annotated[float, Meta(ge=0.001, le=100)]
    seconds: Annotated[float, Meta(gt=0, le=1e6)]
    steps: Annotated[int, Meta(ge=0, le=100_000_000)]
    members: Annotated[int, Meta(ge=1, le=16)]

    spacing: Annotated[tuple[Length, ...], Meta(min_length=2, max_length=3)]
    patch: tuple[Annotated[int, Meta(ge=4, le=2048)], ...]
    quantiles: Annotated[int, Meta(ge=2, le=100)]
    one_piece: bool

    rotation: Annotated[float, Meta(ge=0, le=180)]
    shift: Annotated[float, Meta(ge=0, lt=1e9)]
    scaling: Annotated[float, Meta(ge=1, le=2)]
    contrast: Annotated[float, Meta(ge=0, le=1)]
    mirror: bool

    widths: Annotated[tuple[Annotated[int, Meta(ge=4, le=512)], ...], Meta(min_length=1, max_length=6)]
    depth: Annotated[int, Meta(ge=1, le=4)]
    batch: Annotated[int, Meta(ge=2, le=256)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]

    def __post_init__(self) -> None:
        if len(self.patch) != len(self.spacing) or prod(self.patch) > MOST_PATCH_VOXELS:
            raise InputError(
                f"the patch needs {len(self.spacing)} sides and at most {MOST_PATCH_VOXELS:,} voxels, "
                f"unlike {list(self.patch)}"
            )

    @property
    def half_size(self) -> np.ndarray:
        """From the patch's middle to its outermost voxels' centres."""
        return (np.array(self.patch) - 1) / 2 * self.spacing

    def describe(self) -> str:
        return as_toml(msgspec.structs.asdict(self))


def checked(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    return checked_settings(settings or {}, {each.name: each.type for each in msgspec.structs.fields(SegmenterPlan)})


def make_plan(structures: Sequence[Structure], layout: Layout, given: Mapping[str, Any]) -> SegmenterPlan:
    choose = Chooser(given)
    dimension = layout.shape.shape[1]
    flat = dimension == 2
    effort = choose("effort", 1.0)
    choose("seconds", _SECONDS * effort)
    choose("steps", 0)
    choose("members", 1)

    reaches, voxels = np.array([_measure(structure, layout) for structure in structures]).transpose(1, 0, 2)
    shift = choose("shift", 0.08 * float(np.median(reaches.max(1))))
    voxel = np.median(voxels, axis=0)
    size = 2 * (np.percentile(reaches, 98, axis=0) + np.maximum(2 * shift, voxel))
    spacing = choose("spacing", tuple(_coarsened(voxel, size, _USUAL_PATCH_VOXELS[dimension])))
    if len(spacing) != dimension:
        raise InputError(f"the setting 'spacing' needs {dimension} numbers, not {len(spacing)}")
    choose("patch", tuple(max(4, 2 * int(np.ceil(voxels / 2))) for voxels in size / spacing))
    choose("quantiles", 5)
    choose("one_piece", bool(np.mean([_is_one_piece(structure) for structure in structures]) >= 0.9))

    choose("rotation", 10.0)
    choose("scaling", 1.12)
    choose("contrast", 0.3)
    choose("mirror", True)
    choose("widths", (32, 48, 64, 64) if flat else (32, 48, 64))
    choose("depth", 1)
    choose("batch", 8 if flat else 4)
    choose("learning_rate", 0.01)
    return SegmenterPlan(**choose.values)


def _measure(structure: Structure, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Along each axis of the patch: how far the mask reaches, stray voxels aside, and the length of a voxel."""
    indices = structure.mask.indices()
    reach = np.percentile(np.abs(in_patch(structure, layout, indices)), 99.9, axis=0)
    axes = layout.place(structure.points, structure.landmark).axes
    return reach, 1 / np.linalg.norm(np.linalg.solve(structure.geometry.affine[:-1, :-1], axes), axis=0)


def _coarsened(spacing: np.ndarray, size: np.ndarray, most_voxels: int) -> np.ndarray:
    """The finest axes give way first."""
    while np.prod(size / spacing) > most_voxels:
        spacing = np.maximum(spacing, 1.02 * spacing.min())
    return spacing


def _is_one_piece(structure: Structure) -> bool:
    sizes = np.bincount(label(structure.mask.voxels, np.ones((3,) * structure.geometry.dimension))[0].ravel())[1:]
    return sizes.max() >= 0.95 * sizes.sum()
