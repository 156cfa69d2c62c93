"""The localizer `trees+unet`: both propose, and both score every proposal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...components import Component, Schema
from ...progress import Progress
from ..examples import Example, HeldOut, Hypotheses
from ..neural.localizers import UNetLocalizer
from ..plan import LocalizerPlan, NetworkPlan, ProblemSize
from ..protocol import Fitted, Localizer, ModelShape
from ..trees.detector import PEAK_GAP
from ..trees.localizer import TreeLocalizer
from ..view import View, whole_view
from ..working_image import WorkingImage
from .training import fit_both


class CombinedConfig(Schema, frozen=True):
    """How the two lists of proposals are joined."""

    FORMAT = "combined-localizer"

    merge_distance: float = 0.7 * PEAK_GAP  # steps of the trees' grid within which two proposals are averaged


@dataclass(frozen=True)
class CombinedLocalizer(Localizer):
    """The CRF learns a weight for each of the two and each landmark."""

    sources = ("unary:network", *TreeLocalizer.sources)
    TRAINING_COST = UNetLocalizer.TRAINING_COST

    trees: TreeLocalizer
    network: UNetLocalizer
    config: CombinedConfig

    @classmethod
    def plan(cls, size: ProblemSize, given: Mapping[str, Any]) -> NetworkPlan:
        """That of the U-Net."""
        return UNetLocalizer.plan(size, given)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], plan: LocalizerPlan, seed: int, progress: Progress, checkpoint: Path | None
    ) -> Fitted:
        """Train the trees, and then the U-Net for the rest of the budget."""
        config = CombinedConfig()

        def propose(trees: TreeLocalizer, network: UNetLocalizer, example: Example, view: View) -> Hypotheses:
            return cls(trees, network, config)._propose(example.image, view, example.fold)

        trees, network, views = fit_both(TreeLocalizer, propose, examples, plan, seed, progress, checkpoint)
        return Fitted(cls(trees, network, config), views.by_both, list(map(surrogate, views.by_trees)))

    def propose(self, image: WorkingImage) -> Hypotheses:
        """The merged proposals that either of the two ranks best."""
        return self._propose(image, whole_view(image, self.trees.detector.config.spacing), None)

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """The geometric mean of both heatmaps, on the trees' grid."""
        from scipy.ndimage import map_coordinates

        by_trees, view = self.trees.heatmap(image, landmark)
        by_network, cells = self.network.heatmap(image, landmark)
        indices = cells.to_grid(view.to_frame(np.moveaxis(np.indices(view.shape), 0, -1)))
        resampled = map_coordinates(by_network, np.moveaxis(indices, -1, 0), order=1, mode="nearest")
        return np.sqrt(by_trees * resampled), view

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, parts={"trees": self.trees.save(), "network": self.network.save()})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> Self:
        """The inverse of `save`."""
        config, trees = stored.config(CombinedConfig), TreeLocalizer.load(stored.parts["trees"], shape)
        return cls(trees, UNetLocalizer.load(stored.parts["network"], shape), config)

    def _propose(self, image: WorkingImage, view: View, fold: int | None) -> Hypotheses:
        detector = self.trees.detector
        spacing, most, features = detector.config.spacing, detector.config.hypotheses, detector.features(image, view)
        by_trees = self.trees.assign(features, detector.peaks(features, fold), fold).positions
        heatmaps = self.network.detector.heatmaps(image, view, spacing)
        positions = merged(heatmaps.hypotheses(most).positions, by_trees, self.config.merge_distance * spacing)
        logits = np.dstack([heatmaps.logits_at(positions), self.trees.score(features, positions, fold).logits])
        # Keep by the better of the two ranks, so that neither can veto the other's best; then sort by both.
        energies = np.logaddexp(0, -np.nan_to_num(logits[..., :2], nan=-1e9))
        ranks = energies.argsort(1, kind="stable").argsort(1).min(-1)
        rows, total = np.arange(len(logits))[:, None], energies.sum(-1)
        kept = np.lexsort((total, ranks))[:, :most]
        kept = kept[rows, total[rows, kept].argsort(1, kind="stable")]
        return Hypotheses(positions[rows, kept], logits[rows, kept])


def surrogate(by_trees: HeldOut) -> HeldOut:
    """A held-out view of the trees alone, with their logits in place of the network's."""
    return replace(by_trees, hypotheses=by_trees.hypotheses._replace(logits=by_trees.hypotheses.logits[..., [0, 0, 1]]))


def merged(first: np.ndarray, second: np.ndarray, within: float) -> np.ndarray:
    """Two lists of positions (landmark, rank, axis) as one. Mutual nearest neighbours `within` become their mean."""
    distances = np.nan_to_num(np.linalg.norm(first[:, :, None] - second[:, None], axis=-1), nan=np.inf)
    mutual = (distances.argmin(2)[:, :, None] == np.arange(second.shape[1])) & (
        distances.argmin(1)[:, None] == np.arange(first.shape[1])[:, None]
    )
    landmarks, ones, others = np.nonzero(mutual & (distances < within))
    first, second = first.copy(), second.copy()
    first[landmarks, ones] = (first[landmarks, ones] + second[landmarks, others]) / 2
    second[landmarks, others] = np.nan
    return np.concatenate([first, second], 1)
