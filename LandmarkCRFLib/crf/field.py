"""The CRF's energy (thesis 4.2): a weighted sum of unary and spatial potentials.

A potential with a missing member contributes its learned *missing energy*, times its weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from ..components import Component, Schema
from ..kernels import kernel
from .evidence import MISSING, PARTS, Evidence, FieldOfView
from .graph import FactorGraph
from .potentials.base import Potential
from .potentials.registry import potential_named


class Terms(NamedTuple):
    """The fitted potentials of one kind."""

    kind: str  # the name in the registry
    potential: Potential
    cliques: np.ndarray  # (clique, member)
    parameters: np.ndarray  # (parameter, clique)

    def subset(self, rows: np.ndarray) -> "Terms":
        """Only the cliques that `rows` indexes or marks."""
        return self._replace(cliques=self.cliques[rows], parameters=self.parameters[:, rows])


def fit_terms(kind: str, cliques: np.ndarray, shapes: np.ndarray, floor: float, left_out: np.ndarray) -> Terms:
    """Fit one kind of potential to annotations.

    Args:
        kind: Its name in the registry.
        cliques: (clique, member). Some case must show all members of each.
        shapes: (case, landmark, axis), NaN where not placed.
        floor: The least standard deviation of a length.
        left_out: Marks the cases that serve only the cliques that no other case shows.
    """
    members, potential = shapes[:, cliques], potential_named(kind)
    complete = np.isfinite(members).all((2, 3))
    complete[left_out] &= ~complete[~left_out].any(0)
    members = np.where(complete[..., None, None], members, np.nan).transpose(2, 3, 1, 0)
    return Terms(kind, potential, cliques, np.asarray(potential.fit(members, floor), np.float32))


class Tables(NamedTuple):
    """The unweighted energies of all potentials for one image, each as a flat row over its members' labels."""

    by_arity: tuple[np.ndarray, ...]
    forbidden: np.ndarray  # (landmark, label): inf for an unused hypothesis, else 0


class FieldConfig(Schema, frozen=True):
    """The constants of the energy."""

    FORMAT = "crf-field"

    tail: Annotated[float, Meta(gt=0)]  # spatial energies grow logarithmically beyond this, which limits outliers
    max_unary_energy: float = 12.0  # a heatmap value can be zero


