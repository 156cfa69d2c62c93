"""Fitting and evaluating normal and von Mises distributions, with priors for few cases. NaN marks an absent value."""

import numpy as np

# The prior on a standard deviation is this share of the mean length, and counts as two more cases.
_PRIOR_SPREAD, _PRIOR_CASES = 0.08, 2
_TINY = 1e-12


def length(vector: np.ndarray) -> np.ndarray:
    """The Euclidean norm over the first axis. Never exactly zero."""
    return np.sqrt(sum(component * component for component in vector) + _TINY)


def fit_normal(values: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """The mean and half the precision of `values` (clique, case). `floor` is the least standard deviation."""
    mean = np.nanmean(values, -1)
    return np.array([mean, 0.5 / _variance((values - mean[:, None]) ** 2, (_PRIOR_SPREAD * mean) ** 2, floor**2)])


def fit_von_mises(directions: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The mean's cosine and sine, and the concentration, of `directions` (2, clique, case). `floor` is in radians."""
    mean = np.nanmean(directions / length(directions), -1)
    resultant = np.minimum(length(mean), 1 - 1e-9)
    count = np.isfinite(directions[0]).sum(-1)
    variance = (1 - resultant**2) / (resultant * (2 - resultant**2))  # the inverse of eq. 6.11
    variance = (count * variance + _PRIOR_CASES * _PRIOR_SPREAD**2) / (count - 1 + _PRIOR_CASES) + floor**2
    return np.array([*(mean / length(mean)), 1 / variance])


def von_mises_energy(parameters: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The negative log density of `direction` (2, ...) under the result of `fit_von_mises`, less that of the mode."""
    cosine = (direction[0] * parameters[0] + direction[1] * parameters[1]) / length(direction)
    return parameters[2] * np.maximum(1 - cosine, 0)


def fit_gaussian(vectors: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """The means (axis, clique) and covariances (clique, axis, axis) of `vectors` (axis, clique, case)."""
    mean = np.nanmean(vectors, -1)
    deviations, identity = vectors - mean[..., None], np.eye(len(mean))[..., None]
    prior = identity * (_PRIOR_SPREAD * length(mean)) ** 2
    return mean, _variance(deviations[:, None] * deviations, prior, identity * floor**2).transpose(2, 0, 1)


def whitening(covariances: np.ndarray) -> np.ndarray:
    """The inverse Cholesky factor of twice each covariance, as (entry of the lower triangle, clique)."""
    matrices = np.linalg.inv(np.linalg.cholesky(2 * covariances))
    return matrices[:, *np.tril_indices(covariances.shape[1])].T


def gaussian_energy(factor: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Half the squared Mahalanobis length of `deviation` (axis, ...). `factor` is the result of `whitening`."""
    rows = (range(row + 1) for row in range(len(deviation)))
    return np.asarray(sum(sum(factor[row[-1] * len(row) // 2 + k] * deviation[k] for k in row) ** 2 for row in rows))


def _variance(products: np.ndarray, prior: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """A variance or covariance from the products of deviations (..., case)."""
    count = np.isfinite(products).sum(-1)
    return (np.nansum(products, -1) + _PRIOR_CASES * prior) / (count - 1 + _PRIOR_CASES) + floor
