"""Image grids, and the coordinate systems of points on them.

- *Index*: the continuous voxel index, in x, y(, z) order.
- *Frame*: the space that a model works in. LPS millimetres for a volume, in-plane millimetres for a single medical
  slice, and the index for the unit "px", unless `with_unverified_spacing` has made the pixels square.
- *Physical*: LPS coordinates, as ITK and Slicer place the image.
- *User*: those of tables and the Python API. The index for a picture (PNG, JPEG, TIFF, BMP), and otherwise LPS.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..errors import InputError
from .planes import SliceAxes, in_plane_axes, unit_normal

Unit = Literal["mm", "px"]

_BORDER_MARGIN = 0.05  # how far outside a point may be annotated, as a share of the image's longest side


@dataclass(frozen=True, eq=False)
class Geometry:
    """One image's grid and coordinate systems, for a model of one unit.

    Every conversion takes and returns an (n, k) array of points, and a row of NaN stays NaN. `from_user` and
    `from_physical` project onto the plane of a slice, and raise `InputError` for a wrong number of coordinates.
    """

    size: tuple[int, ...]
    affine: np.ndarray  # (D+1, D+1): voxel index -> frame
    unit: Unit
    mm_per_unit: float | None  # None for a picture of unknown pixel size
    frame_to_physical: np.ndarray  # (2 or 3, D+1): frame -> physical coordinates
    frame_to_user: np.ndarray  # (2 or 3, D+1): frame -> user coordinates
    # A header's spacing in mm that a frame in pixels does not use, because it may be a placeholder or is not square.
    unverified_spacing: tuple[float, ...] | None = None

    @property
    def dimension(self) -> int:
        """2 for a picture or a single slice, 3 for a volume."""
        return len(self.size)

    @property
    def user_dimension(self) -> int:
        """The number of user coordinates, which is 3 for a slice of a three-dimensional space."""
        return len(self.frame_to_user)

    @property
    def spacing(self) -> np.ndarray:
        """The length of a voxel along each index axis, in the frame's unit."""
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    @property
    def extent(self) -> np.ndarray:
        """The sides of the image's bounding box in the frame."""
        return np.abs(self.affine[:-1, :-1]) @ self.size

    @property
    def normal(self) -> np.ndarray | None:
        """The LPS normal of a slice in millimetres that lies in a three-dimensional space, and otherwise None."""
        is_slice = self.unit == "mm" and self.frame_to_user.shape == (3, 3)
        return unit_normal(self.frame_to_user[:, :2]) if is_slice else None

    def aligned_to(self, plane: SliceAxes | None) -> "Geometry":
        """The same slice with the axes of its frame taken from `plane`; see `in_plane_axes`. Others are unchanged."""
        if (normal := self.normal) is None:
            return self
        axes = self.frame_to_user[:, :2]
        change = in_plane_axes(normal, plane) @ (axes / np.linalg.norm(axes, axis=0))
        return self if np.allclose(change, np.eye(2), atol=1e-9) else self._reframed(change)

    def with_unverified_spacing(self) -> "Geometry":
        """The same image with `unverified_spacing` taken as true: in square pixels of the smallest of those sizes."""
        spacing = np.array(self.unverified_spacing)
        squared = self._reframed(np.diag(spacing / spacing.min()))
        return replace(squared, mm_per_unit=float(spacing.min()), unverified_spacing=None)

    def _reframed(self, change: np.ndarray) -> "Geometry":
        """The same image in a frame whose coordinates are `change` times the present ones."""
        forward = np.eye(self.dimension + 1)
        forward[:-1, :-1] = change
        back = np.linalg.inv(forward)
        return replace(
            self,
            affine=forward @ self.affine,
            frame_to_physical=self.frame_to_physical @ back,
            frame_to_user=self.frame_to_user @ back,
        )

    def to_index(self, points: ArrayLike) -> np.ndarray:
        """Convert frame coordinates to continuous voxel indices."""
        return _apply_inverse(self.affine[:-1], points)

    def from_index(self, indices: ArrayLike) -> np.ndarray:
        """Convert continuous voxel indices to frame coordinates."""
        return _apply(self.affine[:-1], indices)

    def to_user(self, points: ArrayLike) -> np.ndarray:
        """Convert frame coordinates to user coordinates."""
        return _apply(self.frame_to_user, points)

    def from_user(self, points: ArrayLike) -> np.ndarray:
        """Convert user coordinates to frame coordinates."""
        return _apply_inverse(self.frame_to_user, points)

    def to_physical(self, points: ArrayLike) -> np.ndarray:
        """Convert frame coordinates to three LPS coordinates. A two-dimensional image lies at z = 0."""
        matrix = np.zeros((3, self.dimension + 1))
        matrix[: len(self.frame_to_physical)] = self.frame_to_physical
        return _apply(matrix, points)

    def from_physical(self, points: ArrayLike) -> np.ndarray:
        """Convert LPS coordinates to frame coordinates."""
        return _apply_inverse(self.frame_to_physical, points)

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether each point in the frame lies within the outer faces of the image's voxels."""
        return self._distance_outside(points) <= 1e-6 * self.spacing.min()

    def far_outside(self, points: ArrayLike) -> np.ndarray:
        """Whether each point in the frame lies too far outside to be a guess at a landmark that the border cuts off."""
        return self._distance_outside(points) > _BORDER_MARGIN * np.max(self.spacing * self.size)

    def _distance_outside(self, points: ArrayLike) -> np.ndarray:
        size = np.array(self.size)
        return np.max((np.abs(self.to_index(points) - (size - 1) / 2) - size / 2) * self.spacing, axis=-1)

    def image_of(self, array: np.ndarray, affine: np.ndarray) -> sitk.Image:
        """Make a SimpleITK image in this image's physical space.

        Args:
            array: The voxels, indexed [x, y(, z)].
            affine: The (D+1, D+1) map from the array's index to the frame.

        Returns:
            The image. It has a third axis of one voxel if this is a slice of a three-dimensional space.
        """
        placed = self.frame_to_physical @ affine
        axes, origin = placed[:, :-1], placed[:, -1]
        if len(axes) > array.ndim:
            axes, array = np.column_stack([axes, unit_normal(axes)]), array[..., None]
        spacing = np.linalg.norm(axes, axis=0)
        image = sitk.GetImageFromArray(np.ascontiguousarray(array.T), isVector=False)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((axes / spacing).ravel().tolist())
        image.SetOrigin(origin.tolist())
        return image


