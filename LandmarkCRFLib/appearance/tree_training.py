"""Trains the tree ensembles: Gaussian targets, and hard negatives that are mined again after every round."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..parallel import parallel_map
from ..progress import Progress, part
from .augmentation import Augmentation
from .boosting import Booster, Growth
from .peaks import promising_places
from .protocol import Example, HeldOut
from .training_views import TARGET_SIGMA, TrainingViews
from .tree_detector import DetectorPlan, TreeDetector
from .trees import Trees, stack

_FIRST_ROUNDS = (4, 6, 10)  # short, so that hard negatives soon replace random ones; they end where the cascade cuts
_ROUND = 20


def train_detector(
    examples: Sequence[Example], plan: DetectorPlan, augmentation: Augmentation, seed: int, progress: Progress
) -> tuple[TreeDetector, list[HeldOut]]:
    """One ensemble for each landmark and fold, grown without that fold; so every case also gets honest hypotheses."""
    views = TrainingViews(examples, plan, augmentation, seed, part(progress, 0, 0.1))
    count = len(examples[0].points)
    ensembles = parallel_map(
        lambda task: _grow_ensemble(views, plan, *task, np.random.default_rng([seed, 1, *task])),
        itertools.product(range(count), range(plan.folds)),
        part(progress, 0.1, 0.88),
        "Growing trees",
    )
    detector = TreeDetector(stack(ensembles, count, plan.folds), plan)

    def held_out(slot: int) -> HeldOut:
        example, view, lattice = views.examples[slot], views.views[slot], views.lattices[slot]
        hypotheses = detector.search(views.canvas, slot, view, lattice, range(count), example.fold)
        return HeldOut(example, hypotheses, *views.visible[slot], plain=bool(views.plain[slot]))

    plain, augmented = np.flatnonzero(views.plain), np.flatnonzero(~views.plain)
    plain = plain[: max(plan.held_out_views // 2, plan.held_out_views - len(augmented))]
    slots = [*plain, *augmented][: plan.held_out_views]
    return detector, parallel_map(held_out, slots, part(progress, 0.88, 1), "Trying the trees")


def _grow_ensemble(
    views: TrainingViews, plan: DetectorPlan, landmark: int, fold: int, random: np.random.Generator
) -> Trees:
    canvas, placed = views.canvas, np.isfinite(views.points[:, landmark, 0])
    usable = views.known[:, landmark] & (views.folds != fold)
    if not (usable & placed).any():  # too rare to hold any case back
        usable = views.known[:, landmark] | ~views.known[:, landmark].any()
    slots, showing = np.flatnonzero(usable), np.flatnonzero(usable & placed)
    growth = Growth(plan.depth, plan.reach, logistic=True, rate=0.17, pool=768, mask=256, draws=1200, damping=1.0)
    booster = Booster(canvas, growth, random)
    hard = np.empty(0, int)
    for size in _round_sizes(plan.trees):
        places = []
        if len(showing):
            for share, spread in ((0.3, TARGET_SIGMA), (0.12, 4.0)):
                chosen = random.choice(showing, int(share * plan.samples))
                places.append(views.near(chosen, views.points[chosen, landmark], spread, random))
        # The other landmarks are the likeliest look-alikes.
        chosen = random.choice(slots, int(0.1 * plan.samples))
        others = views.points[chosen, random.integers(views.points.shape[1], size=len(chosen))]
        places.append(views.near(chosen, others, 1.5, random))
        chosen = random.choice(slots, int((0.1 if booster.rounds else 0.6) * plan.samples))
        anywhere = random.random((len(chosen), canvas.dimension)) * views.shapes[chosen] - 0.5
        places.append(views.near(chosen, anywhere, 0, random))
        if booster.rounds:
            trees = booster.trees
            mined = [
                promising_places(canvas.buffer, canvas.strides, trees, views.some_places(slot, random), 16)
                for slot in random.permutation(slots)[: max(8, plan.samples // 50)]
            ]
            hard = np.concatenate([*mined, random.permutation(hard)[: plan.samples // 4]])
            places.append(hard)
        samples = np.concatenate(places)
        booster.add_round(samples, views.targets(samples, landmark), size)
    return booster.trees


def _round_sizes(trees: int) -> list[int]:
    ends = [*itertools.accumulate(_FIRST_ROUNDS), *range(sum(_FIRST_ROUNDS) + _ROUND, trees, _ROUND)]
    return np.diff([0, *(end for end in ends if end < trees), trees]).tolist()
