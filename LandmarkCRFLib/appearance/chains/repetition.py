"""Measures whether the image repeats itself from one landmark to another."""

from collections.abc import Sequence

import numpy as np

from ..examples import Example
from .frames import local_frames

_SAMPLES = 12  # of a strip, for each step from the one landmark to the other
_ACROSS = np.linspace(-0.6, 0.6, 9)  # in such steps
_CASES = 30  # at most, for each pair


def repetition(examples: Sequence[Example], pairs: np.ndarray) -> np.ndarray:
    """For each of `pairs` (pair, 2), how much the two look alike, less how much they look like the place between.

    Likeness is the correlation of the cases' mean image, differentiated along the pair. So a row of discs or teeth
    scores about 1, and points on a smooth outline or on unlike structures score about 0.
    """
    from scipy.ndimage import gaussian_filter1d

    strips = gaussian_filter1d(_mean_strips(examples, pairs), 0.8, axis=1, order=1, mode="nearest")
    windows = [strips[:, start:][:, : _SAMPLES + 1].reshape(len(pairs), -1) for start in (0, _SAMPLES // 2, _SAMPLES)]
    one, between, other = (window - window.mean(1, keepdims=True) for window in windows)

    def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first * second).sum(1) / np.sqrt((first**2).sum(1) * (second**2).sum(1) + 1e-12)

    return correlation(one, other) - np.maximum(correlation(one, between), correlation(other, between)).clip(0)


def _mean_strips(examples: Sequence[Example], pairs: np.ndarray) -> np.ndarray:
    """The sum (pair, along, across) of the cases' standardized strips, which reach half a step past both landmarks."""
    from scipy.ndimage import map_coordinates

    ends = np.array([example.points[pairs] for example in examples])
    steps, dimension = ends[:, :, 1] - ends[:, :, 0], ends.shape[-1]
    placed = np.isfinite(steps[..., 0])
    usual = np.nansum(steps, 0) / placed.sum(0).clip(1)[:, None]
    lines = np.linspace(-0.5, 1.5, 2 * _SAMPLES + 1), *[_ACROSS] * (dimension - 1)
    grid = np.stack(np.meshgrid(*lines, indexing="ij"), -1).reshape(-1, dimension)
    bases = np.linalg.svd(usual[:, None])[2].transpose(0, 2, 1) * np.linalg.norm(usual, axis=1)[:, None, None]
    bases[:, :, 0] = usual
    sums = np.zeros((len(pairs), len(grid), examples[0].image.channels))
    for case, used in enumerate(placed & (placed.cumsum(0) <= _CASES)):
        if used.any():
            image, level = examples[case].image, examples[case].image.levels[0]
            axes = local_frames(steps[case, used], usual[used], 1) @ bases[used]
            places = ends[case, used, :1] + grid @ axes.transpose(0, 2, 1)
            indices = ((places - image.corner) @ image.inverse_edges.T * level.size - 0.5).T[::-1]
            channels = level.pixels.reshape(image.channels, *level.size[::-1])
            values = np.array([map_coordinates(each, indices, float, order=1, mode="nearest") for each in channels]).T
            sums[used] += values / (values.std(1, keepdims=True) + 1)
    return sums.reshape(len(pairs), len(lines[0]), -1)
