"""An image with all its channels, as a model takes it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from .files import PathLike
from .geometry import Geometry, Unit
from .images import open_image

Source = PathLike | sitk.Image | Sequence[PathLike | sitk.Image]


@dataclass(frozen=True, eq=False)
class Scan:
    pixels: np.ndarray  # (channel, x, y[, z]); finite, read-only, in the file's own type and memory order
    geometry: Geometry
    name: str  # for messages


def read_scan(source: Source, *, unit: Unit | None = None, spacing_mm: float | None = None) -> Scan:
    """Read a path or a SimpleITK image, or one of them for each channel, for a model of that unit."""
    images = [open_image(one) for one in ([source] if isinstance(source, str | os.PathLike | sitk.Image) else source)]
    first = images[0]
    geometry = first.grid.geometry(first.name, unit, spacing_mm)
    channels = [image.read_pixels() for image in images]
    pixels = channels[0][None] if len(channels) == 1 else np.stack(channels)
    pixels.flags.writeable = False
    return Scan(pixels, geometry, first.name)
