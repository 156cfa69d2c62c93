"""Where an image lies, and the coordinate systems that points on it are given in.

The *frame* is the space that a model works in: LPS millimetres for a volume, millimetres within the plane for a single
medical slice, and the pixel index for the unit "px".
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..errors import InputError

Unit = Literal["mm", "px"]

_GUESSING_RANGE = 0.05  # of the image's longest side
# For a slice across each LPS axis, the directions that a radiologist sees as rightwards and downwards.
_SCREEN_AXES = np.array([[(0, 1, 0), (0, 0, -1)], [(1, 0, 0), (0, 0, -1)], [(1, 0, 0), (0, 1, 0)]], dtype=float)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Every conversion takes and gives an (n, k) array. A row of NaN stays one."""

    size: tuple[int, ...]
    affine: np.ndarray  # (D+1, D+1): voxel index -> frame
    unit: Unit
    mm_per_unit: float | None
    frame_to_physical: np.ndarray  # (2 or 3, D+1): frame -> the source's own physical space
    frame_to_user: np.ndarray  # (2 or 3, D+1): frame -> coordinates of tables and the Python API

    @property
    def dimension(self) -> int:
        return len(self.size)

    @property
    def user_dimension(self) -> int:
        """How many coordinates users see: a slice of a three-dimensional space has three."""
        return len(self.frame_to_user)

    @property
    def spacing(self) -> np.ndarray:
        """The length of a voxel along each index axis, in the frame's unit."""
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    def to_index(self, points: ArrayLike) -> np.ndarray:
        return _undo(self.affine[:-1], points)

    def from_index(self, indices: ArrayLike) -> np.ndarray:
        return _apply(self.affine[:-1], indices)

    def to_user(self, points: ArrayLike) -> np.ndarray:
        return _apply(self.frame_to_user, points)

    def from_user(self, points: ArrayLike) -> np.ndarray:
        return _undo(self.frame_to_user, points)

    def to_physical(self, points: ArrayLike) -> np.ndarray:
        """LPS coordinates, as Slicer would place the image: a two-dimensional one lies at z = 0."""
        matrix = np.zeros((3, self.dimension + 1))
        matrix[: len(self.frame_to_physical)] = self.frame_to_physical
        return _apply(matrix, points)

    def from_physical(self, points: ArrayLike) -> np.ndarray:
        return _undo(self.frame_to_physical, points)

    def contains(self, points: ArrayLike) -> np.ndarray:
        """Whether each point lies on a voxel."""
        return self._distance_outside(points) <= 1e-6 * self.spacing.min()

    def far_outside(self, points: ArrayLike) -> np.ndarray:
        """Whether each point lies further out than a person would guess at a landmark that the border cuts off."""
        return self._distance_outside(points) > _GUESSING_RANGE * np.max(self.spacing * self.size)

    def _distance_outside(self, points: ArrayLike) -> np.ndarray:
        size = np.array(self.size)
        return np.max((np.abs(self.to_index(points) - (size - 1) / 2) - size / 2) * self.spacing, axis=-1)

    def image_of(self, array: np.ndarray, affine: np.ndarray) -> sitk.Image:
        """Place `array[x, y(, z)]`, whose index `affine` maps to the frame, in the source's physical space."""
        placed = self.frame_to_physical @ affine
        axes, origin = placed[:, :-1], placed[:, -1]
        if len(axes) > array.ndim:
            normal = np.cross(*axes.T)
            axes, array = np.column_stack([axes, normal / np.linalg.norm(normal)]), array[..., None]
        spacing = np.linalg.norm(axes, axis=0)
        image = sitk.GetImageFromArray(np.ascontiguousarray(array.T), isVector=False)
        image.SetSpacing(spacing.tolist())
        image.SetDirection((axes / spacing).ravel().tolist())
        image.SetOrigin(origin.tolist())
        return image


@dataclass(frozen=True, eq=False)
class Grid:
    """What an image's header says, with the one-voxel axis of a single slice taken out."""

    size: tuple[int, ...]
    index_to_physical: np.ndarray  # (2 or 3, D+1)
    unit: Unit  # "px" where the spacing is not a measurement
    is_picture: bool = False  # PNG, JPEG, TIFF or BMP, whose tables hold pixel indices
    stretch: tuple[float, ...] | None = None  # true spacing over the one that Slicer shows, where they differ

    def geometry(self, name: str, unit: Unit | None = None, spacing_mm: float | None = None) -> Geometry:
        """The image as a model of that unit sees it."""
        if spacing_mm is not None and not 0 < spacing_mm < np.inf:
            raise InputError(f"{name}: spacing_mm must be a positive number, not {spacing_mm}")
        unit, dimension = unit or self.unit, len(self.size)
        affine = np.eye(dimension + 1)
        index_to_lps = self.index_to_physical * (*(self.stretch or (1,) * dimension), 1)
        if unit == "mm" and self.unit == "mm":
            affine[:-1] = _plane_axes(index_to_lps, dimension) @ index_to_lps
        elif unit == "mm":
            if spacing_mm is None:
                raise InputError(
                    f"{name}: this picture has no pixel size, and the model works in millimetres; give its spacing_mm"
                )
            affine[:-1] *= spacing_mm
        to_index = np.linalg.inv(affine)
        to_physical = self.index_to_physical @ to_index
        to_user = to_index[:-1] if self.is_picture else index_to_lps @ to_index
        return Geometry(self.size, affine, unit, 1.0 if unit == "mm" else spacing_mm, to_physical, to_user)


def _plane_axes(index_to_physical: np.ndarray, dimension: int) -> np.ndarray:
    """The frame's axes as rows. They follow from the plane alone, not from how its pixels are stored."""
    if len(index_to_physical) == dimension:
        return np.eye(dimension)
    normal = np.cross(index_to_physical[:, 0], index_to_physical[:, 1])
    normal /= np.linalg.norm(normal)
    # Rounding lets a plane at 45 degrees choose the same side, however it is stored.
    right, down = _SCREEN_AXES[np.argmax(np.abs(normal).round(4))]
    right = right - normal * (right @ normal)
    right /= np.linalg.norm(right)
    across = np.cross(normal, right)
    return np.array([right, across * np.sign(across @ down)])


def _apply(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    return np.asarray(points, dtype=float) @ matrix[:, :-1].T + matrix[:, -1]


def _undo(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Invert `_apply`, projecting onto a slice. The z that an axial plane makes needless may be given or left out."""
    points = np.asarray(points, dtype=float)
    given, wanted = points.shape[-1], len(matrix)
    if (given, wanted) == (3, 2):
        points = points[..., :2]
    elif (given, wanted) == (2, 3) and np.abs(matrix[2, :-1]).max() <= 1e-6 * np.abs(matrix[:, :-1]).max():
        matrix = matrix[:2]
    elif given != wanted:
        raise InputError(f"points on this image need {wanted} coordinates, not {given}")
    return (points - matrix[:, -1]) @ np.linalg.pinv(matrix[:, :-1]).T
