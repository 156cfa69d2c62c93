"""Scores each candidate as each member of a chain, in the candidate's own frame."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...crf.evidence import FieldOfView
from ..examples import Hypotheses
from ..features.buffer import FeatureMap
from ..protocol import ModelShape
from ..trees.detector import TreeDetector
from .candidates import Candidates, Outputs
from .follower import Follower
from .network import PatchNetwork

_Positive = Annotated[float, Meta(gt=0)]


class NamerConfig(Schema, frozen=True):
    """How the models' outputs are joined."""

    FORMAT = "chain-namer"

    border: Annotated[float, Meta(ge=0)]  # a candidate this near to the image's edge is a member that lies outside
    local_weight: Annotated[float, Meta(ge=0, le=1)] = 0.65  # of the local network against the follower's
    link_spread: _Positive = 0.2  # see `Candidates.neighbours`
    link_limit: _Positive = 0.45
    level_gain: float = 4.0  # logits for a level score of 1
    level_bias: float = 0.25  # the score whose logit is 0
    unseen_beyond: float = -0.15  # the score of the place beyond an end where there is no candidate


@dataclass(frozen=True)
class Namer:
    """Where a method takes a `fold`, it uses the models that left that fold out, and None means all."""

    local: PatchNetwork  # a member network, like the follower's
    levels: PatchNetwork  # a score of about 0 or 1 for each member, and for the place beyond each end
    trees: TreeDetector  # each member's own
    usual_steps: np.ndarray  # (member, axis): the mean step of its chain, in grid steps
    config: NamerConfig

    def hypotheses(
        self, follower: Follower, features: FeatureMap, found: Candidates, field_of_view: FieldOfView, fold: int | None
    ) -> Hypotheses:
        """Each member's best of the candidates `found`, with the logits of `ChainLocalizer.sources`."""
        config, view, most = self.config, features.view, self.trees.config.hypotheses
        usual = self.usual_steps[found.members.argmax(1)]
        frames = self.local.config.frames(found.directions, usual)
        local = follower.look(self.local, features, found.centres, frames, fold)
        found = Candidates(*(old + config.local_weight * (new - old) for old, new in zip(found, local, strict=True)))
        found = found.strongest(follower.config.gap)
        levels = self._level_logits(follower, features, found, fold).T

        borders = np.minimum(config.border, np.linalg.norm(field_of_view.edges, axis=0) / 8)
        is_inside = (field_of_view.depths(view.to_frame(found.centres)) >= borders).all(1)
        found, levels = found.at(is_inside), levels[:, is_inside]

        order = np.argsort(-(levels + found.members.T) / 2 - found.logits, axis=1, kind="stable")[:, :most]
        rows, chosen = np.arange(len(levels))[:, None], found.at(order)
        by_trees = self.trees.score(features, features.addresses_at(view.to_frame(chosen.centres)), fold).logits
        own = (by_trees[..., 0] + found.members.T[rows, order]) / 2
        logits = np.stack([own, chosen.by_network, chosen.by_trees, levels[rows, order]], -1)
        vectors = np.concatenate([chosen.steps, chosen.parts], 2) @ view.steps.T
        return Hypotheses(view.to_frame(chosen.centres), logits, vectors).padded(most)

    def _level_logits(
        self, follower: Follower, features: FeatureMap, found: Candidates, fold: int | None
    ) -> np.ndarray:
        """(candidate, member). For an end member, the candidate beyond it counts too."""
        config, count = self.config, len(follower.members)
        frames = self.levels.config.frames(found.directions, self.usual_steps[found.members.argmax(1)])
        scores = self.levels.outputs(features, np.rint(found.centres).astype(np.int64), frames, fold)
        neighbours = found.neighbours(config.link_spread, config.link_limit)
        scores -= scores.max(1, keepdims=True)  # so that they compare names, and do not score presence
        for column, (member, side) in enumerate(follower.members.ends, count):
            beyond = neighbours[:, side]
            scores[:, member] += np.where(beyond >= 0, scores[beyond, column], config.unseen_beyond)
        return config.level_gain * (scores[:, :count] - config.level_bias)

    def save(self) -> Component:
        """The stored form."""
        parts = {"local": self.local.save(), "levels": self.levels.save(), "trees": self.trees.save()}
        return Component.of(self.config, {"usual-steps": self.usual_steps}, parts)

    @classmethod
    def load(cls, stored: Component, shape: ModelShape, follower: Follower) -> "Namer":
        """The inverse of `save`. Raises ValueError for content that does not fit `shape` and `follower`."""
        members, pooled, parts = follower.members, follower.trees, stored.parts
        trees = TreeDetector.load(parts["trees"], shape._replace(landmarks=len(members)))
        trees.check_shares_features(pooled)
        sizes = pooled.planes.count(shape.channels), shape.dimension, pooled.folds
        return cls(
            PatchNetwork.load(parts["local"], *sizes, Outputs.width(len(members), members.parts, shape.dimension)),
            PatchNetwork.load(parts["levels"], *sizes, len(members) + len(members.ends)),
            trees,
            stored.array("usual-steps", "f", len(members), shape.dimension),
            stored.config(NamerConfig),
        )
