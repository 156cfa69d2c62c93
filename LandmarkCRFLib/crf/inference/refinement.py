"""Refinement (thesis 4.4): imputes a landmark without a chosen hypothesis from its placed neighbours."""

import itertools
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from ...components import Schema
from ..evidence import FieldOfView
from ..field import Field

RefinementMode = Literal["none", "unknown", "refine"]
"""Impute no landmark; those that are likely to be in view; or all."""


class Refinement(Schema, frozen=True):
    """The search for the positions of least spatial energy, and its constants."""

    FORMAT = "crf-refinement"

    mode: RefinementMode
    margin: float  # how far inside the image an imputed landmark must lie
    max_margin: float = 0.125  # as a share of the image's edge
    min_support: float = 1 / 3  # landmarks with this share of the best one's usable potentials are imputed with it
    neighbours: Annotated[int, Meta(ge=1)] = 4  # that each give a starting position
    step: float = 0.15  # of the first grid, as a share of the distance to the nearest placed landmark
    max_steps_outside: float = 2.0  # a landmark that starts further out of view is not searched
    levels: Annotated[int, Meta(ge=0, le=20)] = 3  # of grids, each twice as fine as the one before

    def impute(self, field: Field, points: np.ndarray, wanted: np.ndarray, field_of_view: FieldOfView) -> np.ndarray:
        """Place missing landmarks in groups, best connected first, so that each group supports the next.

        Unless the mode is "refine", a landmark must end inside the margin and below its missing energies.

        Args:
            field: The CRF.
            points: (landmark, axis) at the mean shape's scale, NaN where missing.
            wanted: Marks the landmarks that may be imputed.
            field_of_view: The image's, at the same scale.

        Returns:
            A copy of `points` with the imputed ones.
        """
        points, wanted, always = points.copy(), wanted & np.isnan(points[:, 0]), self.mode == "refine"
        margins = np.minimum(self.margin, np.linalg.norm(field_of_view.edges, axis=0) * self.max_margin)
        while wanted.any() and np.isfinite(points).any():
            support = _support(field, np.isfinite(points[:, 0]))
            best = support[wanted].max()
            if best == 0 and not always:
                break
            group = np.flatnonzero(wanted & (support >= best * self.min_support))
            wanted[group] = False
            starts, steps = self._starts(field.shape, points, group)
            if not always:
                near = (field_of_view.depths(starts[:, 0]) > -self.max_steps_outside * steps[:, None]).all(1)
                group, starts, steps = group[near], starts[near], steps[near]
            if len(group):
                found, gains = self._search(field, points, group, starts, steps, field_of_view if always else None)
                accepted = always | ((gains > 0) & (field_of_view.depths(found) > margins).all(1))
                points[group[accepted]] = found[accepted]
        return points

    def _starts(self, shape: np.ndarray, points: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each landmark's position as its nearest placed ones predict it, led by the mean; and its first grid step."""
        placed = np.flatnonzero(np.isfinite(points[:, 0]))
        distances = np.linalg.norm(shape[group, None] - shape[placed], axis=-1)
        nearest = placed[np.argsort(distances, axis=1, kind="stable")[:, : self.neighbours]]
        predicted = points[nearest] + shape[group, None] - shape[nearest]
        return np.concatenate([predicted.mean(1, keepdims=True), predicted], 1), self.step * distances.min(1)

    def _search(
        self,
        field: Field,
        points: np.ndarray,
        group: np.ndarray,
        candidates: np.ndarray,
        steps: np.ndarray,
        bounds: FieldOfView | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimize eq. 4.4 on ever finer grids. Returns the positions, and their gain over missing (eq. 4.5)."""
        row_of = np.full(len(points), -1)
        row_of[group] = np.arange(len(group))
        if_missing, connected = np.zeros(len(group)), []
        for terms, span in field.spans():
            lacking = np.isnan(points[terms.cliques, 0])
            owners = row_of[(terms.cliques * lacking).max(1)]
            rows = np.flatnonzero((lacking.sum(1) == 1) & (owners >= 0))
            owners, weights, missing = owners[rows], field.weights[span][rows], field.missing[span][rows]
            if_missing += np.bincount(owners, weights * (missing + terms.potential.missing_penalty), len(group))
            if len(rows):
                fixed = points[terms.cliques[rows]].transpose(1, 2, 0)[..., None]
                summing = (owners == np.arange(len(group))[:, None]) * weights
                connected.append((terms.subset(rows), owners, fixed, summing))
        grid = np.array(list(itertools.product((0, -1, 1), repeat=points.shape[1])))
        for level in range(self.levels + 1):
            if bounds is not None:
                candidates = bounds.clamp(candidates)
            energies = np.zeros(candidates.shape[:2])
            for terms, owners, fixed, summing in connected:
                members = np.where(np.isnan(fixed), candidates[owners].transpose(2, 0, 1), fixed)
                energies += summing @ terms.potential.robust_energy(terms.parameters, list(members), field.config.tail)
            found = candidates[np.arange(len(group)), energies.argmin(1)]
            candidates = found[:, None] + grid * steps[:, None, None] / 2**level
        return found, if_missing - energies.min(1)


def _support(field: Field, placed: np.ndarray) -> np.ndarray:
    """For each landmark, the number of potentials of which it is the only member that is not placed."""
    support = np.zeros(len(placed))
    for terms in field.terms:
        lacking = ~placed[terms.cliques]
        support += np.bincount(terms.cliques[lacking & (lacking.sum(1, keepdims=True) == 1)], minlength=len(placed))
    return support
