"""The precision stage: for each landmark alone, trees on ever finer patches vote for the offset to the point."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ..io.archive import Archive
from ..kernels import kernel
from ..parallel import parallel_map, shares
from ..progress import Progress
from .augmentation import Augmentation
from .boosting import Booster, Growth
from .canvas import Canvas
from .planes import draw_planes, plane_count
from .protocol import Example, HeldOut
from .trees import Trees, fold_span, mean_response, pick, read_trees, some_folds, stack
from .view import View, interpolate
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

        def sharpen_some(some: slice) -> None:
            for level, spacing in enumerate(self.plan.spacings):
                offsets, spread = self._vote(image, level, placed[some], points[placed[some]], fold)
                points[placed[some]] += spacing * self.gains[placed[some], level, None] * offsets
                scatter[placed[some]] += spread / len(self.plan.spacings)

        parallel_map(sharpen_some, shares(len(placed)))
        return points, scatter

    def _vote(
        self, image: WorkingImage, level: int, landmarks: np.ndarray, points: np.ndarray, fold: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        voters = _voters(points.shape[1], self.plan.window)
        half = self.plan.reach + self.plan.window
        canvas, shape = _patches(1, image, half)
        spacing, source = self.plan.spacings[level], image.levels[level + 1]
        affine, bounds = View.around(np.zeros(len(shape)), shape, spacing * np.eye(len(shape))).in_pixels(
            image, level + 1
        )
        affines = np.repeat(affine[None], len(points), 0)
        affines[:, -len(shape) :, 3] += (points @ image.inverse_edges.T * source.size)[:, ::-1]
        planes, places = canvas.planes_of(0), canvas.flat(half + voters)
        folds = fold_span(fold, self.plan.folds)
        offsets = _respond(
            source.pixels, affines, bounds, planes, canvas.strides, self.trees, landmarks, level, folds, places
        )
        return _modes(voters + offsets)


@kernel
def _respond(
    pixels: np.ndarray,
    affines: np.ndarray,
    bounds: np.ndarray,
    planes: np.ndarray,
    strides: np.ndarray,
    trees: Trees,
    landmarks: np.ndarray,
    level: int,
    folds: tuple[int, int],
    places: np.ndarray,
) -> np.ndarray:
    """Draws each landmark's patch and asks its trees. In one kernel, since threads would else queue for the GIL."""
    dimension = trees.leaves.shape[-1]
    offsets = np.empty((len(landmarks), len(places), dimension), np.float32)
    for row, landmark in enumerate(landmarks):
        values, inside = interpolate(pixels, affines[row], bounds, (1.0, 1.0, 0.0), planes.shape[1:])
        draw_planes(values, inside, dimension, planes)
        found = mean_response(planes.ravel(), strides, some_folds(pick(pick(trees, landmark), level), folds), places)
        for place in range(len(places)):
            for axis in range(dimension):
                offsets[row, place, axis] = found[place, axis]
    return offsets


def _modes(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean shift over (landmark, vote, axis), and the votes' mean distance from the mode."""
    modes = votes.mean(1, keepdims=True)
    for _ in range(4):
        squares = np.square(votes - modes).sum(-1, keepdims=True)
        weights = (1 + squares) ** -2
        modes = (weights * votes).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    return modes[:, 0], np.sqrt(squares).mean((1, 2))


def train_precision(
    examples: Sequence[Example],
    held_out: Sequence[HeldOut],
    plan: PrecisionPlan,
    augmentation: Augmentation,
    seed: int,
    progress: Progress,
) -> PrecisionStage:
    count, levels = len(examples[0].points), len(plan.spacings)
    ensembles = parallel_map(
        lambda task: _grow_folds(examples, plan, augmentation, *task, np.random.default_rng([seed, 2, *task])),
        itertools.product(range(count), range(levels)),
        progress,
        "Learning precise positions",
    )
    stage = PrecisionStage(stack(ensembles, count, levels), np.ones((count, levels)), plan)
    return replace(stage, gains=_fit_gains(stage, held_out))


def _fit_gains(stage: PrecisionStage, held_out: Sequence[HeldOut]) -> np.ndarray:
    """Finer is better for a corner and worse for a large body's centre, so held-out cases decide for each landmark."""
    plan, count = stage.plan, len(stage.gains)
    views = [held for held in held_out if len(held.example.image.levels) > 1]
    views = views[: int(np.clip(3000 // count, 24, plan.patches // 4 + 24))]
    tried, truths = [held.example for held in views], np.array([held.points for held in views])
    points = np.array([held.likeliest_within(plan.spacings[0] * plan.window * 1.5) for held in views])
    gains, options = np.ones_like(stage.gains), np.linspace(1, 0, 11)

    def step(index: int, level: int) -> np.ndarray:
        placed, fold = np.flatnonzero(np.isfinite(points[index, :, 0])), tried[index].fold
        steps = np.zeros_like(truths[index])
        if len(placed):
            steps[placed] = stage._vote(tried[index].image, level, placed, points[index, placed], fold)[0]
        return steps * plan.spacings[level]

    for level in range(len(plan.spacings)):
        steps = np.array(parallel_map(partial(step, level=level), range(len(tried))))
        errors = np.nansum(np.linalg.norm(points - truths + options[:, None, None, None] * steps, axis=-1), 1)
        # A landmark's own errors count for more, the more cases there are.
        shared = errors.mean(1, keepdims=True) * 20 / len({example.patient for example in tried})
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
    growth = Growth(plan.depth, reach, logistic=False, rate=0.09, pool=768, mask=256, draws=1000, damping=10.0)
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
