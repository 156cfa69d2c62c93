"""The localizer `trees` where the landmarks form chains: it finds the members, and then scores their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...components import Component, Schema
from ...crf.chains import Chains
from ...crf.evidence import FieldOfView
from ...parallel import parallel_map
from ...progress import Progress, part
from ..examples import Example, HeldOut, Hypotheses
from ..features.buffer import FeatureMap
from ..plan import LocalizerPlan, ProblemSize
from ..protocol import Fitted, Localizer, ModelShape
from ..trees.localizer import TreeLocalizer
from ..trees.training_views import TrainingViews
from ..view import View
from ..working_image import WorkingImage
from .follower import Follower
from .members import Members
from .namer import Namer
from .training import train_follower, train_namer
from .truth import MemberTruth

_OTHERS_SOURCES = [0, 1, 1, 0]  # for each source, the one of `TreeLocalizer` that stands in for it


class ChainLocalizerConfig(Schema, frozen=True):
    """The constants of the heatmap."""

    FORMAT = "chain-localizer"

    heatmap_points: int = 3000  # that pass the pooled trees' cascade; a heatmap is zero at the others


@dataclass(frozen=True)
class ChainLocalizer(Localizer):
    """Its hypotheses are those of the variables of `chains`. A `fold` means the models that left that fold out."""

    # How much a position looks like this member, like any by the networks and by the trees, and like this level.
    sources = ("unary", "unary:any", "unary:pooled", "unary:level")
    member_weights = (0.3, 0.6, 0.6, 2.5)
    TRAINING_COST = TreeLocalizer.TRAINING_COST

    chains: Chains
    follower: Follower
    namer: Namer
    others: TreeLocalizer | None  # for the landmarks outside the chains
    config: ChainLocalizerConfig

    @classmethod
    def plan(cls, size: ProblemSize, given: Mapping[str, Any]) -> None:
        """That of `TreeLocalizer`."""
        return TreeLocalizer.plan(size, given)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], plan: LocalizerPlan, seed: int, progress: Progress, checkpoint: Path | None
    ) -> Fitted:
        """Train each fold's models without that fold, so that every case gets held-out hypotheses."""
        assert plan.chains
        views = TrainingViews(examples, plan.trees, plan.augmentation, seed, part(progress, 0, 0.05))
        truth, outside = MemberTruth(views, plan.chains), _outside(plan.chains)
        held_out, mined = views.held_out_and_mined(plan.held_out_views)
        others, by_others, split = None, list[Hypotheses](), 0.05 + 0.9 * len(outside) / plan.chains.count
        if len(outside):
            own_views = views.with_points(views.points[:, outside], views.known[:, outside])
            others, by_others = TreeLocalizer.fit_views(own_views, plan, seed, part(progress, 0.05, split))
        progress = part(progress, split, 1)

        follower, peaks = train_follower(truth, plan, mined, seed, part(progress, 0, 0.3))
        found = parallel_map(
            lambda k: follower.candidates(views.features[mined[k]], peaks[k], views.folds[mined[k]]),
            range(len(mined)),
            part(progress, 0.3, 0.37),
            "Following the chains",
        )
        namer = train_namer(truth, plan, dict(zip(mined, found, strict=True)), seed, part(progress, 0.37, 0.95))
        localizer = cls(plan.chains, follower, namer, others, ChainLocalizerConfig())

        def predict(index: int) -> HeldOut:
            slot = held_out[index]
            members = namer.hypotheses(
                follower, views.features[slot], found[index], views.visible[slot][1], views.folds[slot]
            )
            return views.held_out(slot, localizer._joined(members, by_others[index] if others else None))

        predicting = part(progress, 0.95, 1)
        return Fitted(localizer, parallel_map(predict, range(len(held_out)), predicting, "Predicting held-out views"))

    def propose(self, image: WorkingImage) -> Hypotheses:
        """Each member's best candidates, and the hypotheses of the other landmarks."""
        return self.hypotheses(self.follower.trees.features(image), image.field_of_view, None)

    def hypotheses(
        self, features: FeatureMap, field_of_view: FieldOfView, fold: int | None, hints: np.ndarray | None = None
    ) -> Hypotheses:
        """`propose` for a feature map. `hints` (variable, axis) are further positions to start from, or NaN."""
        follower, others, by_others = self.follower, self.others, None
        seeds, is_pooled = follower.peaks(features, fold), self.chains.is_pooled
        hinted = np.full(len(is_pooled), -1) if hints is None else features.addresses_at(hints)
        found = follower.candidates(features, np.append(seeds, hinted[is_pooled & (hinted >= 0)]), fold)
        if others:
            peaks, first = others.detector.peaks(features, fold), hinted[~is_pooled, None]
            by_others = others.assign(features, np.where(first < 0, peaks, np.hstack([first, peaks[:, :-1]])), fold)
        return self._joined(self.namer.hypotheses(follower, features, found, field_of_view, fold), by_others)

    def heatmap(self, image: WorkingImage, landmark: int) -> tuple[np.ndarray, View]:
        """The member's probability by the follower's network, at the grid points that pass the pooled cascade."""
        outside, follower = _outside(self.chains).tolist(), self.follower
        if self.others and landmark in outside:
            return self.others.heatmap(image, outside.index(landmark))
        features, (member, own) = follower.trees.features(image), np.argwhere(follower.members.landmarks == landmark)[0]
        indices = features.buffer.locate(follower.trees.likeliest(features, 0, self.config.heatmap_points))[1]
        found = follower.look(follower.network, features, indices, None, None)
        places = np.rint(indices + found.parts[:, own]).clip(0, np.array(features.view.shape) - 1).astype(int)
        heatmap = np.zeros(features.view.shape, np.float32)
        np.maximum.at(heatmap, tuple(places.T), np.exp(-np.logaddexp(0, -found.members[:, member])))
        return heatmap, features.view

    def save(self) -> Component:
        """The stored form. The chains are stored with the CRF."""
        parts = {"follower": self.follower.save(), "namer": self.namer.save()}
        return Component.of(self.config, parts=parts | ({"others": self.others.save()} if self.others else {}))

    @classmethod
    def load(cls, stored: Component, shape: ModelShape) -> Self:
        """The inverse of `save`."""
        assert shape.chains
        config, outside, others = stored.config(ChainLocalizerConfig), len(_outside(shape.chains)), None
        follower = Follower.load(stored.parts["follower"], shape, Members.of(shape.chains))
        if outside:
            others = TreeLocalizer.load(stored.parts["others"], shape._replace(landmarks=outside))
            others.detector.check_shares_features(follower.trees)
        return cls(shape.chains, follower, Namer.load(stored.parts["namer"], shape, follower), others, config)

    def _joined(self, members: Hypotheses, others: Hypotheses | None) -> Hypotheses:
        """The hypotheses of the members and of the other landmarks, in the order of the variables."""
        assert members.vectors is not None
        arrays = members.positions, members.logits, members.vectors
        positions, logits, vectors = (np.full((self.chains.count, *each.shape[1:]), np.nan) for each in arrays)
        own, outside = self.follower.members.variables, ~self.chains.is_pooled
        positions[own], logits[own], vectors[own] = arrays
        if others:
            positions[outside], logits[outside] = others.positions, others.logits[..., _OTHERS_SOURCES]
        return Hypotheses(positions, logits, vectors)


def _outside(chains: Chains) -> np.ndarray:
    """The landmarks that are in no chain."""
    return np.flatnonzero(~chains.is_pooled[chains.variables])
