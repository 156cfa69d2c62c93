"""Writing text, an image or masks to a file, each in its format."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol, runtime_checkable

import SimpleITK as sitk

from ..geometry.grids import Geometry
from ..geometry.masks import Mask
from .annotations.mask_files import write_masks
from .images.writer import write_image


@runtime_checkable
class ImageMasks(Protocol):
    """Named masks with their image's geometry, such as `data.masks.Masks`."""

    geometry: Geometry

    def items(self) -> Iterable[tuple[str, Mask]]:
        """Each structure's name and mask."""


Content = str | sitk.Image | ImageMasks


def write_content(content: Content | Iterator[str], path: Path) -> None:
    """Write an image, masks, text or chunks of text to `path`. Call it within `atomic_write`."""
    if isinstance(content, sitk.Image):
        write_image(content, path)
    elif isinstance(content, ImageMasks):
        write_masks(dict(content.items()), content.geometry, path)
    else:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines([content] if isinstance(content, str) else content)
