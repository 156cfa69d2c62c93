"""Reading an image with all its channels, as a model takes it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..geometry.grids import Geometry, Unit
from ..io.files import PathLike
from ..io.images.itk import OpenImage
from ..io.images.reader import open_image

Source = PathLike | sitk.Image | Sequence[PathLike | sitk.Image]

_AIR, _BELOW_ANY_TISSUE = -1000, -1500  # Hounsfield units
_SAMPLES = 50_000
_MAX_SLICE_GAP = 10.0  # mm between two channels that are single slices


@dataclass(frozen=True, eq=False)
class Scan:
    """The pixels of all channels of one image, on one grid."""

    pixels: np.ndarray  # (channel, x, y[, z]); finite, read-only, in the file's own type and memory order
    geometry: Geometry
    name: str  # for messages

    @property
    def is_blank(self) -> bool:
        """Whether every channel is constant. A small sample decides it for nearly all images."""
        return all(some.min() == some.max() for channel in self.pixels for some in (subsample(channel, 100), channel))

    def refuse_if_blank(self) -> None:
        """Raise `InputError` if every channel is constant."""
        if self.is_blank:
            raise InputError(f"{self.name}: every pixel has the same value, so there is nothing to learn")


def read_scan(
    source: Source, *, unit: Unit | None = None, spacing_mm: float | None = None, keep_header: bool = False
) -> Scan:
    """Read an image. NaN, infinity and CT padding are replaced, and further channels are resampled to the first's grid.

    Args:
        source: A path or a SimpleITK image, or a sequence of them with one for each channel.
        unit: The model's unit. The default is the image's own.
        spacing_mm: The pixel size of a picture.
        keep_header: Ignore `spacing_mm` wherever the header has a spacing, even if that is a placeholder.

    Returns:
        The pixels and their geometry.

    Raises:
        InputError: If an image cannot be read, the channels cover different regions, or `spacing_mm` is needed and
            missing.
    """
    sources = [source] if isinstance(source, str | os.PathLike | sitk.Image) else source
    if not isinstance(sources, Sequence) or not sources:
        raise InputError(f"expected a path, a SimpleITK image or a list of them, not {type(source).__name__}")
    first, *others = (_open(one, spacing_mm) for one in sources)
    geometry = first.grid.geometry(first.name, unit, None if keep_header and first.grid.unit == "mm" else spacing_mm)
    channels = [_without_fill_values(first.read_pixels()), *(_resampled_to(first, other) for other in others)]
    pixels = channels[0][None] if not others else np.stack(channels)
    pixels.flags.writeable = False
    return Scan(pixels, geometry, first.name)


def subsample(pixels: np.ndarray, count: int = _SAMPLES) -> np.ndarray:
    """About `count` voxels on an even grid, as a view."""
    step = max(round((pixels.size / count) ** (1 / pixels.ndim)), 1)
    return pixels[(slice(None, None, step),) * pixels.ndim]


def _open(source: PathLike | sitk.Image, spacing_mm: float | None) -> OpenImage:
    image = open_image(source)
    if isinstance(source, sitk.Image) and spacing_mm is not None and len(image.grid.size) == 2:
        return replace(image, grid=replace(image.grid, unit="px"))  # a picture, whose spacing is only its DPI
    return image


def _without_fill_values(pixels: np.ndarray) -> np.ndarray:
    """Replace NaN by the lowest finite value, infinities by the finite extremes, and CT padding by air."""
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        finite = np.isfinite(pixels)
        low, high = pixels.min(where=finite, initial=np.inf), pixels.max(where=finite, initial=-np.inf)
        low, high = (low, high) if low <= high else (0, 0)
        pixels = np.nan_to_num(pixels, nan=low, neginf=low, posinf=high)
    if pixels.dtype.kind != "u" and pixels.itemsize > 1 and _has_ct_padding(subsample(pixels)):
        pixels = np.where(pixels < _BELOW_ANY_TISSUE, pixels.dtype.type(_AIR), pixels)
    return pixels


def _has_ct_padding(values: np.ndarray) -> bool:
    """Whether the minimum is a padding value: below any tissue, frequent, and with almost no other value as low.

    Scanners fill the corners outside their field of view with such a value.
    """
    if (lowest := values.min()) >= _BELOW_ANY_TISSUE:
        return False
    rest = values[values > lowest]
    return 0 < rest.size < 0.999 * values.size and np.mean(rest < _BELOW_ANY_TISSUE) < 0.05


def _resampled_to(first: OpenImage, other: OpenImage) -> np.ndarray:
    target, own = first.grid.geometry(first.name), other.grid.geometry(other.name)
    mismatch = InputError(f"{other.name}: does not cover the same place as {first.name}, the first channel")
    if (own.unit, own.dimension) != (target.unit, target.dimension) or (own.unit == "px" and own.size != target.size):
        raise mismatch
    to_own = np.linalg.solve(own.affine, target.affine)
    own_axes, target_axes = (np.diff(one.to_physical(np.eye(own.dimension)), axis=0) for one in (own, target))
    is_same_plane = own.unit == "px" or np.allclose(own_axes, target_axes, atol=0.01)
    if own.normal is not None and is_same_plane:
        gap = own.normal @ (own.to_physical([[0, 0]]) - target.to_physical([[0, 0]]))[0]
        is_same_plane = abs(gap) <= _MAX_SLICE_GAP
    if not is_same_plane or not own.contains(target.from_index((np.array(target.size) - 1) / 2)):
        raise mismatch
    pixels = _without_fill_values(other.read_pixels())
    if own.size == target.size and np.all(np.abs(to_own - np.eye(len(to_own))) @ (*own.size, 1) < 0.01):
        return pixels
    from scipy.ndimage import affine_transform

    return affine_transform(pixels, to_own, output_shape=target.size, output=np.float32, order=1, mode="nearest")
