"""Mirror images as further training cases, for anatomy whose shape and appearance are symmetric."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..appearance.examples import Example
from ..appearance.view import View
from ..geometry.procrustes import mean_shape

_PATCH_STEPS = 15  # across a patch, each four steps of the working grid long
_MAX_CASES, _MAX_LANDMARKS = 40, 12
_MAX_ASYMMETRY = 0.15


def with_mirror_images(examples: list[Example], spacing: float) -> list[Example]:
    """`examples`, and their reflections with left and right names swapped if they are symmetric along an axis.

    `spacing` is that of the working grid.
    """
    mean = mean_shape(np.array([example.points for example in examples]))[0]
    options = []
    for axis in range(mean.shape[1]):
        flip = np.diag(np.where(np.arange(mean.shape[1]) == axis, -1.0, 1.0))
        if (partners := _partners(mean, flip, spacing)) is not None:
            mirrored = [_mirrored(example, flip, partners) for example in examples]
            options.append((_asymmetry(examples, mirrored, spacing), mirrored))
    asymmetry, mirrored = min(options, key=lambda option: option[0], default=(np.inf, []))
    return examples + mirrored if asymmetry < _MAX_ASYMMETRY else examples


def _mirrored(example: Example, flip: np.ndarray, partners: np.ndarray) -> Example:
    points, known = example.points[partners] @ flip, example.known[partners]
    return replace(example, image=example.image.transformed(flip), points=points, known=known, mirrored=True)


def _partners(mean: np.ndarray, flip: np.ndarray, spacing: float) -> np.ndarray | None:
    """The landmark that each one becomes in the mirror, if the mean shape is symmetric."""
    from scipy.optimize import linear_sum_assignment

    if np.isnan(mean).any():
        return None
    distances = np.linalg.norm((mean @ flip)[:, None] - mean, axis=-1)
    everyone, partners = linear_sum_assignment(distances**2)
    mutual = (partners[partners] == everyone).all()
    tolerance = max(3 * spacing, 0.08 * distances.max())
    return partners if mutual and distances[everyone, partners].max() < tolerance else None


def _asymmetry(examples: Sequence[Example], mirrored: Sequence[Example], spacing: float) -> float:
    """The largest, over some landmarks, squared difference of the two sides' mean patches, over their variance."""
    count, dimension = examples[0].points.shape
    shape, steps, worst = (_PATCH_STEPS,) * dimension, 4 * spacing * np.eye(dimension), 0.0
    for landmark in np.unique(np.linspace(0, count - 1, _MAX_LANDMARKS).round().astype(int)):
        sides = []
        for side in (examples, mirrored):
            showing = [example for example in side if np.isfinite(example.points[landmark, 0])][:_MAX_CASES]
            if len(showing) < 2:
                return np.inf
            views = (
                View.around(example.points[landmark], shape, steps).sample(example.image, 0) for example in showing
            )
            sides.append(np.array([values for values, _ in views]))
        variance = np.mean([patches.var(0, ddof=1).mean() for patches in sides]) + 1e-12
        by_chance = sum(1 / len(patches) for patches in sides)
        worst = max(worst, ((sides[0].mean(0) - sides[1].mean(0)) ** 2).mean() / variance - by_chance)
    return worst
