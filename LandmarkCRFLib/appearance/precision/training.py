"""Trains the precision stage on augmented patches around the annotations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...parallel import parallel_map
from ...progress import Progress
from ..augmentation import Augmentation
from ..boosting.booster import Booster, BoostingSettings
from ..boosting.ensemble import Trees, stack
from ..examples import Example, HeldOut
from ..features.planes import FeaturePlanes
from ..view import View
from .stage import PrecisionConfig, PrecisionStage

_ROUND = 20


@dataclass(frozen=True)
class PrecisionPlan:
    """The precision stage's part of the plan."""

    config: PrecisionConfig
    augmentation: Augmentation
    folds: int
    trees: int  # for each landmark, level and fold
    depth: int
    patches: int  # for each landmark and level
    samples: int  # for each boosting round


def train_precision(
    examples: Sequence[Example], held_out: Sequence[HeldOut], plan: PrecisionPlan, seed: int, progress: Progress
) -> PrecisionStage:
    """Grow the trees on those `examples` that have fine levels, and fit the gains on `held_out` hypotheses."""
    examples = [example for example in examples if example.image.has_fine_levels]
    (count, dimension), levels = examples[0].points.shape, len(plan.config.spacings)
    planes = FeaturePlanes.default(dimension)
    ensembles = parallel_map(
        lambda task: _grow_folds(examples, plan, planes, *task, np.random.default_rng([seed, 2, *task])),
        itertools.product(range(count), range(levels)),
        progress,
        "Training the precision stage",
    )
    stage = PrecisionStage(stack(ensembles, count, levels), np.ones((count, levels)), plan.config, planes)
    views = [view for view in held_out if view.example.image.has_fine_levels]
    return replace(stage, gains=_fit_gains(stage, views[: int(np.clip(3000 // count, 24, plan.patches // 4 + 24))]))


def _grow_folds(
    examples: Sequence[Example],
    plan: PrecisionPlan,
    planes: FeaturePlanes,
    landmark: int,
    level: int,
    random: np.random.Generator,
) -> Trees:
    showing = [example for example in examples if np.isfinite(example.points[landmark, 0])]
    config, dimension = plan.config, examples[0].points.shape[1]
    if not showing:
        nodes = (plan.folds, plan.trees, 2**plan.depth - 1)
        leaves = np.zeros((*nodes[:2], nodes[2] + 1, dimension), np.float32)
        return Trees(np.zeros((*nodes, 2, 4), np.int8), np.zeros(nodes, np.int8), leaves)
    chosen = [showing[k] for k in np.resize(random.permutation(len(showing)), plan.patches)]
    buffer, shape = config.new_buffer(len(chosen), planes, examples[0].image)
    truths = random.uniform(-0.5, 0.5, (len(chosen), dimension))  # from each patch's centre
    for slot, example in enumerate(chosen):
        steps = config.spacings[level] * plan.augmentation.linear_map(dimension, random)
        origin = example.points[landmark] - steps @ (config.half_width + truths[slot])
        buffer.fill(
            slot, example.image, level + 1, View(shape, origin, steps, None, plan.augmentation.intensity(random))
        )
    folds, reach = np.array([example.fold for example in chosen]), (config.reach,) * dimension
    settings = BoostingSettings(plan.depth, reach, logistic=False, learning_rate=0.09, split_samples=1000, l2=10.0)
    ensembles = []
    for fold in range(plan.folds):
        usable = np.flatnonzero((folds != fold) | (folds == fold).all())
        booster = Booster(buffer, settings, random)
        for done in range(0, plan.trees, _ROUND):
            slots = random.choice(usable, plan.samples)
            steps = np.rint(random.normal(0, 0.38 * config.window, (plan.samples, dimension)))
            steps = np.clip(steps, -config.window, config.window).astype(int)
            addresses = buffer.start(slots) + buffer.flat(config.half_width + steps)
            booster.add_round(addresses, truths[slots] - steps, min(_ROUND, plan.trees - done))
        ensembles.append(booster.trees)
    return stack(ensembles, plan.folds)


def _fit_gains(stage: PrecisionStage, views: Sequence[HeldOut]) -> np.ndarray:
    """The gains of least held-out error. A finer level helps a corner, and harms the centre of a large body."""
    spacings, truths = stage.config.spacings, np.array([view.points for view in views])
    points = np.array([view.likeliest_within(spacings[0] * stage.config.window * 1.5) for view in views])
    gains, options = np.ones_like(stage.gains), np.linspace(1, 0, 11)

    def correction(index: int, level: int) -> np.ndarray:
        placed, example = np.flatnonzero(np.isfinite(points[index, :, 0])), views[index].example
        offsets = np.zeros_like(truths[index])
        if len(placed):
            offsets[placed] = stage.vote(example.image, level, placed, points[index, placed], example.fold)[0]
        return offsets * spacings[level]

    for level in range(len(spacings)):
        offsets = np.array(parallel_map(partial(correction, level=level), range(len(views))))
        errors = np.nansum(np.linalg.norm(points - truths + options[:, None, None, None] * offsets, axis=-1), 1)
        # Shrinkage towards all landmarks' errors, which is weaker the more patients there are.
        shared = errors.mean(1, keepdims=True) * 20 / len({view.example.patient for view in views})
        gains[:, level] = options[(errors + shared).argmin(0)]
        points += gains[:, level, None] * offsets
    return gains
