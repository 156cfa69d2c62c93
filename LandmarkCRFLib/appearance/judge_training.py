"""Trains the judge on places near the landmarks and on the trees' peaks."""

import numpy as np

from ..kernels import kernel
from ..parallel import parallel_map, shares
from ..progress import Progress
from .judge import Judge, probes_of, read_probes
from .perceptron import BATCH, Layer, fit_perceptron
from .training_views import TARGET_SIGMA, TrainingViews
from .tree_detector import DetectorPlan

_WIDTHS = (128, 128)
_FIRST_LOGIT = -5.0
_MOVE_SIGMA = 2.0  # grid steps within which a place learns the way to the landmark
_POOL_BYTES = 200_000_000


def train_judge(views: TrainingViews, peaks: np.ndarray, plan: DetectorPlan, seed: int, progress: Progress) -> Judge:
    """One perceptron for each fold, trained without that fold.

    `peaks` (view, landmark, rank) are the trees' flat places, or -1. The best ones mislead most, and are drawn most.
    """
    canvas, random = views.canvas, np.random.default_rng([seed, 7])
    probes = probes_of(len(views.examples[0].image.levels[0].pixels), plan.reach)
    size = min(plan.judge_steps * BATCH // 2, _POOL_BYTES // len(probes))
    shown = np.isfinite(views.points[..., 0])
    placed = np.argwhere(shown)
    rarity = shown.sum(0)[placed[:, 1]] ** -0.5
    places = [views.anywhere(views.slots, size // 20, random)]
    if (found := peaks >= 0).any():
        chances = 1 / (1 + np.nonzero(found)[-1])
        places.append(random.choice(peaks[found], int(0.35 * size), p=chances / chances.sum()))
    for share, spread in ((0.45, TARGET_SIGMA), (0.15, 4.0)):
        slots, landmarks = random.choice(placed, int(share * size), p=rarity / rarity.sum()).T
        places.append(views.near(slots, views.points[slots, landmarks], spread, random))
    pool = np.sort(np.concatenate(places))
    inputs, offsets = np.empty((len(pool), len(probes)), np.uint8), probes @ canvas.strides
    parallel_map(lambda part: read_probes(canvas.buffer, pool[part], offsets, inputs[part]), shares(len(pool)))
    slots, indices = canvas.locate(pool)
    count, points = views.points.shape[1], np.nan_to_num(views.points, nan=-1e4).astype(np.float32)
    first_outputs = np.repeat([_FIRST_LOGIT, *[0] * canvas.dimension], count)
    teaching = np.array([views.teaching(fold) for fold in range(plan.folds)])

    def fit(fold: int) -> list[Layer]:
        def slopes_of(rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
            return loss_slopes(outputs, slots[rows], indices[rows], points, teaching[fold])

        rows, random = np.flatnonzero(views.folds[slots] != fold), np.random.default_rng([seed, 8, fold])
        return fit_perceptron(inputs, rows, _WIDTHS, first_outputs, slopes_of, plan.judge_steps, random)

    folds = parallel_map(fit, range(plan.folds), progress, "Training the judge")
    return Judge(folds, probes, (teaching & shown).any(1))


@kernel(fastmath=True, error_model="numpy")
def loss_slopes(
    outputs: np.ndarray, slots: np.ndarray, indices: np.ndarray, points: np.ndarray, teaching: np.ndarray
) -> np.ndarray:
    """Of the cross entropy to a Gaussian around each point, plus the Huber loss of the steps to it from nearby."""
    slopes, (_, count, dimension) = np.zeros_like(outputs), points.shape
    for row in range(len(outputs)):
        slot = slots[row]
        for landmark in range(count):
            if not teaching[slot, landmark]:
                continue
            squared = 0.0
            for axis in range(dimension):
                squared += (points[slot, landmark, axis] - indices[row, axis]) ** 2
            slopes[row, landmark] = 1 / (1 + np.exp(min(-outputs[row, landmark], np.float32(20))))
            if squared < (3 * _MOVE_SIGMA) ** 2:
                slopes[row, landmark] -= np.exp(-squared / (2 * TARGET_SIGMA**2))
                weight = np.exp(-squared / (2 * _MOVE_SIGMA**2))
                for axis in range(dimension):
                    column = (1 + axis) * count + landmark
                    miss = outputs[row, column] - (points[slot, landmark, axis] - indices[row, axis])
                    slopes[row, column] = weight * min(max(miss, -1.0), 1.0)
    return slopes
