"""Trains the precision stage on augmented patches around the annotations."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...parallel import parallel_map
from ...progress import Progress, part
from ..augmentation import Augmentation
from ..boosting.booster import Booster, BoostingSettings
from ..boosting.ensemble import Trees, stack
from ..examples import Example, HeldOut
from ..features.planes import FeaturePlanes
from .filter_training import train_filters
from .filters import Filters
from .stage import PrecisionConfig, PrecisionStage

_Correction = Callable[[Example, np.ndarray, np.ndarray], np.ndarray]
"""From a held-out example, some landmarks and their positions to their offsets."""

_ROUND = 20
_TOLERANCE = 0.18  # over the number of patients
_MIN_FILTER_GAIN = 0.15  # less is not worth its time
_FEW_LANDMARKS = 20  # with more, their filters share the patches of so many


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
    """Fit the trees and filters on those `examples` that have fine levels, and the gains on `held_out` hypotheses."""
    examples, spacings = [example for example in examples if example.image.has_fine_levels], plan.config.spacings
    (count, dimension), levels = examples[0].points.shape, len(spacings)
    planes = FeaturePlanes.default(dimension)
    ensembles = parallel_map(
        lambda task: _grow_folds(examples, plan, planes, *task, np.random.default_rng([seed, 2, *task])),
        itertools.product(range(count), range(levels)),
        part(progress, 0, 0.8),
        "Training the precision stage",
    )
    stage = PrecisionStage(stack(ensembles, count, levels), np.ones((count, levels)), plan.config, planes)
    patches = max(round(plan.patches * min(1, _FEW_LANDMARKS / count)), min(plan.patches, 30))
    filters = train_filters(examples, spacings, plan.augmentation, patches, plan.folds, seed, part(progress, 0.8, 1))
    views = [view for view in held_out if view.example.image.has_fine_levels]
    return _with_gains(stage, filters, views[: int(np.clip(3000 // count, 24, plan.patches // 4 + 24))])


def _grow_folds(
    examples: Sequence[Example],
    plan: PrecisionPlan,
    planes: FeaturePlanes,
    landmark: int,
    level: int,
    random: np.random.Generator,
) -> Trees:
    config, dimension = plan.config, examples[0].points.shape[1]
    buffer, truths, folds = config.grid(planes, level).draw(
        examples, landmark, plan.patches, plan.augmentation, 0.5, random
    )
    if not len(folds):
        nodes = (plan.folds, plan.trees, 2**plan.depth - 1)
        leaves = np.zeros((*nodes[:2], nodes[2] + 1, dimension), np.float32)
        return Trees(np.zeros((*nodes, 2, 4), np.int8), np.zeros(nodes, np.int8), leaves)
    reach = (config.reach,) * dimension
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


def _with_gains(stage: PrecisionStage, filters: Sequence[Filters], views: Sequence[HeldOut]) -> PrecisionStage:
    """With the gains of least held-out error. A finer level helps a corner, and harms the centre of a large body."""
    spacings, truths = stage.config.spacings, np.array([view.points for view in views])
    points = np.array([view.likeliest_within(spacings[0] * stage.config.window * 1.5) for view in views])
    options, patients = np.linspace(1, 0, 11), len({view.example.patient for view in views})

    def fit_and_apply(correction: _Correction, tolerance: float = 0.0) -> np.ndarray:
        """Each landmark's largest gain whose error exceeds the least by at most the share `tolerance`."""

        def offsets_in(index: int) -> np.ndarray:
            placed, offsets = np.flatnonzero(np.isfinite(points[index, :, 0])), np.zeros_like(truths[index])
            if len(placed):
                offsets[placed] = correction(views[index].example, placed, points[index, placed])
            return offsets

        offsets = np.array(parallel_map(offsets_in, range(len(views))))
        errors = np.nansum(np.linalg.norm(points - truths + options[:, None, None, None] * offsets, axis=-1), 1)
        # Shrinkage towards all landmarks' errors, which is weaker the more patients there are.
        errors += errors.mean(1, keepdims=True) * 20 / patients
        gains = options[(errors <= (1 + tolerance) * errors.min(0)).argmax(0)]
        points[:] += gains[:, None] * offsets
        return np.asarray(gains)

    def by_trees(level: int, example: Example, landmarks: np.ndarray, places: np.ndarray) -> np.ndarray:
        return spacings[level] * stage.vote(example.image, level, landmarks, places, example.fold)[0]

    gains = np.column_stack([fit_and_apply(partial(by_trees, level)) for level in range(len(spacings))])
    # A filter of few patients gains much from the fold that it lacks in this test.
    own = fit_and_apply(lambda case, *placed: filters[case.fold].offsets(case.image, *placed), _TOLERANCE / patients)
    own, stage = own * (own >= _MIN_FILTER_GAIN), replace(stage, gains=gains)
    return replace(stage, filters=tuple(filters), filter_gains=own) if own.any() else stage
