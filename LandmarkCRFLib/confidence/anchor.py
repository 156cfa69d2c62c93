"""A cap on the confidence of landmarks that are named by counting from one of them."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ..appearance.working_image import WorkingImage
from ..components import Schema
from ..crf.inference.decoder import Estimate


class Anchor(Schema, frozen=True):
    """The landmark from which the others are counted. Training sets none; the recipe of a ready model may."""

    FORMAT = "confidence-anchor"

    landmark: Annotated[int, Meta(ge=0)]  # as a variable of the CRF
    margin: Annotated[float, Meta(ge=0)]  # of image around it that tells it from its look-alikes, at the latent scale 1
    cap: Annotated[float, Meta(ge=0, le=1)] = 0.5

    def capped(self, confidence: np.ndarray, estimate: Estimate, image: WorkingImage) -> np.ndarray:
        """`confidence`, at most `cap` unless the anchor lies `margin` inside `image` or a pin gives the count."""
        is_in_view = _depth_in_content(image, estimate.points[self.landmark]) >= self.margin * estimate.scale
        is_counted = is_in_view or np.isfinite(estimate.points[estimate.pinned]).any()
        return confidence if is_counted else np.minimum(confidence, self.cap)


def _depth_in_content(image: WorkingImage, point: np.ndarray) -> float:
    """How far `point` lies inside the convex hull of the pixels that are not black, so that padding does not count."""
    from scipy.spatial import ConvexHull

    level = image.levels[0]
    indices = np.argwhere(level.pixels[..., ::2, ::2].any(0))[:, ::-1] * (2, 2, 1)
    if len(indices) <= len(point) + 1 or np.isnan(point).any():
        return 0.0
    content = (indices[:, : len(point)] + 0.5) / level.size @ image.edges.T + image.corner
    faces = ConvexHull(content, qhull_options="QJ").equations
    return float(-(faces @ np.append(point, 1)).max())
