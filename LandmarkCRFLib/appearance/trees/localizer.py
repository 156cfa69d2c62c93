"""The localizer `trees`: trees find peaks, the classifier assigns them to landmarks, and both score them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...errors import SettingError
from ...kernels import kernel
from ...parallel import parallel_map
from ...progress import Progress, part
from ..boosting.ensemble import mean_response
from ..examples import Example, Hypotheses
from ..features.buffer import FeatureMap
from ..plan import LocalizerPlan, ProblemSize
from ..protocol import Fitted, Localizer, ModelShape
from ..view import View
from ..working_image import WorkingImage
from .classifier import CandidateClassifier
from .classifier_training import train_classifier
from .detector import PEAK_GAP, TreeDetector
from .training import train_detector
from .training_views import TrainingViews

_KEPT_LOGIT = 1000.0  # above any that the classifier gives


class TreeLocalizerConfig(Schema, frozen=True):
    """How the outputs of the trees and the classifier are joined."""

    FORMAT = "tree-localizer"

    hypothesis_gap: Annotated[float, Meta(ge=0)] = 0.8 * PEAK_GAP  # of non-maximum suppression, in grid steps
    kept_peaks: Annotated[int, Meta(ge=0)] = 2  # of its own trees, which a landmark keeps whatever the classifier says
    position_weight: float = 0.7  # the classifier's share in a position
    logit_weight: float = 0.5  # and in a logit
    heatmap_points: Annotated[int, Meta(ge=1)] = 2000  # that pass the cascade; a heatmap is zero at the others


@dataclass(frozen=True)
class TreeLocalizer(Localizer):
    """A detector of boosted trees, and a candidate classifier.

    Where a method takes a `fold`, it uses the models that left that fold out, and None means all.
    """

    sources = ("unary", "unary:any")  # how much a position looks like the landmark, and how much like any landmark
    TRAINING_COST = 50

    detector: TreeDetector
    classifier: CandidateClassifier
    config: TreeLocalizerConfig

    @classmethod
    def plan(cls, size: ProblemSize, given: Mapping[str, Any]) -> None:
        """The trees have no table of their own, since the pose detector shares their settings."""
        if given:
            raise SettingError(f"the setting 'network.{next(iter(given))}' needs a localizer other than 'trees'")

    @classmethod
    def fit(
        cls, examples: Sequence[Example], plan: LocalizerPlan, seed: int, progress: Progress, checkpoint: Path | None
    ) -> Fitted:
        """Train trees and a classifier for each fold without that fold, so that every case gets held-out hypotheses."""
        views = TrainingViews(examples, plan.trees, plan.augmentation, seed, part(progress, 0, 0.05))
        localizer, hypotheses = cls.fit_views(views, plan, seed, part(progress, 0.05, 1))
        return Fitted(
            localizer, list(map(views.held_out, views.held_out_and_mined(plan.held_out_views)[0], hypotheses))
        )

    @classmethod
    def fit_views(
        cls, views: TrainingViews, plan: LocalizerPlan, seed: int, progress: Progress
    ) -> tuple[Self, list[Hypotheses]]:
        """`fit` for the landmarks of `views`. Also returns the hypotheses of their held-out views."""
        detector = train_detector(views, plan.trees, seed, part(progress, 0, 0.53))
        held_out, mined = views.held_out_and_mined(plan.held_out_views)
        peaks = parallel_map(
            lambda slot: detector.peaks(views.features[slot], views.examples[slot].fold),
            mined,
            part(progress, 0.53, 0.63),
            "Mining hard negatives",
        )
        classifier = train_classifier(
            views, np.array(peaks), plan.trees.folds, plan.classifier_steps, seed, part(progress, 0.63, 0.95)
        )
        localizer = cls(detector, classifier, TreeLocalizerConfig())
        return localizer, parallel_map(
            lambda k: localizer.assign(views.features[held_out[k]], peaks[k], views.examples[held_out[k]].fold),
            range(len(held_out)),
            part(progress, 0.95, 1),
            "Predicting held-out views",
        )

    def propose(self, image: WorkingImage) -> Hypotheses:
        """The trees' peaks in the whole image, assigned to landmarks."""
        features = self.detector.features(image)
        return self.assign(features, self.detector.peaks(features))

    def assign(self, features: FeatureMap, peaks: np.ndarray, fold: int | None = None) -> Hypotheses:
        """Pool the `peaks` (landmark, rank) of all landmarks, and give each those that the classifier scores best."""
        pool, config = np.unique(peaks[peaks >= 0]), self.config
        logits, shifts = self.classifier.classify(features.buffer, pool, fold)
        kept = (np.arange(peaks.shape[1]) < config.kept_peaks) | ~self.classifier.has_seen(fold)[:, None]
        landmarks, ranks = np.nonzero(kept & (peaks >= 0))
        logits[np.searchsorted(pool, peaks[landmarks, ranks]), landmarks] = _KEPT_LOGIT - ranks
        indices, max_shift = features.buffer.locate(pool)[1], self.classifier.config.max_shift
        chosen = best_candidates(logits, indices, shifts, max_shift, config.hypothesis_gap, peaks.shape[1])
        return self.score(features, features.view.to_frame(chosen), fold).best_first()

    def score(self, features: FeatureMap, positions: np.ndarray, fold: int | None) -> Hypotheses:
        """The logits at `positions` (landmark, rank, axis), and those positions as both models correct them."""
        addresses = features.addresses_at(positions)
        positions, logits, _ = self.detector.score(features, addresses, fold)
        seen = np.nonzero((addresses >= 0) & self.classifier.has_seen(fold)[:, None])
        by_classifier, shifts = self.classifier.classify(features.buffer, addresses[seen], fold, seen[0])
        shifted = features.view.to_frame(features.buffer.locate(addresses[seen])[1] + shifts[:, 0])
        positions[seen] += self.config.position_weight * (shifted - positions[seen])
        logits = logits.repeat(2, -1)
        logits[seen] = np.column_stack([self._joined(logits[seen][:, 0], by_classifier[:, 0]), by_classifier[:, 1]])
        return Hypotheses(positions, logits)

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """The sigmoid of the joined logit at the grid points that pass the cascade, and zero elsewhere."""
        features = self.detector.features(image)
        buffer, view = features.buffer, features.view
        addresses = self.detector.likeliest(features, landmark, self.config.heatmap_points)
        logits = mean_response(buffer.data, buffer.strides, self.detector.trees.at(landmark), addresses)[:, 0]
        if self.classifier.has_seen(None)[landmark]:
            by_classifier = self.classifier.classify(buffer, addresses, None, np.full(len(addresses), landmark))[0]
            logits = self._joined(logits, by_classifier[:, 0])
        heatmap = np.zeros(view.shape, np.float32)
        heatmap[tuple(buffer.locate(addresses)[1].T)] = np.exp(-np.logaddexp(0, -logits))
        return heatmap, view

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, parts={"detector": self.detector.save(), "classifier": self.classifier.save()})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> Self:
        """The inverse of `save`."""
        config, detector = stored.config(TreeLocalizerConfig), TreeDetector.load(stored.parts["detector"], shape)
        return cls(detector, CandidateClassifier.load(stored.parts["classifier"], shape, detector), config)

    def _joined(self, by_trees: np.ndarray, by_classifier: np.ndarray) -> np.ndarray:
        return (1 - self.config.logit_weight) * by_trees + self.config.logit_weight * by_classifier


