"""A view: a regular sampling grid over an image, perhaps rotated, scaled, cropped and changed in contrast."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels import inlined, kernel
from .working_image import WHITE, WorkingImage


@dataclass(frozen=True)
class View:
    """Positions are in the frame of the `WorkingImage` that is sampled."""

    shape: tuple[int, ...]
    origin: np.ndarray  # (D,), the frame position of grid index 0
    steps: np.ndarray  # (D, D), the frame vector of one step along each grid axis
    crop: np.ndarray | None = None  # (2, D), the visible part of the image's unit cube
    intensity: tuple[float, float, float] = (1.0, 1.0, 0.0)  # gamma, gain and offset

    @classmethod
    def around(cls, centre: np.ndarray, shape: tuple[int, ...], steps: np.ndarray) -> "View":
        """The grid of that `shape` and those `steps` whose middle is at `centre`."""
        return cls(shape, centre - steps @ (np.array(shape) - 1) / 2, steps)

    def to_frame(self, indices: np.ndarray) -> np.ndarray:
        """The positions of grid `indices` (..., axis)."""
        return indices @ self.steps.T + self.origin

    def to_grid(self, points: np.ndarray) -> np.ndarray:
        """The continuous grid indices of `points` (..., axis)."""
        return (points - self.origin) @ np.linalg.inv(self.steps).T

    def finer(self, factor: int) -> "View":
        """Each step divided into `factor`, over the same box."""
        origin = self.to_frame(np.full(len(self.shape), 0.5 / factor - 0.5))
        return replace(self, shape=tuple(factor * n for n in self.shape), origin=origin, steps=self.steps / factor)

    def window(self, start: np.ndarray, shape: tuple[int, ...]) -> "View":
        """The part of that `shape` that begins at the grid index `start`."""
        return replace(self, shape=shape, origin=self.to_frame(start))

    def sample(self, image: WorkingImage, level: int) -> tuple[np.ndarray, np.ndarray]:
        """Intensities (channel, *grid) of about 0..1, and where the grid is inside the image. Grids are made 3D."""
        return interpolate(
            image.levels[level].pixels, *self.in_pixels(image, level), self.intensity, (1, *self.shape)[-3:]
        )

    def in_pixels(self, image: WorkingImage, level: int) -> tuple[np.ndarray, np.ndarray]:
        """The affine map from grid indices to those (z, y, x) of the level's pixels, and the visible ones' bounds."""
        size, dimension = image.levels[level].size, len(self.shape)
        to_index = size[:, None] * image.inverse_edges
        affine, bounds = np.zeros((3, 4)), np.array([[-0.5] * 3, [0.5] * 3])
        affine[-dimension:, 3 - dimension : 3] = (to_index @ self.steps)[::-1]
        affine[-dimension:, 3] = (to_index @ (self.origin - image.corner) - 0.5)[::-1]
        crop = np.array([[0.0], [1.0]]) if self.crop is None else self.crop
        bounds[:, -dimension:] = (crop * size - 0.5)[:, ::-1]
        return affine, bounds


def whole_view(image: WorkingImage, spacing: float) -> View:
    """The smallest grid along the frame's axes that covers the image."""
    shape = np.maximum(1, np.ceil(np.abs(image.edges).sum(1) / spacing - 1e-3)).astype(int)
    return View.around(image.corner + image.edges.sum(1) / 2, tuple(shape.tolist()), spacing * np.eye(len(shape)))


@inlined
def _neighbours(index: float, low: float, high: float, count: int) -> tuple[int, int, float]:
    clamped = min(max(index, low, 0.0), high, count - 1.0)
    first = int(clamped)
    return np.uint32(first), np.uint32(min(first + 1, count - 1)), np.float32(clamped - first)  # type: ignore[return-value]


@inlined
def _in_plane(pixels: np.ndarray, c: int, z: int, y: tuple[int, int, float], x: tuple[int, int, float]) -> float:
    a, b = np.float32(pixels[c, z, y[0], x[0]]), np.float32(pixels[c, z, y[0], x[1]])
    d, e = np.float32(pixels[c, z, y[1], x[0]]), np.float32(pixels[c, z, y[1], x[1]])
    near, far = a + (b - a) * x[2], d + (e - d) * x[2]
    return near + (far - near) * y[2]  # type: ignore[return-value]


@kernel(fastmath=True, error_model="numpy")
def interpolate(
    pixels: np.ndarray, affine: np.ndarray, bounds: np.ndarray, intensity: tuple[float, ...], shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """`View.sample` on arrays; `affine` and `bounds` are those of `View.in_pixels`.

    Interpolation is linear. Beyond `bounds` the edge repeats, so that filters see no false contour there.
    """
    channels, depth, height, width = pixels.shape
    z_low, y_low, x_low, z_high, y_high, x_high = bounds.ravel()
    values, inside = np.empty((channels, *shape), np.float32), np.empty(shape, np.uint8)
    gamma, gain, offset = np.float32(intensity[0]), np.float32(intensity[1]), np.float32(intensity[2])
    z_step, y_step, x_step = affine[0, 2], affine[1, 2], affine[2, 2]
    for i in range(inside.shape[0]):
        for j in range(inside.shape[1]):
            z_row = affine[0, 0] * i + affine[0, 1] * j + affine[0, 3]
            y_row = affine[1, 0] * i + affine[1, 1] * j + affine[1, 3]
            x_row = affine[2, 0] * i + affine[2, 1] * j + affine[2, 3]
            for k in range(inside.shape[2]):
                z, y, x = z_row + z_step * k, y_row + y_step * k, x_row + x_step * k
                inside[i, j, k] = (z_low <= z <= z_high) & (y_low <= y <= y_high) & (x_low <= x <= x_high)
                at_z = _neighbours(z, z_low, z_high, depth)
                at_y, at_x = _neighbours(y, y_low, y_high, height), _neighbours(x, x_low, x_high, width)
                for c in range(channels):
                    value = _in_plane(pixels, c, at_z[0], at_y, at_x)
                    if depth > 1:
                        value += (_in_plane(pixels, c, at_z[1], at_y, at_x) - value) * at_z[2]
                    value *= np.float32(1 / WHITE)  # type: ignore[assignment]
                    # A rational curve through (0, 0) and (1, 1): like a power, and much quicker.
                    values[c, i, j, k] = gain * value / (value + gamma * (np.float32(1) - value)) + offset
    return values, inside
