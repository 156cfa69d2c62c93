"""The plain and augmented views that trees learn from, and the samples drawn from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..parallel import parallel_map
from ..progress import Progress
from .augmentation import Augmentation, visible_part
from .protocol import Example
from .tree_detector import DetectorPlan, Sheet, detection_canvas
from .view import View, whole_view

TARGET_SIGMA = 1.2  # grid steps
_CANVAS_BYTES = 1_000_000_000
_MINED_PLACES = 8000


class TrainingViews:
    """Plain and augmented views of the examples, drawn on one canvas."""

    def __init__(
        self, examples: Sequence[Example], plan: DetectorPlan, augmentation: Augmentation, seed: int, progress: Progress
    ) -> None:
        random = np.random.default_rng([seed, 0])
        shape = _slot_shape(examples, plan, augmentation)
        fitting = _CANVAS_BYTES // detection_canvas(0, examples[0].image, shape, plan.reach).view_bytes
        count = min(max(plan.views, len(examples)), max(fitting, 4 * plan.folds))
        # The plain views, which also judge the finished model, go to cases as given and with their fine levels.
        order = random.permutation(len(examples)).tolist()
        order.sort(key=lambda k: (examples[k].mirrored, -len(examples[k].image.levels)))
        self.examples = [examples[k] for k in np.resize(order, count).tolist()]
        self.plain = np.arange(count) < min(len(examples), (count + 1) // 2)
        self.views: list[View] = []
        for example, plain in zip(self.examples, self.plain, strict=True):
            view = (
                whole_view(example.image, plan.spacing) if plain else augmentation.view(example, plan.spacing, random)
            )
            self.views.append(_cut_to(view, shape, example.points))
        self.canvas = detection_canvas(count, examples[0].image, shape, plan.reach)
        self.slots = np.arange(count)
        self.sheets = parallel_map(self._draw, range(count), progress, "Augmenting")
        self.shapes = np.array([view.shape for view in self.views])
        self.visible = [visible_part(example, view) for example, view in zip(self.examples, self.views, strict=True)]
        self.points = np.array([view.to_grid(seen[0]) for view, seen in zip(self.views, self.visible, strict=True)])
        self.folds = np.array([example.fold for example in self.examples])
        self.known = np.array([example.known for example in self.examples])

    def _draw(self, slot: int) -> Sheet:
        return Sheet.drawn(self.canvas, slot, self.examples[slot].image, self.views[slot])

    def teaching(self, fold: int) -> np.ndarray:
        """Which landmarks each view teaches the models that leave out `fold`."""
        return self.known & (self.folds != fold)[:, None]

    def anywhere(self, slots: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        chosen = random.choice(slots, count)
        return self.near(chosen, random.random((count, self.canvas.dimension)) * self.shapes[chosen] - 0.5, 0, random)

    def near(self, slots: np.ndarray, centres: np.ndarray, spread: float, random: np.random.Generator) -> np.ndarray:
        """A flat place near each centre, less those that fall off their view's grid."""
        indices = np.rint(centres + spread * random.normal(size=centres.shape))
        on_grid = ((indices >= 0) & (indices < self.shapes[slots])).all(1)
        return self.canvas.start(slots[on_grid]) + self.canvas.flat(indices[on_grid].astype(int))

    def some_places(self, slot: int, random: np.random.Generator) -> np.ndarray:
        """The view's lattice, thinned out so that mining costs the same however large the images are."""
        lattice = self.sheets[slot].lattice
        step = 1 + len(lattice) // _MINED_PLACES
        return np.ascontiguousarray(lattice[random.integers(step) :: step])

    def targets(self, places: np.ndarray, landmark: int) -> np.ndarray:
        slots, indices = self.canvas.locate(places)
        squared = ((indices - self.points[slots, landmark]) ** 2).sum(1, keepdims=True)
        return np.nan_to_num(np.exp(-squared / (2 * TARGET_SIGMA**2)))


def _slot_shape(examples: Sequence[Example], plan: DetectorPlan, augmentation: Augmentation) -> tuple[int, ...]:
    """Room for any view, except that one huge image gets only what its landmarks need and cannot crowd out the rest."""
    shapes = np.array([whole_view(example.image, plan.spacing).shape for example in examples])
    points = [example.points[np.isfinite(example.points[:, 0])] for example in examples]
    needed = np.max([np.ptp(some, axis=0) for some in points if len(some)], 0) / plan.spacing + plan.reach
    room = np.minimum(shapes.max(0), np.maximum(1.6 * np.median(shapes, 0), needed))
    return tuple(np.ceil(room * np.exp(augmentation.scale) + 2).astype(int).tolist())


def _cut_to(view: View, shape: tuple[int, ...], points: np.ndarray) -> View:
    """The part of the view around the points that fits the shape."""
    kept, indices = np.minimum(view.shape, shape), view.to_grid(points[np.isfinite(points[:, 0])])
    centre = (indices.min(0) + indices.max(0)) / 2 if len(indices) else np.divide(view.shape, 2)
    first = np.clip(np.rint(centre - kept / 2), 0, view.shape - kept)
    return replace(view, shape=tuple(kept.tolist()), origin=view.to_frame(first))
