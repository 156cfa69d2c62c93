"""Trains the candidate classifier on positions near the landmarks, and on the trees' peaks as hard negatives."""

import itertools

import numpy as np

from ...kernels import kernel
from ...parallel import parallel_map, shares
from ...progress import Progress
from ..features.planes import INSIDE, FeaturePlanes
from .classifier import CandidateClassifier, ClassifierConfig, read_features
from .mlp import BATCH, Layer, fit_mlp
from .training_views import TARGET_SIGMA, TrainingViews

_WIDTHS = (128, 128)
_INITIAL_LOGIT = -5.0
_SHIFT_SIGMA = 2.0  # grid steps within which a position learns the shift to the landmark
_SAMPLE_BYTES = 200_000_000

# The inputs lie on three ball-shaped lattices. Each has its own step, and reads some of each channel's planes.
_LATTICE_STEPS = (2, 6, 14)
_LATTICE_PLANES = {2: ((2, 4, 5, 8, 9), (3, 6, 7, 10, 11), (1, 6, 7)), 3: ((2, 4, 5, 6), (1, 3, 4, 5, 6), (1, 3))}
_LATTICE_RADIUS = {2: 4.5, 3: 2.0}  # in such steps


def input_offsets(planes: FeaturePlanes, channels: int, reach: tuple[int, ...]) -> np.ndarray:
    """The feature offsets (input, 4) that a new classifier reads, clipped to `reach`."""
    dimension = len(reach)
    ball = np.array(list(itertools.product(range(-4, 5), repeat=dimension)))
    ball = ball[np.linalg.norm(ball, axis=1) <= _LATTICE_RADIUS[dimension]]
    firsts = range(1, planes.count(channels), len(planes.planes))
    fine, middle, coarse = ([first + k for first in firsts for k in own] for own in _LATTICE_PLANES[dimension])
    return np.array(
        [
            (plane, *[0] * (3 - dimension), *steps)
            for length, read in zip(_LATTICE_STEPS, (fine, middle, [INSIDE, *coarse]), strict=True)
            for plane in read
            for steps in np.unique(np.clip(length * ball, np.negative(reach), reach), axis=0)
        ],
        np.int32,
    )


def train_classifier(
    views: TrainingViews, peaks: np.ndarray, folds: int, steps: int, seed: int, progress: Progress
) -> CandidateClassifier:
    """Train one MLP for each of `folds`, without that fold's cases, on `steps` batches.

    `peaks` (view, landmark, rank) are the addresses of the trees' peaks, or -1. Better ranks are sampled more often.
    """
    buffer, random = views.buffer, np.random.default_rng([seed, 7])
    offsets = input_offsets(views.planes, views.examples[0].image.channels, views.config.reach)
    addresses = _sample_addresses(views, peaks, min(steps * BATCH // 2, _SAMPLE_BYTES // len(offsets)), random)
    inputs, flat = np.empty((len(addresses), len(offsets)), np.uint8), offsets @ buffer.strides
    parallel_map(lambda rows: read_features(buffer.data, addresses[rows], flat, inputs[rows]), shares(len(addresses)))
    slots, indices = buffer.locate(addresses)
    count, points = views.points.shape[1], np.nan_to_num(views.points, nan=-1e4).astype(np.float32)
    initial_outputs = np.repeat([_INITIAL_LOGIT, *[0] * buffer.dimension], count)
    usable = np.array([views.usable_without(fold) for fold in range(folds)])

    def fit(fold: int) -> list[Layer]:
        def gradient(rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
            return loss_gradient(outputs, slots[rows], indices[rows], points, usable[fold])

        rows, random = np.flatnonzero(views.folds[slots] != fold), np.random.default_rng([seed, 8, fold])
        return fit_mlp(inputs, rows, _WIDTHS, initial_outputs, gradient, steps, random)

    networks = parallel_map(fit, range(folds), progress, "Training the candidate classifier")
    seen = (usable & np.isfinite(views.points[..., 0])).any(1)
    return CandidateClassifier(networks, offsets, seen, ClassifierConfig(len(_WIDTHS) + 1))


def _sample_addresses(views: TrainingViews, peaks: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """About `size` addresses: anywhere, at peaks, and near the landmarks, with rare ones oversampled."""
    visible = np.isfinite(views.points[..., 0])
    placed = np.argwhere(visible)
    rarity = visible.sum(0)[placed[:, 1]] ** -0.5
    addresses = [views.sample_uniformly(views.slots, size // 20, random)]
    if (found := peaks >= 0).any():
        chances = 1 / (1 + np.nonzero(found)[-1])
        addresses.append(random.choice(peaks[found], int(0.35 * size), p=chances / chances.sum()))
    for share, sigma in ((0.45, TARGET_SIGMA), (0.15, 4.0)) if len(placed) else ():
        slots, landmarks = random.choice(placed, int(share * size), p=rarity / rarity.sum()).T
        addresses.append(views.sample_near(slots, views.points[slots, landmarks], sigma, random))
    return np.sort(np.concatenate(addresses))


@kernel(fastmath=True, error_model="numpy")
def loss_gradient(
    outputs: np.ndarray, slots: np.ndarray, indices: np.ndarray, points: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """The gradient by `outputs` of the cross entropy to a Gaussian heatmap, plus the Huber loss of nearby shifts.

    Each row lies at the grid index `indices[row]` of the view `slots[row]`. `points` (view, landmark, axis) are the
    annotations, and only those that `usable` (view, landmark) marks count.
    """
    gradient, (_, count, dimension) = np.zeros_like(outputs), points.shape
    for row in range(len(outputs)):
        slot = slots[row]
        for landmark in range(count):
            if not usable[slot, landmark]:
                continue
            squared = 0.0
            for axis in range(dimension):
                squared += (points[slot, landmark, axis] - indices[row, axis]) ** 2
            gradient[row, landmark] = 1 / (1 + np.exp(min(-outputs[row, landmark], np.float32(20))))
            if squared < (3 * _SHIFT_SIGMA) ** 2:
                gradient[row, landmark] -= np.exp(-squared / (2 * TARGET_SIGMA**2))
                weight = np.exp(-squared / (2 * _SHIFT_SIGMA**2))
                for axis in range(dimension):
                    column = (1 + axis) * count + landmark
                    residual = outputs[row, column] - (points[slot, landmark, axis] - indices[row, axis])
                    gradient[row, column] = weight * min(max(residual, -1.0), 1.0)
    return gradient
