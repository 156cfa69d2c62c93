"""Trains the tree ensembles: Gaussian targets, and hard negatives that are mined again after every round."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..parallel import parallel_map
from ..progress import Progress, part
from .augmentation import Augmentation
from .boosting import Booster, Growth
from .judge_training import train_judge
from .judged_trees import JudgedTrees
from .peaks import promising_places
from .protocol import Example, HeldOut
from .training_views import TARGET_SIGMA, TrainingViews
from .tree_detector import DetectorPlan, TreeDetector
from .trees import Trees, stack

_FIRST_ROUNDS = (4, 6, 10)  # short, so that hard negatives soon replace random ones; they end where the cascade cuts
_ROUND = 20
_MINED_FOR_EACH_TRIED = 2


def train_judged_trees(
    examples: Sequence[Example], plan: DetectorPlan, augmentation: Augmentation, seed: int, progress: Progress
) -> tuple[JudgedTrees, list[HeldOut]]:
    """Each fold's trees and judge are trained without that fold; so every case also gets honest hypotheses."""
    views = TrainingViews(examples, plan, augmentation, seed, part(progress, 0, 0.05))
    trees = grow_trees(views, plan, seed, part(progress, 0.05, 0.55))
    plain, augmented = np.flatnonzero(views.plain), np.flatnonzero(~views.plain)
    plain = plain[: max(plan.held_out_views // 2, plan.held_out_views - len(augmented))]
    tried = [*plain, *augmented][: plan.held_out_views]
    mined = list(dict.fromkeys([*tried, *views.slots[::-1]]))[: _MINED_FOR_EACH_TRIED * plan.held_out_views]
    peaks = parallel_map(
        lambda slot: trees.peaks(views.sheets[slot], views.examples[slot].fold),
        mined,
        part(progress, 0.55, 0.65),
        "Trying the trees",
    )
    detector = JudgedTrees(trees, train_judge(views, np.array(peaks), plan, seed, part(progress, 0.65, 0.95)))

    def held_out(index: int) -> HeldOut:
        slot, example = tried[index], views.examples[tried[index]]
        hypotheses = detector.search(views.sheets[slot], peaks[index], example.fold)
        points, corner, edges = views.visible[slot]
        return HeldOut(example, hypotheses, points, corner, edges, bool(views.plain[slot]))

    return detector, parallel_map(held_out, range(len(tried)), part(progress, 0.95, 1), "Trying the judge")


def grow_trees(views: TrainingViews, plan: DetectorPlan, seed: int, progress: Progress) -> TreeDetector:
    count = views.points.shape[1]
    ensembles = parallel_map(
        lambda task: _grow_ensemble(views, plan, *task, np.random.default_rng([seed, 1, *task])),
        itertools.product(range(count), range(plan.folds)),
        progress,
        "Growing trees",
    )
    return TreeDetector(stack(ensembles, count, plan.folds), plan)


def _grow_ensemble(
    views: TrainingViews, plan: DetectorPlan, landmark: int, fold: int, random: np.random.Generator
) -> Trees:
    canvas, placed = views.canvas, np.isfinite(views.points[:, landmark, 0])
    usable = views.teaching(fold)[:, landmark]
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
        places.append(views.anywhere(slots, int((0.1 if booster.rounds else 0.6) * plan.samples), random))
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
