"""The precision stage: for each landmark alone, trees on ever finer patches vote for the offset to the point."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..data.archive import Archive
from ..parallel import parallel_map, shares
from ..progress import Progress
from .augmentation import Augmentation
from .boosting import Booster, Growth
from .canvas import Canvas, plane_count
from .protocol import Example
from .trees import Trees, mean_response, read_trees, stack
from .view import View
from .working_image import WorkingImage

_ROUND = 20


@dataclass(frozen=True)
class PrecisionPlan:
    spacings: tuple[float, ...]  # of the image's levels 1, 2, ...
    reach: int
    window: int  # how many steps from the point the trees learn to vote
    folds: int
    trees: int
    depth: int
    patches: int
    samples: int


@cache
def _voters(dimension: int, window: int) -> np.ndarray:
    """Grid steps from the patch's centre to the places that vote."""
    half = max(1, round(0.6 * window))
    steps = np.array(list(itertools.product(range(-half, half + 1), repeat=dimension)))
    return steps[(steps.sum(1) % 2 == 0) & (np.linalg.norm(steps, axis=1) <= half + 0.7)]


def _patches(count: int, image: WorkingImage, half: int) -> tuple[Canvas, tuple[int, ...]]:
    shape = (2 * half + 1,) * len(image.corner)
    return Canvas(count, len(image.levels[0].pixels), shape, (0,) * len(shape)), shape


