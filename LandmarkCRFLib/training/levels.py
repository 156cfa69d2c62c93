"""How well each member of a chain tells the count."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import toeplitz

from ..appearance.examples import HeldOut
from ..crf.chains import Chains
from ..crf.evidence import LEVEL

_SHARED_VARIANCE = 0.3  # of the chain's mean variance, which is added to each member's
_CORRELATION = 0.5  # between neighbours' margins, which see much the same; 0.4 to 0.7 on four sets of spines
_RANGE = (0.25, 3.0)


def level_factors(views: Sequence[HeldOut], chains: Chains, radius: float) -> np.ndarray:
    """A factor on each variable's level weight, about 1 on average along a chain and 1 outside the pooled ones.

    These are the weights of linear discriminant analysis on the margins of the members' level energies, between their
    true places and their neighbours'. Max-margin learning cannot find them where no case is miscounted.
    """
    factors = np.ones(chains.count)
    for run in chains.runs if chains.config.pooled else ():
        margins = np.concatenate([_margins(view, run[:, 0], radius) for view in views])
        counts = np.maximum(np.isfinite(margins).sum(0), 1)
        means = np.nansum(margins, 0) / counts
        variances = np.nansum(np.square(margins - means), 0) / counts
        deviations = np.sqrt(variances + _SHARED_VARIANCE * variances.mean() + 1e-9)
        covariance = np.outer(deviations, deviations) * toeplitz(_CORRELATION ** np.arange(len(run)))
        weights = np.maximum(np.linalg.solve(covariance, means), 0) + 1e-9
        factors[run[:, 0]] = np.clip(weights / weights.mean(), *_RANGE)
    return factors


def _margins(view: HeldOut, members: np.ndarray, radius: float) -> np.ndarray:
    """(2, member): how much more each member's level costs at the next and at the previous member; NaN if unseen."""
    positions, logits = view.hypotheses.positions[members], view.hypotheses.logits[members, :, LEVEL]
    distances = np.nan_to_num(np.linalg.norm(positions[:, :, None] - view.points[members], axis=-1), nan=np.inf)
    energies = np.logaddexp(0, -np.take_along_axis(np.nan_to_num(logits), distances.argmin(1), 1))
    energies[distances.min(1) > radius] = np.nan
    return np.array([[*np.diag(energies, 1), np.nan], [np.nan, *np.diag(energies, -1)]]) - np.diag(energies)
