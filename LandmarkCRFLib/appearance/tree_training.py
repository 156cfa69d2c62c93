"""Trains the tree ensembles: Gaussian targets, and hard negatives that are mined again after every round."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..parallel import parallel_map
from ..progress import Progress, part
from .augmentation import Augmentation, visible_part
from .boosting import Booster, Growth
from .peaks import promising_places
from .protocol import Example, HeldOut
from .tree_detector import LATTICE_STEP, DetectorPlan, TreeDetector, detection_canvas
from .trees import Trees, stack
from .view import View, whole_view

_TARGET_SIGMA = 1.2  # grid steps
_CANVAS_BYTES = 1_000_000_000
_MINED_PLACES = 8000
_FIRST_ROUNDS = (4, 6, 10)  # short, so that hard negatives soon replace random ones; they end where the cascade cuts
_ROUND = 20


class _Views:
    """Plain and augmented views of the examples, drawn on one canvas."""

    def __init__(
        self, examples: Sequence[Example], plan: DetectorPlan, augmentation: Augmentation, seed: int, progress: Progress
    ) -> None:
        random = np.random.default_rng([seed, 0])
        count = max(plan.views, len(examples))
        order = sorted(random.permutation(len(examples)).tolist(), key=lambda k: examples[k].mirrored)
        self.examples = [examples[k] for k in np.resize(order, count).tolist()]
        self.plain = np.arange(count) < len(examples)
        self.views: list[View] = [
            whole_view(example.image, plan.spacing) if plain else augmentation.view(example, plan.spacing, random)
            for example, plain in zip(self.examples, self.plain, strict=True)
        ]
        shape = tuple(np.max([view.shape for view in self.views], 0).tolist())
        fitting = _CANVAS_BYTES // detection_canvas(0, examples[0].image, shape, plan.reach).view_bytes
        count = min(count, max(fitting, 4 * plan.folds))
        del self.examples[count:], self.views[count:]
        self.canvas = detection_canvas(count, examples[0].image, shape, plan.reach)
        self.lattices = parallel_map(self._draw, range(count), progress, "Augmenting")
        self.shapes = np.array([view.shape for view in self.views])
        self.visible = [visible_part(example, view) for example, view in zip(self.examples, self.views, strict=True)]
        self.points = np.array([view.to_grid(seen[0]) for view, seen in zip(self.views, self.visible, strict=True)])
        self.folds = np.array([example.fold for example in self.examples])
        self.known = np.array([example.known for example in self.examples])

    def _draw(self, slot: int) -> np.ndarray:
        self.canvas.draw(slot, self.examples[slot].image, 0, self.views[slot])
        return self.canvas.lattice(slot, LATTICE_STEP)

    def near(self, slots: np.ndarray, centres: np.ndarray, spread: float, random: np.random.Generator) -> np.ndarray:
        """A flat place near each centre, less those that fall off their view's grid."""
        indices = np.rint(centres + spread * random.normal(size=centres.shape))
        on_grid = ((indices >= 0) & (indices < self.shapes[slots])).all(1)
        return self.canvas.start(slots[on_grid]) + self.canvas.flat(indices[on_grid].astype(int))

    def some_places(self, slot: int, random: np.random.Generator) -> np.ndarray:
        """The view's lattice, thinned out so that mining costs the same however large the images are."""
        step = 1 + len(self.lattices[slot]) // _MINED_PLACES
        return np.ascontiguousarray(self.lattices[slot][random.integers(step) :: step])

    def targets(self, places: np.ndarray, landmark: int) -> np.ndarray:
        slots, indices = self.canvas.locate(places)
        squared = ((indices - self.points[slots, landmark]) ** 2).sum(1, keepdims=True)
        return np.nan_to_num(np.exp(-squared / (2 * _TARGET_SIGMA**2)))


def train_detector(
    examples: Sequence[Example], plan: DetectorPlan, augmentation: Augmentation, seed: int, progress: Progress
) -> tuple[TreeDetector, list[HeldOut]]:
    """One ensemble for each landmark and fold, grown without that fold; so every case also gets honest hypotheses."""
    views = _Views(examples, plan, augmentation, seed, part(progress, 0, 0.1))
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

    plain, augmented = np.flatnonzero(views.plain[: len(views.views)]), np.flatnonzero(~views.plain[: len(views.views)])
    plain = plain[: max(plan.held_out_views // 2, plan.held_out_views - len(augmented))]
    slots = [*plain, *augmented][: plan.held_out_views]
    return detector, parallel_map(held_out, slots, part(progress, 0.88, 1), "Trying the trees")


def _grow_ensemble(views: _Views, plan: DetectorPlan, landmark: int, fold: int, random: np.random.Generator) -> Trees:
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
            for share, spread in ((0.3, _TARGET_SIGMA), (0.12, 4.0)):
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