@dataclass(frozen=True)
class PrecisionStage:
    trees: Trees  # (landmark, level, fold, tree, ...)
    gains: np.ndarray  # (landmark, level): how much of the level's correction is taken
    plan: PrecisionPlan

    @classmethod
    def read(cls, archive: Archive, plan: PrecisionPlan, count: int, channels: int, dimension: int) -> "PrecisionStage":
        leading, planes = (count, len(plan.spacings), plan.folds), plane_count(channels, dimension)
        trees = read_trees(archive, "precision", leading, dimension, planes, (plan.reach,) * dimension)
        return cls(trees, archive.array("precision/gains", "f", *leading[:2]), plan)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.trees._asdict() | {"gains": self.gains}

    def sharpen(
        self, image: WorkingImage, points: np.ndarray, fold: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """More precise points (NaN rows stay), and how widely each one's votes scatter, in steps of the first level."""
        points, scatter = points.copy(), np.zeros(len(points))
        placed = np.flatnonzero(np.isfinite(points[:, 0]))
        folds = slice(None) if fold is None else slice(fold, fold + 1)

        def sharpen_some(some: range) -> None:
            for level, spacing in enumerate(self.plan.spacings):
                offsets, spread = self._vote(image, level, placed[some], points[placed[some]], folds)
                points[placed[some]] += spacing * self.gains[placed[some], level, None] * offsets
                scatter[placed[some]] += spread / len(self.plan.spacings)

        parallel_map(sharpen_some, shares(len(placed)))
        return points, scatter

    def _vote(
        self, image: WorkingImage, level: int, landmarks: np.ndarray, points: np.ndarray, folds: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        voters = _voters(points.shape[1], self.plan.window)
        half = self.plan.reach + self.plan.window
        canvas, shape = _patches(1, image, half)
        places, steps = canvas.flat(half + voters), self.plan.spacings[level] * np.eye(len(shape))
        votes = []
        for landmark, point in zip(landmarks, points, strict=True):
            canvas.draw(0, image, level + 1, View(shape, point - half * steps.diagonal(), steps))
            votes.append(
                voters + mean_response(canvas.buffer, canvas.strides, self.trees.at(landmark, level, folds), places)
            )
        return _modes(np.array(votes))


def _modes(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean shift over (landmark, vote, axis), and the votes' mean distance from the mode."""
    modes = votes.mean(1, keepdims=True)
    for _ in range(4):
        distances = np.linalg.norm(votes - modes, axis=-1, keepdims=True)
        weights = 1 / (1 + distances**2) ** 2
        modes = (weights * votes).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    return modes[:, 0], distances.mean((1, 2))


def train_precision(
    examples: Sequence[Example], plan: PrecisionPlan, augmentation: Augmentation, seed: int, progress: Progress
) -> PrecisionStage:
    count, levels = len(examples[0].points), len(plan.spacings)
    ensembles = parallel_map(
        lambda task: _grow_folds(examples, plan, augmentation, *task, np.random.default_rng([seed, 2, *task])),
        itertools.product(range(count), range(levels)),
        progress,
        "Learning precise positions",
    )
    stage = PrecisionStage(stack(ensembles, count, levels), np.ones((count, levels)), plan)
    return replace(stage, gains=_fit_gains(stage, examples, np.random.default_rng([seed, 6])))


def _fit_gains(stage: PrecisionStage, examples: Sequence[Example], random: np.random.Generator) -> np.ndarray:
    """Finer is better for a corner and worse for a large body's centre, so held-out cases decide for each landmark."""
    plan, count = stage.plan, len(stage.gains)
    trials = int(np.clip(3000 // count, 24, plan.patches // 4 + 24))
    tried = [examples[k] for k in np.resize(random.permutation(len(examples)), trials).tolist()]
    truths = np.array([example.points for example in tried])
    points = truths + random.normal(0, plan.spacings[0] * plan.window / 4, truths.shape)
    gains, options = np.ones_like(stage.gains), np.linspace(0, 1, 11)

    def step(index: int, level: int) -> np.ndarray:
        placed, fold = np.flatnonzero(np.isfinite(truths[index, :, 0])), tried[index].fold
        steps = np.zeros_like(truths[index])
        if len(placed):
            steps[placed] = stage._vote(
                tried[index].image, level, placed, points[index, placed], slice(fold, fold + 1)
            )[0]
        return steps * plan.spacings[level]

    for level in range(len(plan.spacings)):
        steps = np.array(parallel_map(partial(step, level=level), range(len(tried))))
        errors = np.nansum(np.linalg.norm(points - truths + options[:, None, None, None] * steps, axis=-1), 1)
        # A landmark's own errors count for more, the more cases there are.
        shared = errors.mean(1, keepdims=True) * 20 / min(len(tried), len(examples))
        gains[:, level] = options[(errors + shared).argmin(0)]
        points += gains[:, level, None] * steps
    return gains


def _grow_folds(
    examples: Sequence[Example],
    plan: PrecisionPlan,
    augmentation: Augmentation,
    landmark: int,
    level: int,
    random: np.random.Generator,
) -> Trees:
    showing = [example for example in examples if np.isfinite(example.points[landmark, 0])]
    dimension, half = examples[0].points.shape[1], plan.reach + plan.window
    if not showing:
        nodes = (plan.folds, plan.trees, 2**plan.depth - 1)
        leaves = np.zeros((*nodes[:2], nodes[2] + 1, dimension), np.float32)
        return Trees(np.zeros((*nodes, 2, 4), np.int8), np.zeros(nodes, np.int8), leaves)
    chosen = [showing[k] for k in np.resize(random.permutation(len(showing)), plan.patches)]
    canvas, shape = _patches(len(chosen), examples[0].image, half)
    truths = random.uniform(-0.5, 0.5, (len(chosen), dimension))
    for slot, example in enumerate(chosen):
        steps = plan.spacings[level] * augmentation.linear_map(dimension, random)
        view = View(shape, example.points[landmark] - steps @ (half + truths[slot]), steps)
        canvas.draw(slot, example.image, level + 1, replace(view, tone=augmentation.tone(random)))
    folds = np.array([example.fold for example in chosen])
    reach = (plan.reach,) * dimension
    growth = Growth(plan.depth, reach, logistic=False, rate=0.12, pool=384, mask=128, draws=1000, damping=10.0)
    ensembles = []
    for fold in range(plan.folds):
        usable = np.flatnonzero((folds != fold) | (folds == fold).all())
        booster = Booster(canvas, growth, random)
        for done in range(0, plan.trees, _ROUND):
            slots = random.choice(usable, plan.samples)
            steps = np.rint(random.normal(0, 0.38 * plan.window, (plan.samples, dimension)))
            steps = np.clip(steps, -plan.window, plan.window).astype(int)
            places = canvas.start(slots) + canvas.flat(half + steps)
            booster.add_round(places, truths[slots] - steps, min(_ROUND, plan.trees - done))
        ensembles.append(booster.trees)
    return stack(ensembles, plan.folds)
