"""The original and augmented views that trees learn from, and the sampling of positions in them."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from ...parallel import parallel_map
from ...progress import Progress
from ..augmentation import Augmentation, visible_part
from ..examples import Example, HeldOut, Hypotheses
from ..features.buffer import FeatureMap
from ..features.planes import FeaturePlanes
from ..plan import TreePlan
from ..view import View, whole_view
from .detector import DetectorConfig

TARGET_SIGMA = 1.2  # of the Gaussian target heatmap, in grid steps
_BUFFER_BYTES = 1_000_000_000
_MINED_ADDRESSES = 8000
_MINED_PER_HELD_OUT = 2


class TrainingViews:
    """Computes the features of `plan.views` views of the examples into one buffer, as far as memory allows.

    The lists and arrays among its attributes have one entry for each view, which is one slot of the buffer.
    """

    def __init__(
        self, examples: Sequence[Example], plan: TreePlan, augmentation: Augmentation, seed: int, progress: Progress
    ) -> None:
        random, channels = np.random.default_rng([seed, 0]), examples[0].image.channels
        self.config = DetectorConfig(plan.spacing, plan.reach, plan.hypotheses)
        self.planes = FeaturePlanes.default(len(plan.reach))
        shape = _slot_shape(examples, plan, augmentation)
        affordable = _BUFFER_BYTES // self.config.new_buffer(0, self.planes, channels, shape).slot_bytes
        count = min(max(plan.views, len(examples)), max(affordable, 4 * plan.folds))
        # The expected accuracy is measured on views without augmentation, so unmirrored cases with fine levels lead.
        order = random.permutation(len(examples)).tolist()
        order.sort(key=lambda k: (examples[k].mirrored, -len(examples[k].image.levels)))
        self.examples = [examples[k] for k in np.resize(order, count).tolist()]
        self.augmented = np.arange(count) >= min(len(examples), (count + 1) // 2)
        self.views: list[View] = []
        for example, augmented in zip(self.examples, self.augmented, strict=True):
            spacing = plan.spacing
            view = augmentation.view(example, spacing, random) if augmented else whole_view(example.image, spacing)
            self.views.append(_cropped_to(view, shape, example.points))
        self.buffer = self.config.new_buffer(count, self.planes, channels, shape)
        self.slots = np.arange(count)
        self.features = parallel_map(self._compute_features, range(count), progress, "Augmenting")
        self.shapes = np.array([view.shape for view in self.views])
        self.visible = [visible_part(example, view) for example, view in zip(self.examples, self.views, strict=True)]
        self.points = np.array([view.to_grid(seen[0]) for view, seen in zip(self.views, self.visible, strict=True)])
        self.folds = np.array([example.fold for example in self.examples])
        self.known = np.array([example.known for example in self.examples])

    def with_points(self, points: np.ndarray, known: np.ndarray) -> "TrainingViews":
        """The same views with other landmarks: their grid positions (view, landmark, axis), and which are annotated."""
        views = copy(self)
        views.points, views.known = points, known
        return views

    def searched_at(self, addresses: Mapping[int, np.ndarray]) -> "TrainingViews":
        """The same views, in which hard negatives are mined only among `addresses`, by slot."""
        views, none = copy(self), np.empty(0, np.int64)
        views.features = [each._replace(lattice=addresses.get(each.slot, none)) for each in self.features]
        return views

    def held_out_and_mined(self, most: int) -> tuple[list[int], list[int]]:
        """Up to `most` slots for the CRF to learn from; and those and further ones, which later stages learn from."""
        original, augmented = self.slots[~self.augmented].tolist(), self.slots[self.augmented].tolist()
        held_out = [*original[: max(most // 2, most - len(augmented))], *augmented][:most]
        return held_out, list(dict.fromkeys([*held_out, *self.slots[::-1].tolist()]))[: _MINED_PER_HELD_OUT * most]

    def held_out(self, slot: int, hypotheses: Hypotheses) -> HeldOut:
        """A view with its held-out `hypotheses`."""
        return HeldOut(self.examples[slot], hypotheses, *self.visible[slot], bool(self.augmented[slot]))

    def usable_without(self, fold: int) -> np.ndarray:
        """Marks the annotations (view, landmark) that train the models that leave out `fold`."""
        return self.known & (self.folds != fold)[:, None]

    def sample_uniformly(self, slots: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """`count` addresses anywhere in the views `slots`."""
        chosen = random.choice(slots, count)
        centres = random.random((count, self.buffer.dimension)) * self.shapes[chosen] - 0.5
        return self.sample_near(chosen, centres, 0, random)

    def sample_near(
        self, slots: np.ndarray, centres: np.ndarray, sigma: float, random: np.random.Generator
    ) -> np.ndarray:
        """An address from a Gaussian around each of the grid positions `centres`, less those outside their view."""
        indices = np.rint(centres + sigma * random.normal(size=centres.shape))
        on_grid = ((indices >= 0) & (indices < self.shapes[slots])).all(1)
        return self.buffer.start(slots[on_grid]) + self.buffer.flat(indices[on_grid].astype(int))

    def mining_lattice(self, slot: int, random: np.random.Generator) -> np.ndarray:
        """The view's lattice, subsampled so that hard negative mining costs the same however large the images are."""
        lattice = self.features[slot].lattice
        step = 1 + len(lattice) // _MINED_ADDRESSES
        return np.ascontiguousarray(lattice[random.integers(step) :: step])

    def targets(self, addresses: np.ndarray, landmark: int) -> np.ndarray:
        """The landmark's Gaussian heatmap at `addresses`, as (address, 1). It is zero in views that lack it."""
        slots, indices = self.buffer.locate(addresses)
        squared = ((indices - self.points[slots, landmark]) ** 2).sum(1, keepdims=True)
        return np.nan_to_num(np.exp(-squared / (2 * TARGET_SIGMA**2)))

    def _compute_features(self, slot: int) -> FeatureMap:
        return self.config.fill(self.buffer, slot, self.examples[slot].image, self.views[slot])


def _slot_shape(examples: Sequence[Example], plan: TreePlan, augmentation: Augmentation) -> tuple[int, ...]:
    """Large enough for any view, except that one huge image gets only what its landmarks need, to save memory."""
    shapes = np.array([whole_view(example.image, plan.spacing).shape for example in examples])
    points = [example.points[np.isfinite(example.points[:, 0])] for example in examples]
    needed = np.max([np.ptp(some, axis=0) for some in points if len(some)], 0) / plan.spacing + plan.reach
    shape = np.minimum(shapes.max(0), np.maximum(1.6 * np.median(shapes, 0), needed))
    return tuple(np.ceil(shape * np.exp(augmentation.scale) + 2).astype(int).tolist())


def _cropped_to(view: View, shape: tuple[int, ...], points: np.ndarray) -> View:
    """The part of the view around the points that fits the shape."""
    kept, indices = np.minimum(view.shape, shape), view.to_grid(points[np.isfinite(points[:, 0])])
    centre = (indices.min(0) + indices.max(0)) / 2 if len(indices) else np.divide(view.shape, 2)
    return view.window(np.clip(np.rint(centre - kept / 2), 0, view.shape - kept), tuple(kept.tolist()))