@kernel
def best_candidates(
    logits: np.ndarray, indices: np.ndarray, shifts: np.ndarray, max_shift: float, gap: float, most: int
) -> np.ndarray:
    """Greedy non-maximum suppression for each landmark, among the grid positions `indices + shifts`.

    Args:
        logits: (candidate, landmark).
        indices: (candidate, axis).
        shifts: (candidate, landmark, axis), none longer than `max_shift` along an axis.
        max_shift: Lets far candidates be skipped quickly.
        gap: The kept positions lie further apart than this.
        most: How many are kept.

    Returns:
        (landmark, rank, axis), and NaN where there are fewer.
    """
    candidates, count, dimension = shifts.shape
    chosen = np.full((count, most, dimension), np.nan)
    for landmark in range(count):
        left = logits[:, landmark].copy()
        for rank in range(most if candidates else 0):
            best = left.argmax()
            if left[best] == -np.inf:
                break
            left[best] = -np.inf
            for axis in range(dimension):
                chosen[landmark, rank, axis] = indices[best, axis] + shifts[best, landmark, axis]
            for k in range(candidates):
                if abs(indices[k, 0] - chosen[landmark, rank, 0]) > gap + max_shift:
                    continue
                squared = 0.0
                for axis in range(dimension):
                    squared += (indices[k, axis] + shifts[k, landmark, axis] - chosen[landmark, rank, axis]) ** 2
                if squared <= gap * gap:
                    left[k] = -np.inf
    return chosen
