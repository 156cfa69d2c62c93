"""The localizer `trees+unet` where the landmarks form chains: the pooled models of `trees`, and a U-Net."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from scipy.special import expit

from ...components import Component, Schema
from ...progress import Progress
from ..augmentation import visible_box
from ..chains.localizer import ChainLocalizer
from ..examples import Example, Hypotheses
from ..neural.localizers import UNetLocalizer
from ..plan import LocalizerPlan, NetworkPlan, ProblemSize
from ..protocol import Fitted, Localizer, ModelShape
from ..view import View, whole_view
from ..working_image import WorkingImage
from .training import fit_both

_Share = Annotated[float, Meta(ge=0, le=1)]


class CombinedChainsConfig(Schema, frozen=True):
    """How the network's heatmaps change the hypotheses."""

    FORMAT = "combined-chain-localizer"

    radius: Annotated[float, Meta(ge=0.5, le=4)] = 2.0  # in cells, within which a heatmap counts for a hypothesis
    logit_range: tuple[float, float] = (-6.0, 4.0)  # a network that miscounts is as sure as one that does not
    logit_weight: _Share = 0.65  # the network's share in a hypothesis's first logit
    position_weight: _Share = 0.5  # and in its position
    min_moving_logit: float = -5.0  # at which that share has fallen to a half


@dataclass(frozen=True)
class CombinedChainLocalizer(Localizer):
    """The network has one heatmap for each variable of the CRF."""

    sources = ChainLocalizer.sources
    member_weights = ChainLocalizer.member_weights
    TRAINING_COST = UNetLocalizer.TRAINING_COST

    trees: ChainLocalizer
    network: UNetLocalizer
    config: CombinedChainsConfig

    @classmethod
    def plan(cls, size: ProblemSize, given: Mapping[str, Any]) -> NetworkPlan:
        """That of the U-Net."""
        return UNetLocalizer.plan(size, given)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], plan: LocalizerPlan, seed: int, progress: Progress, checkpoint: Path | None
    ) -> Fitted:
        """Train the pooled models, and then the U-Net for the rest of the budget."""
        config = CombinedChainsConfig()

        def propose(trees: ChainLocalizer, network: UNetLocalizer, example: Example, view: View) -> Hypotheses:
            return cls(trees, network, config)._propose(example.image, view, example.fold)

        trees, network, views = fit_both(ChainLocalizer, propose, examples, plan, seed, progress, checkpoint)
        return Fitted(cls(trees, network, config), *views)

    def propose(self, image: WorkingImage) -> Hypotheses:
        """Those of the pooled models, which also start from the network's peaks, as both score and place them."""
        return self._propose(image, whole_view(image, self.trees.follower.trees.config.spacing), None)

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """That of the pooled models, since the network knows only a member's centre."""
        return self.trees.heatmap(image, landmark)

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, parts={"trees": self.trees.save(), "network": self.network.save()})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> Self:
        """The inverse of `save`."""
        config, trees = stored.config(CombinedChainsConfig), ChainLocalizer.load(stored.parts["trees"], shape)
        network = UNetLocalizer.load(stored.parts["network"], shape._replace(landmarks=trees.chains.count))
        return cls(trees, network, config)

    def _propose(self, image: WorkingImage, view: View, fold: int | None) -> Hypotheses:
        config, detector = self.config, self.trees.follower.trees
        heatmaps = self.network.detector.heatmaps(image, view, detector.config.spacing)
        features, peaks = detector.features(image, view), heatmaps.hypotheses(1).positions[:, 0]
        positions, logits, vectors = self.trees.hypotheses(features, visible_box(image, view), fold, peaks)
        by_network, centres = heatmaps.around(positions, config.radius)
        logits[..., 0] += config.logit_weight * (by_network.clip(*config.logit_range) - logits[..., 0])
        shares = config.position_weight * expit(by_network - config.min_moving_logit)
        return Hypotheses(positions + shares[..., None] * (centres - positions), logits, vectors)
