"""Chains of look-alikes, and the CRF's variables: a landmark, or a chain's member with all its landmarks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from ..components import Component, Schema
from .evidence import MISSING, PARTS, Evidence

Pins = Mapping[int, np.ndarray | None]
"""By index, the position at which a landmark or variable is held, or None if it is held absent."""


class ChainsConfig(Schema, frozen=True):
    """How chains enter inference."""

    FORMAT = "chains"

    pooled: bool  # whether the localizer proposes whole members; else every landmark is a variable
    pinned_step_factor: Annotated[float, Meta(ge=0)] = 6.0  # on a chain's own potentials, if it has a pin


@dataclass(frozen=True, eq=False)
class Chains:
    """A model's chains. Variables are numbered in the order of their first landmarks."""

    landmarks: tuple[np.ndarray, ...]  # of each chain, as (member, part), upwards
    offsets: np.ndarray  # (landmark, axis): the mean vector to each landmark from its variable's position
    config: ChainsConfig

    @classmethod
    def of(cls, landmarks: tuple[np.ndarray, ...], shape: np.ndarray, pooled: bool) -> "Chains":
        """These chains in the mean `shape` (landmark, axis)."""
        offsets = np.zeros_like(shape)
        for chain in landmarks if pooled else ():
            offsets[chain] = shape[chain] - shape[chain].mean(1, keepdims=True)
        return cls(landmarks, offsets, ChainsConfig(pooled and bool(landmarks)))

    @cached_property
    def variables(self) -> np.ndarray:
        """Each landmark's variable."""
        first = np.arange(len(self.offsets))
        for chain in self.landmarks if self.config.pooled else ():
            first[chain] = chain.min(1, keepdims=True)
        return np.unique(first, return_inverse=True)[1]

    @property
    def count(self) -> int:
        """The number of variables."""
        return int(self.variables.max()) + 1

    @cached_property
    def parts(self) -> np.ndarray:
        """Each landmark's place among those of its member."""
        parts = np.zeros(len(self.offsets), int)
        for chain in self.landmarks:
            parts[chain] = np.arange(chain.shape[1])
        return parts

    @cached_property
    def runs(self) -> list[np.ndarray]:
        """Each chain's variables, as (member, variable)."""
        return [self.variables[chain[:, :1] if self.config.pooled else chain] for chain in self.landmarks]

    @cached_property
    def is_pooled(self) -> np.ndarray:
        """Marks the variables that the localizer proposes as members."""
        pooled = [run[:, 0] for run in self.runs if self.config.pooled]
        return np.isin(np.arange(self.count), np.concatenate([[], *pooled]))

    @property
    def is_mostly_pooled(self) -> bool:
        """Whether more than half of the variables are such members."""
        return bool(self.is_pooled.mean() > 0.5)

    @cached_property
    def _membership(self) -> np.ndarray:
        return (self.variables == np.arange(self.count)[:, None]).astype(float)

    @property
    def has_groups(self) -> bool:
        """Whether any variable stands for several landmarks."""
        return self.count < len(self.offsets)

    def pairs(self, gap: int) -> np.ndarray:
        """The pooled variables (pair, 2) that are `gap` members apart, the lower first."""
        pairs = [np.hstack([run[:-gap], run[gap:]]) for run in self.runs if self.config.pooled]
        return np.concatenate([np.empty((0, 2), int), *pairs])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values` (..., landmark) over each variable's landmarks."""
        return values @ self._membership.T / self._membership.sum(1) if self.has_groups else values

    def half_marked(self, marks: np.ndarray) -> np.ndarray:
        """Marks the variables of which `marks` (..., landmark) marks at least half the landmarks."""
        return self.mean(marks) >= 0.5

    def centres(self, points: np.ndarray) -> np.ndarray:
        """The variables' positions for `points` (..., landmark, axis); NaN unless half their landmarks are placed."""
        if not self.has_groups:
            return points
        shares = self.mean(np.isfinite(points[..., 0]))[..., None]
        sums = self.mean(np.nan_to_num(points - self.offsets).swapaxes(-1, -2)).swapaxes(-1, -2)
        return sums / np.where(shares >= 0.5, shares, np.nan)

    def hypotheses(self, positions: np.ndarray, vectors: np.ndarray | None) -> np.ndarray:
        """The positions (landmark, hypothesis, axis) that the variables' hypotheses give their landmarks."""
        if not self.has_groups or vectors is None:
            return positions[self.variables] + self.offsets[:, None]
        found = vectors[self.variables, :, PARTS + self.parts]
        return positions[self.variables] + np.where(np.isnan(found), self.offsets[:, None], found)

    def points(self, evidence: Evidence, labels: np.ndarray, centres: np.ndarray, margin: float) -> np.ndarray:
        """The landmarks of a labelling whose variables lie at `centres`. Parts over `margin` out of view are absent."""
        if not self.has_groups:
            return centres
        labels, rows = labels[self.variables], np.arange(len(self.offsets))
        chosen = self.hypotheses(evidence.positions, evidence.vectors)[rows, labels - 1]
        points = np.where((labels == MISSING)[:, None], centres[self.variables] + self.offsets, chosen)
        return np.where((evidence.field_of_view.depths(points) < -margin).any(1, keepdims=True), np.nan, points)

    def variable_pins(self, pins: Pins, evidence: Evidence, near: float) -> Pins:
        """The variables' pins for those of landmarks.

        A member is held at the hypothesis that puts its landmarks within `near` of their pins, or else around the pins.
        It is held absent if most of its landmarks are.
        """
        held: dict[int, np.ndarray | None] = {}
        for variable in dict.fromkeys(self.variables[list(pins)].tolist()):
            own = np.flatnonzero(self.variables == variable).tolist()
            placed = {k: pin for k in own if (pin := pins.get(k)) is not None}
            if len(own) == 1:
                held[variable] = pins[own[0]]
            elif placed and evidence.vectors is not None:
                points, parts = np.array(list(placed.values())), PARTS + self.parts[list(placed)]
                found = evidence.positions[:, :, None] + evidence.vectors[:, :, parts]
                misses = np.nan_to_num(np.linalg.norm(found - points, axis=-1).mean(-1), nan=np.inf)
                nearest = evidence.positions[np.unravel_index(misses.argmin(), misses.shape)]
                held[variable] = nearest if misses.min() < near else (points - self.offsets[list(placed)]).mean(0)
            elif 2 * sum(k in pins for k in own) > len(own):
                held[variable] = None
        return held

    def save(self) -> Component:
        """The stored form."""
        arrays = {f"landmarks/{number}": chain for number, chain in enumerate(self.landmarks)}
        return Component.of(self.config, arrays | {"offsets": self.offsets})

    @classmethod
    def load(cls, stored: Component | None, landmarks: int, dimension: int) -> "Chains":
        """The inverse of `save`; None gives no chains. Raises ValueError for content that does not fit the sizes."""
        if stored is None:
            return cls.of((), np.zeros((landmarks, dimension)), False)
        numbers = range(len(stored.arrays_under("landmarks")))
        chains = tuple(stored.array(f"landmarks/{number}", "i", None, None) for number in numbers)
        used = np.concatenate([chain.ravel() for chain in chains])
        if min(map(len, chains)) < 3 or len(np.intersect1d(used, np.arange(landmarks))) < max(len(used), 1):
            raise ValueError(f"its chains must have three members each, of different landmarks below {landmarks}")
        return cls(chains, stored.array("offsets", "f", landmarks, dimension), stored.config(ChainsConfig))
