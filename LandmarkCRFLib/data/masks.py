"""The named masks of one image."""

from collections.abc import Iterator, Mapping

import numpy as np
import SimpleITK as sitk

from ..geometry.grids import Geometry
from ..geometry.masks import Mask, box_at
from ..io.annotations.mask_files import write_masks
from ..io.files import PathLike, atomic_write


class Masks(Mapping[str, Mask]):
    """The masks of one image's structures, by name. An absent structure has no entry.

    Args:
        geometry: The image's geometry.
        masks: The masks by name. Entries that are None are dropped.
    """

    def __init__(self, geometry: Geometry, masks: Mapping[str, Mask | None]) -> None:
        self.geometry = geometry
        self._masks = {name: mask for name, mask in masks.items() if mask is not None}

    def __getitem__(self, name: str) -> Mask:
        return self._masks[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._masks)

    def __len__(self) -> int:
        return len(self._masks)

    def __repr__(self) -> str:
        return f"<Masks of {list(self)}>"

    def image(self, name: str) -> sitk.Image:
        """One structure as an image.

        Args:
            name: The structure.

        Returns:
            An 8-bit image of zeros and ones on the image's grid, in its physical space.

        Raises:
            KeyError: If the structure is absent.
        """
        whole = box_at((0,) * self.geometry.dimension, self.geometry.size)
        return self.geometry.image_of(self[name].within(whole).view(np.uint8), self.geometry.affine)

    def save(self, path: PathLike) -> None:
        """Write all structures on the image's grid, as a file that Slicer opens as a segmentation.

        Args:
            path: The file, whose name ends in `.seg.nrrd`.

        Raises:
            InputError: If the name ends otherwise, or the file cannot be written.
        """
        with atomic_write(path) as temporary:
            write_masks(self, self.geometry, temporary, str(path))