@dataclass(frozen=True, eq=False)
class Field:
    """Potentials are numbered through: a unary for each source and landmark, then `terms` in order of arity."""

    shape: np.ndarray  # (landmark, axis): the mean positions
    terms: tuple[Terms, ...]
    weights: np.ndarray  # (potential,)
    missing: np.ndarray  # (potential,): the missing energies
    config: FieldConfig

    @property
    def unaries(self) -> int:
        """The number of unary potentials."""
        return len(self.weights) - sum(len(terms.cliques) for terms in self.terms)

    def spans(self) -> Iterator[tuple[Terms, slice]]:
        """Each kind's terms, with their range in `weights` and `missing`."""
        start = self.unaries
        for terms in self.terms:
            yield terms, slice(start, start + len(terms.cliques))
            start += len(terms.cliques)

    @cached_property
    def cliques(self) -> list[np.ndarray]:
        """The members of every potential, for the arities 1, 2 and 3."""
        every = [np.arange(self.unaries)[:, None] % len(self.shape), *(terms.cliques for terms in self.terms)]
        return [np.concatenate([np.empty((0, n), int), *(c for c in every if c.shape[1] == n)]) for n in (1, 2, 3)]

    @cached_property
    def _factors(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each arity, the distinct cliques, and which of them each potential adds to."""
        return [np.unique(cliques, axis=0, return_inverse=True) for cliques in self.cliques]

    def reweighted(self, weights: np.ndarray, missing: np.ndarray) -> "Field":
        """The same potentials with other weights and missing energies."""
        field = replace(self, weights=weights, missing=missing)
        field.__dict__.update(cliques=self.cliques, _factors=self._factors)  # too slow to find again at every step
        return field

    def with_missing_scaled(self, factor: float) -> "Field":
        """Every cost of a missing landmark times `factor`: the missing energies, and the potentials that score it."""
        weights = self.weights.copy()
        for terms, span in self.spans():
            weights[span] *= factor if terms.potential.SCORES_MISSING else 1
        return self.reweighted(weights, self.missing * factor)

    def pruned(self) -> "Field":
        """Without the spatial potentials whose weight is zero."""
        kept = self.weights > 1e-10
        kept[: self.unaries] = True
        terms = tuple(terms.subset(kept[span]) for terms, span in self.spans() if kept[span].any())
        return replace(self, terms=terms, weights=self.weights[kept], missing=self.missing[kept])

    def touching(self, landmarks: np.ndarray) -> np.ndarray:
        """For each potential, whether a member is marked in `landmarks`."""
        return np.concatenate([landmarks[cliques].any(1) for cliques in self.cliques])

    def tables(self, evidence: Evidence, scale: float = 1.0) -> Tables:
        """The unweighted energies of `evidence` if the anatomy is `scale` times its mean size."""
        unused = np.isnan(evidence.positions[..., 0])
        count, labels = len(unused), unused.shape[1] + 1
        by_arity = [np.zeros((len(cliques), *[labels] * cliques.shape[1]), np.float32) for cliques in self.cliques]
        logits = np.nan_to_num(evidence.logits).transpose(2, 0, 1).reshape(-1, labels - 1)
        by_arity[0][:, 1:] = np.minimum(np.logaddexp(0, -logits), self.config.max_unary_energy)
        # Measured from the image's corner, so that single precision is enough wherever the origin lies.
        corner, edges = evidence.field_of_view
        positions = np.nan_to_num((evidence.positions - corner) / scale).astype(np.float32)
        field_of_view = FieldOfView(np.zeros_like(corner), edges / scale)
        by_axis, filled = np.ascontiguousarray(positions.transpose(2, 0, 1)), [0, 0, 0]
        for terms in self.terms:
            size, arity = terms.cliques.shape
            rows = by_arity[arity - 1][filled[arity - 1] :][:size]
            filled[arity - 1] += size
            arrays = np.concatenate([by_axis, _steps(evidence, scale)]) if terms.potential.USES_STEPS else by_axis
            members = arrays[:, terms.cliques]
            terms.potential.fill_tables(rows, terms.parameters, members, field_of_view, self.config.tail)
        forbidden = np.column_stack([np.zeros(count), np.where(unused, np.inf, 0)])
        return Tables(tuple(rows.reshape(len(rows), labels ** (k + 1)) for k, rows in enumerate(by_arity)), forbidden)

    def graph(
        self, tables: Tables, weights: np.ndarray, missing: np.ndarray, extra: np.ndarray | float = 0
    ) -> FactorGraph:
        """Eq. 4.1 with these weights and missing energies, and `extra` (landmark, label) added to the unaries."""
        labels, start, sums = tables.forbidden.shape[1], 0, []
        weights, if_missing = weights.astype(np.float32), (weights * missing).astype(np.float32)
        for rows, (factors, targets) in zip(tables.by_arity, self._factors, strict=True):
            span, arity = slice(start, start + len(rows)), factors.shape[1]
            summed = _weighted_sums(rows, weights[span], if_missing[span], targets.ravel(), len(factors), labels)
            sums.append(summed.reshape(len(factors), *[labels] * arity))
            start += len(rows)
        return FactorGraph(
            sums[0] + tables.forbidden + extra, self._factors[1][0], sums[1], self._factors[2][0], sums[2]
        )

    def energies(self, tables: Tables, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each potential, its table's entry for `labels`, and whether its missing energy is added to that."""
        entries, count = [], tables.forbidden.shape[1]
        for rows, cliques in zip(tables.by_arity, self.cliques, strict=True):
            entries.append(rows[np.arange(len(rows)), labels[cliques] @ count ** np.arange(cliques.shape[1])[::-1]])
        return np.concatenate(entries), self.touching(labels == MISSING)

    def save(self) -> Component:
        """The stored form, with one part for each kind of potential."""
        parts = {
            str(index): Component.of(
                _TermsConfig(terms.kind),
                {"cliques": terms.cliques, "parameters": terms.parameters},
                {"potential": Component.of(terms.potential)},
            )
            for index, terms in enumerate(self.terms)
        }
        return Component.of(self.config, {"shape": self.shape, "weights": self.weights, "missing": self.missing}, parts)

    @classmethod
    def load(cls, stored: Component, landmarks: int, dimension: int, sources: int) -> "Field":
        """The inverse of `save`, for a localizer with that many `sources`. Raises ValueError for wrong content."""
        config = stored.config(FieldConfig)
        terms = tuple(_load_terms(stored.parts[str(index)], landmarks) for index in range(len(stored.parts)))
        if (arities := [each.cliques.shape[1] for each in terms]) != sorted(arities):
            raise ValueError("its potentials are not in order of arity")
        total = sources * landmarks + sum(len(each.cliques) for each in terms)
        weights, missing = (stored.array(name, "f", total) for name in ("weights", "missing"))
        field = cls(stored.array("shape", "f", landmarks, dimension), terms, weights, missing, config)
        # Only a potential knows the layout of its parameters, so each is tried once on the mean shape.
        unit_cube = FieldOfView(np.zeros(dimension), np.eye(dimension))
        tables = field.tables(Evidence(field.shape[:, None], np.zeros((landmarks, 1, sources)), unit_cube))
        field.graph(tables, weights, missing)
        return field


def _steps(evidence: Evidence, scale: float) -> np.ndarray:
    """The seen steps of every hypothesis, as (side and axis, landmark, hypothesis)."""
    count, hypotheses, dimension = evidence.positions.shape
    if evidence.vectors is None:
        return np.full((PARTS * dimension, count, hypotheses), np.nan, np.float32)
    return (evidence.vectors[:, :, :PARTS] / scale).reshape(count, hypotheses, -1).transpose(2, 0, 1).astype(np.float32)


class _TermsConfig(Schema, frozen=True):
    FORMAT = "crf-terms"

    kind: str


def _load_terms(stored: Component, landmarks: int) -> Terms:
    kind = stored.config(_TermsConfig).kind
    potential = stored.parts["potential"].config(type(potential_named(kind)))
    cliques = stored.array("cliques", "i", None, potential.arity)
    if cliques.min() < 0 or cliques.max() >= landmarks:
        raise ValueError(f"its {kind} potentials must join landmarks 0 to {landmarks - 1}")
    return Terms(kind, potential, cliques, stored.array("parameters", "f", None, len(cliques)))


@kernel(fastmath=True)
def _weighted_sums(
    rows: np.ndarray, weights: np.ndarray, if_missing: np.ndarray, targets: np.ndarray, count: int, labels: int
) -> np.ndarray:
    """Add each weighted row to the table `targets[row]`, with `if_missing[row]` on entries with a missing label."""
    cells = rows.shape[1]
    has_missing = np.zeros(cells, np.float32)
    for cell in range(cells if count else 0):
        digit = 1
        while digit < cells:
            if cell // digit % labels == MISSING:
                has_missing[cell] = 1
            digit *= labels
    sums = np.zeros((count, cells), np.float32)
    for row in range(len(rows)):
        target, weight, added = np.uint64(targets[row]), weights[row], if_missing[row]
        for cell in range(cells):
            sums[target, cell] += weight * rows[row, cell] + added * has_missing[cell]
    return sums
