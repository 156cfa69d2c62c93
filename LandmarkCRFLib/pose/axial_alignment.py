"""Axial alignment: collinear landmarks leave the rotation around their line open, so the images decide it."""

from dataclasses import replace

import numpy as np

from ..appearance.examples import Example
from ..appearance.view import View

_LINE = 0.03  # the largest variance across a line of landmarks, over that along it
_ANGLES = 36
_SECTION = (15, 15, 3)  # across the line and along it, in double steps of the working grid
_MAX_LANDMARKS = 12
_ROUNDS = 4


def axially_aligned(examples: list[Example], mean: np.ndarray, spacing: float) -> list[Example]:
    """Rotate each example around the line of the shape `mean`, so that its cross-sections best match the others'.

    `examples` are aligned with that shape already. Unless it is a line in 3D, they stay as they are. `spacing` is that
    of the working grid.
    """
    shown = np.flatnonzero(np.isfinite(mean[:, 0]))
    if mean.shape[1] < 3 or len(shown) < 2:
        return examples
    variances, axes = np.linalg.eigh(np.cov(mean[shown].T))
    if variances[1] >= _LINE * variances[2]:
        return examples
    from scipy.spatial.transform import Rotation

    rotations = Rotation.from_rotvec(np.outer(np.arange(_ANGLES) * 2 * np.pi / _ANGLES, axes[:, 2])).as_matrix()
    landmarks = shown[:: -(-len(shown) // _MAX_LANDMARKS)]
    sections = np.array(
        [[_sections(each, landmarks, 2 * spacing * rotation @ axes) for rotation in rotations] for each in examples]
    )
    template = sections[np.square(sections[:, 0]).sum(1).argmax(), 0]
    for _ in range(_ROUNDS):
        chosen = (sections @ template).argmax(1)
        template = sections[np.arange(len(examples)), chosen].mean(0)
    return [
        replace(example, image=example.image.transformed(rotation.T), points=example.points @ rotation)
        for example, rotation in zip(examples, rotations[chosen], strict=True)
    ]


def _sections(example: Example, landmarks: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Standardized cross-sections at the landmarks, as one vector; zero for a landmark that the case lacks."""
    sections = np.zeros((len(landmarks), example.image.channels, *_SECTION[:2]), np.float32)
    for section, point in zip(sections, example.points[landmarks], strict=True):
        if np.isfinite(point[0]):
            values = View.around(point, _SECTION, steps).sample(example.image, 0)[0].mean(-1)
            section[:] = (values - values.mean()) / (values.std() + 1e-6)
    return sections.ravel()
