"""What the CRF observes of an image."""

from typing import NamedTuple

import numpy as np

MISSING = 0
"""The label of a landmark that is not placed. Label k > 0 is its k-th hypothesis."""
PARTS = 2
"""Among a hypothesis's vectors, the first that leads to a part. The two before it lead to the neighbouring members."""
LEVEL = -1
"""Among the sources of a pooled member's logits, the one that tells which member of its chain it is."""


class FieldOfView(NamedTuple):
    """The box that an image covers: the unit cube, mapped by `edges` (one a column) and moved to `corner`."""

    corner: np.ndarray
    edges: np.ndarray

    def scaled(self, factor: float) -> "FieldOfView":
        """The box with all coordinates multiplied by `factor`."""
        return FieldOfView(self.corner * factor, self.edges * factor)

    def normals(self) -> np.ndarray:
        """One unit row for each pair of opposite faces."""
        rows = np.linalg.inv(self.edges)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def depths(self, points: np.ndarray) -> np.ndarray:
        """The distance of `points` (..., axis) from the nearer face of each pair; negative outside."""
        normals = self.normals()
        along = (points - self.corner) @ normals.T
        return np.minimum(along, np.diag(normals @ self.edges) - along)

    def clamp(self, points: np.ndarray) -> np.ndarray:
        """`points` (..., axis), with those outside moved along the edges onto the box."""
        return np.clip((points - self.corner) @ np.linalg.inv(self.edges).T, 0, 1) @ self.edges.T + self.corner


class Evidence(NamedTuple):
    """A localizer's hypotheses for one image, and the image's extent. Unused hypotheses are NaN.

    Throughout this package a "landmark" is one variable, which may stand for a chain's member with several landmarks.
    """

    positions: np.ndarray  # (landmark, hypothesis, axis)
    logits: np.ndarray  # (landmark, hypothesis, source)
    field_of_view: FieldOfView
    vectors: np.ndarray | None = None  # (landmark, hypothesis, vector, axis) for members of chains; see `PARTS`

    def points(self, labels: np.ndarray) -> np.ndarray:
        """The position (landmark, axis) that each landmark's label stands for; NaN where it is missing."""
        chosen = self.positions[np.arange(len(labels)), labels - 1]
        return np.where((labels == MISSING)[:, None], np.nan, chosen)
