"""A cap on the confidence of landmarks that are named by counting from one of them."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ..components import Schema
from ..crf.inference.decoder import Estimate


class Anchor(Schema, frozen=True):
    """The landmark from which the others are counted. Training sets none; the recipe of a ready model may."""

    FORMAT = "confidence-anchor"

    landmark: Annotated[int, Meta(ge=0)]
    margin: Annotated[float, Meta(ge=0)]  # of image around it that tells it from its look-alikes, at the latent scale 1
    cap: Annotated[float, Meta(ge=0, le=1)] = 0.5

    def capped(self, confidence: np.ndarray, estimate: Estimate) -> np.ndarray:
        """`confidence`, at most `cap` unless the anchor lies `margin` inside the image or a pin gives the count."""
        depth = estimate.evidence.field_of_view.depths(estimate.points[self.landmark]).min()
        is_counted = depth >= self.margin * estimate.scale or np.isfinite(estimate.points[estimate.pinned]).any()
        return confidence if is_counted else np.minimum(confidence, self.cap)
