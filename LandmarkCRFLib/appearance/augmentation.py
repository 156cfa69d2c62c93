"""Random changes of pose, contrast and field of view."""

from dataclasses import dataclass, replace

import numpy as np

from ..crf.evidence import FieldOfView
from .examples import Example
from .view import View, whole_view
from .working_image import WorkingImage


@dataclass(frozen=True)
class Augmentation:
    """The ranges of the random changes."""

    rotation: float  # radians, either way
    scale: float  # log of the largest factor
    contrast: float  # strength of the changes in gamma, gain and offset
    cropped_share: float  # of the views

    def linear_map(self, dimension: int, random: np.random.Generator, extent: np.ndarray | None = None) -> np.ndarray:
        """A rotation, scaling and slight shear. A slab of that `extent` tilts no further than keeps it in view."""
        limits = np.ones((dimension, dimension))
        if extent is not None and self.rotation > 0:
            aspects = np.minimum.outer(extent, extent) / np.maximum.outer(extent, extent)
            limits = np.minimum(1, 0.5 * aspects / self.rotation)
        rotation = np.triu(random.uniform(-1, 1, limits.shape), 1) * self.rotation
        strain = random.uniform(-0.4, 0.4, limits.shape) * self.scale
        # The matrix exponential by Cayley's formula; scipy's wakes BLAS threads, which then compete with ours.
        eighth, identity = (rotation - rotation.T + strain) * limits / 8, np.eye(dimension)
        change = np.linalg.matrix_power(np.linalg.solve(identity - eighth, identity + eighth), 4)
        return change * np.exp(random.uniform(-1, 1) * self.scale)

    def intensity(self, random: np.random.Generator) -> tuple[float, float, float]:
        """A random gamma, gain and offset for `View.intensity`."""
        gamma, gain, offset = random.uniform(-1, 1, 3) * self.contrast
        return float(np.exp(1.5 * gamma)), float(np.exp(0.6 * gain)), float(0.1 * offset)

    def view(self, example: Example, spacing: float, random: np.random.Generator) -> View:
        """A random view of the whole image, on a grid of about that `spacing`."""
        whole = whole_view(example.image, spacing)
        extent = np.array(whole.shape)
        change = self.linear_map(len(extent), random, extent)
        shape = np.ceil(extent / np.linalg.norm(change, axis=0)).astype(int) + 1
        centre = whole.to_frame((extent - 1) / 2 + random.uniform(-0.5, 0.5, len(extent)))
        view = View.around(centre, tuple(shape.tolist()), spacing * change)
        crop = _random_crop(example, random) if random.random() < self.cropped_share else None
        return replace(view, crop=crop, intensity=self.intensity(random))


def _random_crop(example: Example, random: np.random.Generator) -> np.ndarray:
    """Keep 40 to 90 % of one axis, more often of one along which the landmarks spread."""
    image, dimension = example.image, example.points.shape[1]
    placed = example.points[np.isfinite(example.points[:, 0])]
    along = np.linalg.solve(image.edges, (placed - image.corner).T) if len(placed) else np.zeros((dimension, 1))
    chances = (np.ptp(along, axis=1) + 0.1) * np.linalg.norm(image.edges, axis=0)
    axis, kept = random.choice(dimension, p=chances / chances.sum()), random.uniform(0.4, 0.9)
    start = np.clip(random.uniform(-0.15, 1.15 - kept), 0, 1 - kept)
    crop = np.repeat([[0.0], [1.0]], dimension, 1)
    crop[:, axis] = start, start + kept
    return crop


def visible_box(image: WorkingImage, view: View) -> FieldOfView:
    """The part of `image` that `view` does not crop off."""
    if view.crop is None:
        return image.field_of_view
    return FieldOfView(image.corner + image.edges @ view.crop[0], image.edges * (view.crop[1] - view.crop[0]))


def visible_part(example: Example, view: View) -> tuple[np.ndarray, FieldOfView]:
    """The example's points with NaN for those that `view` crops off, and the box that it shows."""
    box, points = visible_box(example.image, view), example.points.copy()
    if view.crop is not None:
        along = (points - box.corner) @ np.linalg.inv(box.edges).T
        points[((along < 0) | (along > 1)).any(1)] = np.nan
    return points, box