@dataclass(frozen=True, eq=False)
class Grid:
    """The size and placement in an image's header, without the one-voxel axis of a single slice."""

    size: tuple[int, ...]
    index_to_physical: np.ndarray  # (2 or 3, D+1)
    unit: Unit  # "px" where the spacing is not a measurement
    is_picture: bool = False  # PNG, JPEG, TIFF or BMP, whose tables hold pixel indices
    stretch: tuple[float, ...] | None = None  # the true spacing divided by the one that Slicer shows, if they differ
    is_dicom: bool = False

    @property
    def states_pixel_size(self) -> bool:
        """Whether the header's spacing is a measurement. A 2D image's may be a converted picture's placeholder."""
        spacing = np.linalg.norm(self._index_to_lps[:, :-1], axis=0)
        is_flat = len(self.size) == 2 and not self.index_to_physical[2:, :-1].any()  # unlike a sagittal slice
        is_placeholder = is_flat and _is_square(spacing) and _may_be_placeholder(spacing[0], self.is_dicom)
        return self.unit == "mm" and not is_placeholder

    def is_in_mm(self, spacing_mm: float | None) -> bool:
        """Whether its unit is mm, and `spacing_mm` does not show its spacing to be a placeholder."""
        differs = spacing_mm and not np.isclose(np.linalg.norm(self._index_to_lps[:, 0]), spacing_mm, 1e-3)
        return self.states_pixel_size if differs else self.unit == "mm"

    @property
    def _index_to_lps(self) -> np.ndarray:
        return self.index_to_physical * (*(self.stretch or (1,) * len(self.size)), 1)

    def geometry(self, name: str, unit: Unit | None = None, spacing_mm: float | None = None) -> Geometry:
        """Derive the image's coordinate systems for a model.

        Args:
            name: The image's name, for messages.
            unit: The model's unit. The default is the image's own.
            spacing_mm: The pixel size of a picture. It overrides a header for the unit "px", and a 2D image's
                placeholder for the unit "mm".

        Returns:
            The geometry, whose frame is in `unit`.

        Raises:
            InputError: If `spacing_mm` is not positive, or is missing where the model works in millimetres.
        """
        if spacing_mm is not None and not 0 < spacing_mm < np.inf:
            raise InputError(f"{name}: spacing_mm must be a positive number, not {spacing_mm}")
        unit, dimension = unit or self.unit, len(self.size)
        affine, unverified, index_to_lps = np.eye(dimension + 1), None, self._index_to_lps
        spacing = np.linalg.norm(index_to_lps[:, :-1], axis=0)
        if unit == "mm" and self.unit == "mm":
            is_slice = len(index_to_lps) > dimension
            affine[:-1] = in_plane_axes(unit_normal(index_to_lps[:, :2])) @ index_to_lps if is_slice else index_to_lps
            if spacing_mm and not self.states_pixel_size:
                affine[:-1] *= spacing_mm / spacing[0]
        elif unit == "mm":
            if spacing_mm is None:
                raise InputError(
                    f"{name}: this picture has no pixel size, and the model works in millimetres; give its spacing_mm"
                )
            affine[:-1] *= spacing_mm
        elif self.unit == "mm" and spacing_mm is None:
            if _is_square(spacing) and not _may_be_placeholder(spacing[0], self.is_dicom):
                spacing_mm = float(spacing.mean())
            else:
                unverified = tuple(spacing.tolist())
        to_index = np.linalg.inv(affine)
        to_physical = self.index_to_physical @ to_index
        to_user = to_index[:-1] if self.is_picture else index_to_lps @ to_index
        return Geometry(self.size, affine, unit, 1.0 if unit == "mm" else spacing_mm, to_physical, to_user, unverified)


