"""Finds the members of chains without naming them: pooled trees, then a network that follows each chain."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ...components import Component, Schema
from ...crf.evidence import PARTS
from ..boosting.ensemble import fold_range, mean_response
from ..features.buffer import FeatureMap
from ..protocol import ModelShape
from ..trees.detector import TreeDetector
from .candidates import Candidates, Outputs, distinct
from .members import Members
from .network import PatchNetwork


class FollowerConfig(Schema, frozen=True):
    """The constants of the search. Gaps are in grid steps."""

    FORMAT = "chain-follower"

    peaks: Annotated[int, Meta(ge=1, le=10_000)]  # of the pooled trees
    gap: Annotated[float, Meta(gt=0)] = 1.8  # between candidates
    rounds: Annotated[int, Meta(ge=0, le=20)] = 2  # of stepping on from candidates
    starts: Annotated[int, Meta(ge=1)] = 2  # the strongest candidates that are stepped on from, for each member


@dataclass(frozen=True)
class Follower:
    """Where a method takes a `fold`, it uses the models that left that fold out, and None means all."""

    trees: TreeDetector  # one ensemble a fold, for all members
    network: PatchNetwork  # in the image's frame
    members: Members
    config: FollowerConfig

    def peaks(self, features: FeatureMap, fold: int | None) -> np.ndarray:
        """The addresses of the pooled trees' peaks."""
        peaks = self.trees.peaks(features, fold, self.config.peaks)[0]
        return peaks[peaks >= 0]

    def candidates(self, features: FeatureMap, seeds: np.ndarray, fold: int | None) -> Candidates:
        """The candidates near the addresses `seeds`, and those to which their steps lead.

        So a member that the trees have missed, in a washed-out stretch or beyond the annotated ones, is a candidate.
        """
        config, shape = self.config, np.array(features.view.shape)
        moved = self.look(self.network, features, features.buffer.locate(seeds)[1], None, fold).strongest(
            config.gap / 2
        )
        found = self.look(self.network, features, moved.centres, None, fold).strongest(config.gap)
        newest = found.at(slice(config.starts * len(self.members)))
        for _ in range(config.rounds):
            places = np.concatenate([found.centres, (newest.centres[:, None] + newest.steps).reshape(-1, len(shape))])
            kept = distinct(places, np.arange(len(places)), config.gap)
            places = places[kept[kept >= len(found.centres)]]
            places = places[((places > -0.5) & (places < shape - 0.5)).all(1)]
            newest = self.look(self.network, features, places, None, fold)
            found = Candidates(*map(np.concatenate, zip(found, newest, strict=True)))
        return found.strongest(config.gap)

    def look(
        self,
        network: PatchNetwork,
        features: FeatureMap,
        places: np.ndarray,
        frames: np.ndarray | None,
        fold: int | None,
    ) -> Candidates:
        """What a member `network` and the trees see from the grid points nearest to `places`, in those `frames`."""
        buffer, dimension = features.buffer, places.shape[1]
        indices = np.rint(places).clip(0, np.array(features.view.shape) - 1).astype(np.int64)
        frames = np.tile(np.eye(dimension), (len(places), 1, 1)) if frames is None else frames
        outputs = Outputs.split(network.outputs(features, indices, frames, fold), len(self.members), dimension)
        likeliest = outputs.members.argmax(1)
        outputs.vectors[:, PARTS:] += outputs.shifts[np.arange(len(places)), likeliest, None]
        vectors, has_part = outputs.vectors @ frames.transpose(0, 2, 1), self.members.landmarks[likeliest, :, None] >= 0
        shifts = (vectors[:, PARTS:] * has_part).sum(1) / has_part.sum(1)
        trees = self.trees.trees.at(0, slice(*fold_range(fold, self.trees.folds)))
        by_trees = mean_response(buffer.data, buffer.strides, trees, buffer.start(features.slot) + buffer.flat(indices))
        parts = vectors[:, PARTS:] - shifts[:, None]
        return Candidates(indices + shifts, vectors[:, :PARTS], parts, by_trees[:, 0], *outputs[:2])

    def save(self) -> Component:
        """The stored form."""
        return Component.of(self.config, parts={"trees": self.trees.save(), "network": self.network.save()})

    @classmethod
    def load(cls, stored: Component, shape: ModelShape, members: Members) -> "Follower":
        """The inverse of `save`. Raises ValueError for content that does not fit `shape` and `members`."""
        trees = TreeDetector.load(stored.parts["trees"], shape._replace(landmarks=1))
        sizes = trees.planes.count(shape.channels), shape.dimension, trees.folds
        outputs = Outputs.width(len(members), members.parts, shape.dimension)
        return cls(
            trees, PatchNetwork.load(stored.parts["network"], *sizes, outputs), members, stored.config(FollowerConfig)
        )
