"""Fits the correlation filters in closed form, one frequency at a time."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import fft

from ...parallel import parallel_map
from ...progress import Progress
from ..augmentation import Augmentation
from ..examples import Example
from ..features.planes import FeaturePlanes
from .filters import FilterConfig, Filters

_WIDE, _FINE = 2.2, 0.7  # the spacings, as multiples of the trees' first and last
_SIDES = {2: 48, 3: 20}
_READ_PLANES = {2: (2, 4, 5, 8, 9), 3: (2, 3, 4, 5, 6)}
_STRONGER = 1.75  # than the trees' rotation and scaling; it blurs a filter more the further from its centre
_MAX_ROTATION = 0.5
_SHARED = 0.5  # the share of all landmarks in the power spectrum that whitens one
_RIDGE = 0.3  # as a share of the mean power
_TAPER = 1 / 3  # the deviation of a Gaussian window, as a share of the side
_TARGET_SIGMA = 1.0  # of the wanted response, in grid steps


class Spectra(NamedTuple):
    """The moments of windowed patches at each frequency: without each fold's patches, and last of all."""

    means: np.ndarray  # (fold + 1, frequency, plane)
    powers: np.ndarray  # (fold + 1, frequency, plane, plane)
    window: np.ndarray

    @classmethod
    def of(cls, patches: np.ndarray, folds: np.ndarray, count: int) -> "Spectra":
        """For `patches` (patch, plane, *grid) in those of `count` `folds`. Without patches they are zero."""
        side, dimension = patches.shape[-1], patches.ndim - 2
        places = np.arange(side) / side - 0.5
        taper = np.cos(np.pi * places) * np.exp(-((places / _TAPER) ** 2) / 2)
        window = reduce(np.multiply.outer, [taper] * dimension).astype(np.float32)
        spectra = fft.rfftn(patches * window, axes=range(-dimension, 0))
        spectra = spectra.reshape(*spectra.shape[:2], np.prod(spectra.shape[2:]))
        by_fold = [spectra[folds == fold].T.copy() for fold in range(count)]
        used = np.arange(count + 1)[:, None] != np.arange(count)
        sizes = np.bincount(folds, minlength=count)
        used |= (used @ sizes == 0)[:, None]
        shares = (used / np.maximum(used @ sizes, 1)[:, None]).astype(np.float32)
        means = np.einsum("ij,j...->i...", shares, [own.sum(-1) for own in by_fold])
        powers = np.einsum("ij,j...->i...", shares, [own @ own.conj().swapaxes(1, 2) for own in by_fold])
        return cls(means, powers, window)

    def filters(self, shared_powers: np.ndarray) -> np.ndarray:
        """The filters (fold + 1, plane, *grid), which respond to the mean patch with about a Gaussian of height 1."""
        shape, (count, _, planes) = self.window.shape, self.means.shape
        axes = tuple(range(-len(shape), 0))
        frequencies = np.meshgrid(*map(fft.fftfreq, shape[1:]), fft.rfftfreq(shape[0]), indexing="ij")
        target = np.exp(-2 * (np.pi * _TARGET_SIGMA) ** 2 * np.square(frequencies).sum(0))

        def in_space(values: np.ndarray) -> np.ndarray:
            return np.asarray(fft.irfftn(values.swapaxes(1, 2).reshape(count, planes, *target.shape), shape, axes))

        powers = self.powers + _SHARED * (shared_powers - self.powers)
        ridges = _RIDGE * np.einsum("kfii->kfi", powers).real.mean((1, 2)) + 1
        solved = np.linalg.solve(powers + ridges[:, None, None, None] * np.eye(planes), self.means[..., None])
        whitened = in_space(target.reshape(-1, 1) * solved[..., 0])
        heights = (whitened * in_space(self.means)).sum((1, *axes), keepdims=True)
        return np.asarray(whitened * self.window / (heights + 1e-9))


def train_filters(
    examples: Sequence[Example],
    spacings: tuple[float, ...],
    augmentation: Augmentation,
    patches: int,
    folds: int,
    seed: int,
    progress: Progress,
) -> list[Filters]:
    """The filters without each fold's cases, and last those of all. `spacings` are those of the trees' patches."""
    (count, dimension), rotation = examples[0].points.shape, augmentation.rotation
    config = FilterConfig((_WIDE * spacings[0], _FINE * spacings[-1]), _SIDES[dimension], _READ_PLANES[dimension])
    planes = FeaturePlanes.default(dimension)
    rotation = max(rotation, min(_STRONGER * rotation, _MAX_ROTATION))
    augmentation = replace(augmentation, rotation=rotation, scale=_STRONGER * augmentation.scale)

    def spectra(landmarks: Sequence[int], each: int, number: int) -> Spectra:
        grid, random = config.grids(planes)[number], np.random.default_rng([seed, 16, number, *landmarks])
        drawn = [grid.draw(examples, landmark, each, augmentation, 0.0, random) for landmark in landmarks]
        inputs = np.concatenate([config.inputs(some.buffer) for some in drawn])
        return Spectra.of(inputs, np.concatenate([some.folds for some in drawn]), folds)

    shared = parallel_map(lambda number: spectra(range(count), -(-2 * patches // count), number), range(2))

    def fit(task: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        filters = spectra([task[0]], patches, task[1]).filters(shared[task[1]].powers)
        scales = np.abs(filters).max(tuple(range(1, filters.ndim)), keepdims=True) / 127 + 1e-30
        return np.rint(filters / scales).astype(np.int8), scales.ravel().astype(float)

    fitted = parallel_map(fit, itertools.product(range(count), range(2)), progress, "Fitting correlation filters")
    weights, scales = (
        np.stack(each, 1).reshape(folds + 1, count, 2, *each[0].shape[1:]) for each in zip(*fitted, strict=True)
    )
    return [Filters(*arrays, config, planes) for arrays in zip(weights, scales, strict=True)]
