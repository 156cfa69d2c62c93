"""The in-plane axes of single slices that lie in a three-dimensional space."""

import numpy as np

Direction = tuple[float, float, float]
SliceAxes = tuple[Direction, Direction]  # the LPS directions that are seen as rightwards and downwards

# As a radiologist views a slice across each LPS axis.
_DISPLAY_AXES = np.array([[(0, 1, 0), (0, 0, -1)], [(1, 0, 0), (0, 0, -1)], [(1, 0, 0), (0, 1, 0)]], dtype=float)
_MIN_COSINE = np.cos(np.radians(80))  # at 90 degrees to a plane, it no longer tells a slice's front from its back


def unit_normal(axes: np.ndarray) -> np.ndarray:
    """The normal of the plane that the two columns of `axes` (3, 2) span."""
    normal = np.cross(*axes.T)
    return normal / np.linalg.norm(normal)


def in_plane_axes(normal: np.ndarray, reference: SliceAxes | None = None) -> np.ndarray:
    """The rightward and downward axes of a slice, as rows. They do not depend on the sign of its `normal`.

    They are those of `reference`, tilted onto the slice. Without one, or for a slice nearly perpendicular to it, the
    nearest of the sagittal, coronal and axial planes takes its place.
    """
    if reference is not None and abs(normal @ np.cross(*reference)) > _MIN_COSINE:
        right, down = np.array(reference)
    else:  # rounding makes a plane at exactly 45 degrees choose the same axes in every storage order
        right, down = _DISPLAY_AXES[np.argmax(np.abs(normal).round(4))]
    right = right - normal * (right @ normal)
    right /= np.linalg.norm(right)
    across = np.cross(normal, right)
    return np.array([right, across * np.sign(across @ down)])


def mean_plane(normals: np.ndarray) -> SliceAxes:
    """The plane that lies nearest to those of `normals` (slice, 3), whatever their signs."""
    right, down = in_plane_axes(np.linalg.eigh(normals.T @ normals)[1][:, -1]).tolist()
    return tuple(right), tuple(down)


def require_orthonormal(plane: SliceAxes | None) -> None:
    """Raise ValueError unless `plane` is None or has two perpendicular axes of length 1."""
    if plane is not None and not np.allclose(np.inner(plane, plane), np.eye(2), atol=1e-6):
        raise ValueError("the axes of its slices' plane are not perpendicular")
