"""Trains a `TreeDetector` on Gaussian heatmaps, with hard negatives that are mined again after every round."""

import itertools
from collections.abc import Callable

import numpy as np

from ...parallel import parallel_map
from ...progress import Progress
from ..boosting.booster import Booster, BoostingSettings
from ..boosting.ensemble import Trees, stack
from ..plan import TreePlan
from .cascade import run_cascade
from .detector import TreeDetector
from .training_views import TARGET_SIGMA, TrainingViews

_FIRST_ROUNDS = (4, 6, 10)  # short, so that hard negatives soon replace random ones; they end with the cascade's stages
_ROUND = 20
_MINED_IN_A_VIEW = 16


def train_detector(views: TrainingViews, plan: TreePlan, seed: int, progress: Progress) -> TreeDetector:
    """Grow an ensemble for each landmark and fold, without that fold's cases."""
    count = views.points.shape[1]
    ensembles = parallel_map(
        lambda task: _grow_ensemble(views, plan, *task, np.random.default_rng([seed, 1, *task])),
        itertools.product(range(count), range(plan.folds)),
        progress,
        "Growing trees",
    )
    return TreeDetector(stack(ensembles, count, plan.folds), views.config, views.planes)


def _grow_ensemble(
    views: TrainingViews, plan: TreePlan, landmark: int, fold: int, random: np.random.Generator
) -> Trees:
    placed, usable = np.isfinite(views.points[:, landmark, 0]), views.usable_without(fold)[:, landmark]
    if not (usable & placed).any():  # too rare to hold any case out
        usable = views.known[:, landmark] | ~views.known[:, landmark].any()
    slots, showing = np.flatnonzero(usable), np.flatnonzero(usable & placed)

    def draw() -> list[np.ndarray]:
        addresses = []
        if len(showing):
            for share, sigma in ((0.3, TARGET_SIGMA), (0.12, 4.0)):
                chosen = random.choice(showing, int(share * plan.samples))
                addresses.append(views.sample_near(chosen, views.points[chosen, landmark], sigma, random))
        # The other landmarks are the likeliest look-alikes.
        chosen = random.choice(slots, int(0.1 * plan.samples))
        others = views.points[chosen, random.integers(views.points.shape[1], size=len(chosen))]
        return [*addresses, views.sample_near(chosen, others, 1.5, random)]

    return boost(views, plan, slots, draw, lambda samples: (samples, views.targets(samples, landmark)), 0, random)


def boost(
    views: TrainingViews,
    plan: TreePlan,
    slots: np.ndarray,
    draw: Callable[[], list[np.ndarray]],
    label: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    pooled: int,
    random: np.random.Generator,
) -> Trees:
    """Grow one ensemble in rounds.

    Args:
        views: The training views.
        plan: The ensemble's size.
        slots: The views to learn from.
        draw: Gives a round's addresses near landmarks. Uniform ones and hard negatives are added.
        label: From addresses to those that count, and their targets.
        pooled: How many landmarks share the ensemble, if any do. Their own peaks then lead in mining.
        random: Of all samples and splits.
    """
    buffer, cascade, mined = views.buffer, views.config.cascade_array(), _MINED_IN_A_VIEW + 4 * pooled
    settings = BoostingSettings(
        plan.depth, plan.reach, logistic=True, learning_rate=0.17, split_samples=2400 if pooled else 1200, l2=1.0
    )
    booster, hard = Booster(buffer, settings, random), np.empty(0, int)
    for size in _round_sizes(plan.trees):
        addresses = [
            *draw(),
            views.sample_uniformly(slots, int((0.1 if booster.rounds else 0.6) * plan.samples), random),
        ]
        if booster.rounds:
            trees, count = booster.trees, max(8, plan.samples // 50 * _MINED_IN_A_VIEW // mined)
            searched = [slot for slot in random.permutation(slots) if len(views.features[slot].lattice)][:count]
            lattices = (views.mining_lattice(slot, random) for slot in searched)
            found = [run_cascade(buffer.data, buffer.strides, trees, at, cascade, mined) for at in lattices]
            hard = np.concatenate([*found, random.permutation(hard)[: plan.samples // 4]])
            addresses.append(hard)
        booster.add_round(*label(np.concatenate(addresses)), size)
    return booster.trees


def _round_sizes(trees: int) -> list[int]:
    ends = [*itertools.accumulate(_FIRST_ROUNDS), *range(sum(_FIRST_ROUNDS) + _ROUND, trees, _ROUND)]
    return np.diff([0, *(end for end in ends if end < trees), trees]).tolist()
