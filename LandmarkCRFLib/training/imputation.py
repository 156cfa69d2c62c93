"""Decides which landmarks refinement may impute. Geometry alone cannot: a pulled tooth fits it perfectly."""

import numpy as np

from .out_of_fold import OutOfFold

_OVERLOOKED = 0.02  # the share of present landmarks that new images are assumed to add, being harder than held-out ones


def imputable_landmarks(held_out: OutOfFold) -> np.ndarray:
    """Marks the landmarks for which imputing found more present ones than it invented absent ones.

    Where it hardly ever invents, a landmark gets the benefit of the doubt. Where landmarks do go missing inside the
    image, as teeth do, it needs clear evidence. The refinement mode "refine" marks all.
    """
    known = held_out.chains.half_marked(held_out.known)
    imputed = np.array([estimate.imputed for estimate in held_out.estimates]) & known
    present = np.isfinite(held_out.chains.centres(held_out.truths)[..., 0])
    found, invented, prior = (imputed & present).sum(0), (imputed & ~present).sum(0), _OVERLOOKED * present.sum(0)
    helps = found + prior > invented if invented.sum() < prior.sum() else found > 2 * invented + 2
    return helps | (held_out.decoders[0].refinement.mode == "refine")