def _is_square(spacing: np.ndarray) -> bool:
    return bool(np.ptp(spacing) <= 1e-3 * spacing.min())


def _may_be_placeholder(size: float, is_dicom: bool) -> bool:
    """Whether a header's pixel size is 1 or a whole number of dots per inch, as when a picture has been converted.

    Round sizes such as 0.1 mm count as measured, and so do a DICOM file's, such as the usual 0.127 mm.
    """
    is_dpi = abs(25.4 / size - round(25.4 / size)) < 0.02 and abs(size - round(size, 2)) > 1e-6
    return bool(abs(size - 1) <= 1e-6 or (is_dpi and not is_dicom))


def _apply(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    return np.asarray(points, dtype=float) @ matrix[:, :-1].T + matrix[:, -1]


def _apply_inverse(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Invert `_apply`, projecting onto the plane of a slice. On an axial plane, z is optional."""
    points = np.asarray(points, dtype=float)
    given, wanted = points.shape[-1], len(matrix)
    if (given, wanted) == (3, 2):
        points = points[..., :2]
    elif (given, wanted) == (2, 3) and np.abs(matrix[2, :-1]).max() <= 1e-6 * np.abs(matrix[:, :-1]).max():
        matrix = matrix[:2]
    elif given != wanted:
        raise InputError(f"points on this image need {wanted} coordinates, not {given}")
    return (points - matrix[:, -1]) @ np.linalg.pinv(matrix[:, :-1]).T
