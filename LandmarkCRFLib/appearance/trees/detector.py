"""The regression tree ensembles of thesis 5.1: from an image to each landmark's peaks."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...parallel import parallel_map, shares
from ..boosting.ensemble import Trees, fold_range, load_trees, responses_by_fold
from ..examples import Hypotheses
from ..features.buffer import FeatureBuffer, FeatureMap
from ..features.planes import FeaturePlanes
from ..plan import HypothesisCount, Reach
from ..protocol import ModelShape
from ..subpixel import neighbourhood, quadratic_peaks
from ..view import View, whole_view
from ..working_image import Length, WorkingImage
from .cascade import find_peaks, run_cascade

PEAK_GAP = 2.9  # grid steps


class Stage(NamedTuple):
    """One stage of the cascade; see `cascade.py`."""

    trees: Annotated[int, Meta(ge=1, le=100_000)]
    share: Annotated[float, Meta(ge=0, le=1)]
    multiple: Annotated[float, Meta(ge=0, le=1000)]


class DetectorConfig(Schema, frozen=True):
    """The grid that the trees read, and how their peaks are searched."""

    FORMAT = "tree-detector"

    spacing: Length
    reach: Reach
    hypotheses: HypothesisCount  # peaks for each landmark
    supersampling_2d: Literal[1, 2] = 2  # how much finer than the grid a flat image's edges are measured
    lattice_step: Annotated[int, Meta(ge=1)] = 2  # the cascade starts from every so many grid points
    cascade: tuple[Stage, ...] = (Stage(4, 0.2, 1.9), Stage(10, 0.05, 1.75), Stage(20, 0.012, 1.5), Stage(40, 0.0, 1.0))
    candidates_per_peak: Annotated[int, Meta(ge=1, le=1000)] = 6  # that pass the cascade
    peak_gap: Annotated[float, Meta(ge=0)] = PEAK_GAP  # of non-maximum suppression, in grid steps

    def cascade_array(self) -> np.ndarray:
        """The cascade as the kernels take it."""
        return np.array(self.cascade, float).reshape(-1, 3)

    def new_buffer(self, slots: int, planes: FeaturePlanes, channels: int, shape: tuple[int, ...]) -> FeatureBuffer:
        """An empty buffer for views of up to that `shape`."""
        # One step more than the trees reach, because a peak's neighbours are evaluated too.
        return FeatureBuffer(slots, planes, channels, shape, tuple(steps + 1 for steps in self.reach))

    def fill(self, buffer: FeatureBuffer, slot: int, image: WorkingImage, view: View) -> FeatureMap:
        """Compute the features of `view` into a slot of `buffer`."""
        buffer.fill(slot, image, 0, view, self.supersampling_2d if buffer.dimension == 2 else 1)
        return FeatureMap(buffer, slot, view, buffer.lattice(slot, self.lattice_step))


@dataclass(frozen=True)
class TreeDetector:
    """One ensemble for each landmark and fold. Where a method takes a `fold`, None means the mean of all folds."""

    trees: Trees  # (landmark, fold, tree, ...); each response is a logit
    config: DetectorConfig
    planes: FeaturePlanes

    @property
    def folds(self) -> int:
        """The number of ensembles for each landmark."""
        return self.trees.leaves.shape[1]

    def propose(self, image: WorkingImage) -> Hypotheses:
        """Each landmark's peaks in the whole image."""
        features = self.features(image)
        return self.score(features, self.peaks(features)).best_first()

    def features(self, image: WorkingImage, view: View | None = None) -> FeatureMap:
        """The feature map of `view`, or of the whole image."""
        view = view or whole_view(image, self.config.spacing)
        return self.config.fill(self.config.new_buffer(1, self.planes, image.channels, view.shape), 0, image, view)

    def peaks(self, features: FeatureMap, fold: int | None = None, most: int | None = None) -> np.ndarray:
        """The addresses (landmark, rank) of the `most` strongest peaks, or of `hypotheses`; then -1."""
        most = most or self.config.hypotheses
        buffer, config, folds = features.buffer, self.config, fold_range(fold, self.folds)
        start, cascade = int(buffer.start(features.slot)), config.cascade_array()

        def search(landmarks: slice) -> np.ndarray:
            return find_peaks(
                buffer.data, buffer.strides, self.trees.at(landmarks), folds, start, features.lattice, cascade,
                config.candidates_per_peak * most, config.peak_gap, most,
            )  # fmt: skip

        return np.concatenate(parallel_map(search, shares(len(self.trees.leaves))))

    def likeliest(self, features: FeatureMap, landmark: int, count: int) -> np.ndarray:
        """The `count` addresses of the whole grid that pass the cascade of the landmark's first ensemble."""
        buffer, trees, cascade = features.buffer, self.trees.at(landmark, 0), self.config.cascade_array()
        return np.asarray(
            run_cascade(buffer.data, buffer.strides, trees, buffer.lattice(features.slot, 1), cascade, count)
        )

    def score(self, features: FeatureMap, addresses: np.ndarray, fold: int | None = None) -> Hypotheses:
        """The position and height of the response's maximum next to each of `addresses` (landmark, rank)."""
        buffer, used, folds = features.buffer, addresses >= 0, fold_range(fold, self.folds)
        centres = np.where(used, addresses, buffer.start(features.slot))
        near = centres[..., None] + buffer.flat(neighbourhood(buffer.dimension))
        rows = near.reshape(len(near), -1)
        parts = parallel_map(
            lambda some: responses_by_fold(buffer.data, buffer.strides, self.trees.at(some), folds, rows[some]),
            shares(len(addresses)),
        )
        by_fold = np.concatenate(parts).reshape(len(near), folds[1] - folds[0], *near.shape[1:]).astype(float)
        positions = np.full((*addresses.shape, buffer.dimension), np.nan)
        offsets = quadratic_peaks(by_fold.mean(1)[used], buffer.dimension)
        positions[used] = features.view.to_frame(buffer.locate(addresses[used])[1] + offsets)
        # Averaging lowers peaks, and the CRF learned from single folds; so each fold counts with its own maximum.
        return Hypotheses(positions, np.where(used, by_fold.max(-1).mean(1), np.nan)[..., None])

    def check_shares_features(self, other: "TreeDetector") -> None:
        """Raise ValueError unless it can read the feature maps of `other`, and has as many folds and hypotheses."""
        own, others = ((each.config.reach, each.config.hypotheses, each.planes, each.folds) for each in (self, other))
        if own != others:
            raise ValueError("its detectors must have the same reach, hypotheses, feature planes and folds")

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, self.trees.arrays(), {"planes": Component.of(self.planes)})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> "TreeDetector":
        """The inverse of `save`. Raises ValueError for content that does not fit `shape`."""
        config, planes = stored.config(DetectorConfig), FeaturePlanes.load(stored.parts["planes"], shape.dimension)
        shape.check_grid(config.spacing, len(config.reach))
        trees = load_trees(stored, (shape.landmarks, None), 1, planes.count(shape.channels), config.reach)
        return cls(trees, config, planes)
