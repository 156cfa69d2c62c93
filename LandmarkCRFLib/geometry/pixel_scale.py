"""The pixel size of a model's training pictures, and how other pixel sizes compare with it."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from .grids import Geometry
from .procrustes import mean_shape

_TOLERANCE = 0.1


class PixelScale(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Stored with a model or a segmenter."""

    mm_per_unit: Annotated[float, msgspec.Meta(gt=0)] | None  # the median of the training cases, if all have one
    tolerance: Annotated[float, msgspec.Meta(ge=0)]  # an image is rescaled if the log of its pixel size differs by more
    replaces_placeholders: bool  # for the unit mm: whether `spacing_mm` overrides a header's placeholder

    @classmethod
    def fit(cls, geometries: Sequence[Geometry], shapes: np.ndarray) -> "PixelScale":
        """Learn it from the training cases, whose landmarks `shapes` holds as (case, landmark, axis).

        If the shapes vary less in pixels than in millimetres, as where each specimen was zoomed to fill its picture,
        then the tolerance covers all of their pixel sizes.
        """
        if not all(each.mm_per_unit for each in geometries):
            return cls(None, _TOLERANCE, True)
        sizes = np.array([each.mm_per_unit for each in geometries], float)
        median, tolerance = float(np.median(sizes)), _TOLERANCE
        offsets, has_size = np.log(sizes / median), np.isfinite(shapes[..., 0]).sum(1) >= 2
        if np.abs(offsets).max() > tolerance and has_size.any():
            in_pixels = np.log([pose.scale for pose in mean_shape(shapes[has_size])[1]])
            if np.var(in_pixels) < np.var(in_pixels + offsets[has_size]):
                tolerance += float(np.abs(offsets).max())
        return cls(median, tolerance, True)

    def magnification(self, geometry: Geometry) -> float:
        """How much larger an image shows things than the training cases did; 1 if unknown or within the tolerance."""
        ratio = self.mm_per_unit / geometry.mm_per_unit if self.mm_per_unit and geometry.mm_per_unit else 1.0
        return ratio if abs(np.log(ratio)) > self.tolerance else 1.0

    def candidates(self, geometry: Geometry) -> list[Geometry]:
        """The image's possible geometries: without and with its unverified spacing, if that makes a difference."""
        if geometry.unverified_spacing is None or self.mm_per_unit is None:
            return [geometry]
        measured = geometry.with_unverified_spacing()
        is_same = self.magnification(measured) == 1 and np.log(measured.spacing).max() <= _TOLERANCE
        return [measured] if is_same else [geometry, measured]
