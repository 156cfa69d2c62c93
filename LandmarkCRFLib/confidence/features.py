"""The confidence features: numbers for each landmark that speak for or against its answer."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ..components import Schema
from ..crf.evidence import MISSING
from ..crf.field import Field
from ..crf.inference.decoder import Decoder, Estimate

_Positive = Annotated[float, Meta(gt=0)]

FEATURES = (
    "logit",  # of the chosen hypothesis, as the mean over the sources
    "first_source_logit",
    "best_logit",  # of any of the landmark's hypotheses
    "neighbours_logit",  # "neighbours" is a mean over the placed landmarks, weighted by their nearness
    "mean_logit",  # over all placed landmarks
    "stability",  # the share of the diverse solutions that agree with the answer
    "neighbours_stability",
    "gap_to_elsewhere",  # in energy, to the best hypothesis beyond the radius, while all other landmarks stay
    "gap_to_missing",
    "misfit",  # the weighted mean of its spatial energies
    "neighbours_misfit",
    "imputed",
    "depth",  # inside the image, in radii
    "crowding",  # the least ratio of its distance from another landmark to their mean distance
    "scatter",  # of the precision stage's votes, as a logarithm
    "neighbours_scatter",
    "correction",  # by the precision stage, in radii
)


class ConfidenceFeatures(Schema, frozen=True):
    """Which features a model uses, in their order, and their constants. Lengths other than `radius` are in radii."""

    FORMAT = "confidence-features"

    radius: _Positive  # within which an answer is right
    energy_unit: _Positive  # the margin that the CRF was learned with
    names: Annotated[tuple[str, ...], Meta(min_length=1)] = FEATURES
    diversity_penalties: Annotated[tuple[float, ...], Meta(min_length=1)] = (0.15, 0.4, 0.9, 1.8)  # in energy units
    min_logit: float = -10.0  # also stands for a landmark without a hypothesis
    max_gap: float = 8.0  # in energy units
    neighbourhood: _Positive = 8.0  # a neighbour's weight falls by 1/e over this distance
    crowding_floor: _Positive = 0.25  # added to both distances
    max_depth: float = 2.0
    min_thickness: float = 6.0  # the faces of a thinner slab give no depth, since everything is near them
    scatter_floor: _Positive = 0.1

    def __post_init__(self) -> None:
        if unknown := set(self.names) - set(FEATURES):
            raise ValueError(f"there is no confidence feature named {min(unknown)!r}")

    def compute(self, decoder: Decoder, estimate: Estimate, points: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """The features (landmark, feature) of the `estimate` of `decoder`.

        `points` and `scatter` are what the precision stage made of that estimate's landmarks.
        """
        chains = decoder.chains
        by_variable = self._of_variables(decoder, estimate, chains.centres(points), chains.mean(scatter))
        features = {name: values[chains.variables] for name, values in by_variable.items()}
        features["scatter"] = np.log(scatter + self.scatter_floor)
        features["correction"] = (
            np.nan_to_num(np.linalg.norm(points - decoder.landmarks(estimate), axis=1)) / self.radius
        )
        return np.column_stack([features[name] for name in self.names])

    def _of_variables(
        self, decoder: Decoder, estimate: Estimate, points: np.ndarray, scatter: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The features that the landmarks of one variable share."""
        evidence, labels, radius, rows = estimate.evidence, estimate.labels, self.radius, np.arange(len(points))
        chosen, decoded, lowest = labels != MISSING, evidence.points(labels), self.min_logit
        logits = np.maximum(np.nan_to_num(evidence.logits.mean(-1), nan=lowest), lowest)
        logit = np.where(chosen, logits[rows, labels - 1], lowest)

        others = decoder.diverse_solutions(estimate, self.energy_unit * np.array(self.diversity_penalties))
        stability = np.mean([agree(other.points, decoded, radius) for other in others], 0)
        energies = _conditional_energies(estimate) / self.energy_unit
        gaps = np.clip(energies - energies[rows, labels, None], -self.max_gap, self.max_gap)
        elsewhere = ~agree(evidence.positions, decoded[:, None], radius)

        shape, floor = decoder.field.shape, self.crowding_floor * radius
        distances = np.linalg.norm(shape[:, None] - shape, axis=-1)
        crowding = (np.linalg.norm(points[:, None] - points, axis=-1) + floor) / (distances + floor)
        neighbours = np.exp(-distances / (self.neighbourhood * radius)) * chosen + 1e-9
        neighbours /= neighbours.sum(1, keepdims=True)
        misfit, log_scatter = _misfits(decoder.field, estimate), np.log(scatter + self.scatter_floor)
        return {
            "logit": logit,
            "first_source_logit": np.where(chosen, np.fmax(evidence.logits[rows, labels - 1, 0], lowest), lowest),
            "best_logit": logits.max(1),
            "neighbours_logit": neighbours @ logit,
            "mean_logit": np.full(len(rows), logit[chosen].mean() if chosen.any() else lowest),
            "stability": stability,
            "neighbours_stability": neighbours @ stability,
            "gap_to_elsewhere": np.arcsinh(np.where(elsewhere, gaps[:, 1:], self.max_gap).min(1)),
            "gap_to_missing": np.arcsinh(gaps[:, MISSING]),
            "misfit": misfit,
            "neighbours_misfit": neighbours @ misfit,
            "imputed": estimate.imputed,
            "depth": self._depths(shape, distances, estimate, points),
            "crowding": np.nan_to_num(crowding, nan=1).min(1),
            "neighbours_scatter": neighbours @ log_scatter,
        }

    def _depths(self, shape: np.ndarray, distances: np.ndarray, estimate: Estimate, points: np.ndarray) -> np.ndarray:
        """How far inside the image each landmark lies, or would lie by its nearest placed neighbour."""
        field_of_view, limit = estimate.evidence.field_of_view, self.max_depth
        nearest = np.where(np.isfinite(points[:, 0]), distances, np.inf).argmin(1)
        depths = field_of_view.depths(points[nearest] + estimate.scale * (shape - shape[nearest])) / self.radius
        thick = np.linalg.norm(field_of_view.edges, axis=0) > self.min_thickness * self.radius
        return np.nan_to_num(depths[:, thick].min(1, initial=limit), nan=limit).clip(-limit)


def agree(one: np.ndarray, other: np.ndarray, radius: float) -> np.ndarray:
    """Whether two answers (..., axis) lie within `radius` of each other, or are both absent (NaN)."""
    return (np.linalg.norm(one - other, axis=-1) < radius) | (np.isnan(one[..., 0]) & np.isnan(other[..., 0]))


def _conditional_energies(estimate: Estimate) -> np.ndarray:
    """Each label's energy (landmark, label) while all other landmarks keep theirs."""
    energies = estimate.graph.unary.copy()
    for scopes, tables in estimate.graph.factor_groups():
        for member in range(scopes.shape[1]):
            others = estimate.labels[np.delete(scopes, member, 1)].T
            np.add.at(energies, scopes[:, member], np.moveaxis(tables, member + 1, -1)[np.arange(len(scopes)), *others])
    return energies


def _misfits(field: Field, estimate: Estimate) -> np.ndarray:
    """The weighted mean of the spatial energies that score each landmark as it is: placed, or missing."""
    entries, incomplete = field.energies(estimate.tables, estimate.labels)
    sums, totals = np.zeros(len(field.shape)), np.full(len(field.shape), 1e-9)
    for terms, span in field.spans():
        for members in terms.cliques.T:
            applies = estimate.labels[members] == MISSING if terms.potential.SCORES_MISSING else ~incomplete[span]
            weights = field.weights[span] * applies
            sums += np.bincount(members, weights * entries[span], len(sums))
            totals += np.bincount(members, weights, len(sums))
    return sums / totals
