"""The conditional random field (thesis 4.2): weighted potentials with missing energies. Label 0 means missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels import kernel
from .graph import FactorGraph
from .in_view import IN_VIEW, Box, fill_in_view, fit_in_view
from .potentials import potential_named

MISSING = 0
_HIGHEST_UNARY = 12.0  # a heatmap value can be zero


class Evidence(NamedTuple):
    """What an image offers. Unused hypotheses are NaN."""

    positions: np.ndarray  # (N, H, D)
    logits: np.ndarray  # (N, H, source)
    box: Box

    def points(self, labels: np.ndarray) -> np.ndarray:
        chosen = self.positions[np.arange(len(labels)), labels - 1]
        return np.where((labels == MISSING)[:, None], np.nan, chosen)


class Terms(NamedTuple):
    """The potentials of one kind."""

    kind: str
    cliques: np.ndarray  # (clique, member)
    parameters: np.ndarray  # (parameter, clique)


class Tables(NamedTuple):
    """The unweighted energies of all potentials for one image, each as a flat row over its members' labels."""

    by_arity: tuple[np.ndarray, ...]
    forbidden: np.ndarray  # (N, L): 0 or inf


def arity_of(kind: str) -> int:
    return 2 if kind == IN_VIEW else potential_named(kind).arity


def fit_terms(kind: str, cliques: np.ndarray, shapes: np.ndarray, floor: float, left_out: np.ndarray) -> Terms:
    """Fit to `shapes` (case, landmark, axis), in which some case must show all of each clique.

    The cases marked in `left_out` serve only the cliques that no other case shows.
    """
    members = shapes[:, cliques]
    complete = np.isfinite(members).all((2, 3))
    complete[left_out] &= ~complete[~left_out].any(0)
    members = np.where(complete[..., None, None], members, np.nan).transpose(2, 3, 1, 0)
    fit = fit_in_view if kind == IN_VIEW else potential_named(kind).fit
    return Terms(kind, cliques, np.asarray(fit(members, floor), np.float32))


@dataclass(frozen=True, eq=False)
class Field:
    """Potentials are numbered through: a unary for each source and landmark, then `terms` in order of arity."""

    shape: np.ndarray  # (N, D), the landmarks' mean positions
    terms: tuple[Terms, ...]
    weights: np.ndarray
    missing: np.ndarray
    tail: float  # spatial energies grow logarithmically beyond this, so one odd pair cannot outvote all else

    @property
    def unaries(self) -> int:
        return len(self.weights) - sum(len(terms.cliques) for terms in self.terms)

    def spans(self) -> Iterator[tuple[Terms, slice]]:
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
        field = replace(self, weights=weights, missing=missing)
        field.__dict__.update(cliques=self.cliques, _factors=self._factors)  # too slow to find again at every step
        return field

    def touching(self, landmarks: np.ndarray) -> np.ndarray:
        """For each potential, whether a member is marked in `landmarks`."""
        return np.concatenate([landmarks[cliques].any(1) for cliques in self.cliques])

    def spatial_energy(self, terms: Terms, rows: np.ndarray | slice, members: Sequence[np.ndarray]) -> np.ndarray:
        parameters = terms.parameters[:, rows]
        parameters = parameters.reshape(*parameters.shape, *[1] * (members[0].ndim - 2))
        return self.tail * np.log1p(potential_named(terms.kind).energy(parameters, *members) * (1 / self.tail))

    def tables(self, evidence: Evidence, scale: float = 1.0) -> Tables:
        """The energies if the anatomy is `scale` times its usual size."""
        unused = np.isnan(evidence.positions[..., 0])
        count, labels = len(unused), unused.shape[1] + 1
        by_arity = [np.zeros((len(cliques), *[labels] * cliques.shape[1]), np.float32) for cliques in self.cliques]
        logits = np.nan_to_num(evidence.logits).transpose(2, 0, 1).reshape(-1, labels - 1)
        by_arity[0][:, 1:] = np.minimum(np.logaddexp(0, -logits), _HIGHEST_UNARY)
        # Measured from the box's corner, so that single precision is enough wherever the origin lies.
        positions = np.nan_to_num((evidence.positions - evidence.box.corner) / scale).astype(np.float32)
        by_axis, filled = np.ascontiguousarray(positions.transpose(2, 0, 1)), [0, 0, 0]
        for terms in self.terms:
            size, arity = terms.cliques.shape
            rows = by_arity[arity - 1][filled[arity - 1] :][:size]
            filled[arity - 1] += size
            if terms.kind == IN_VIEW:
                box = Box(np.zeros_like(evidence.box.corner), evidence.box.edges / scale)
                fill_in_view(rows, terms.parameters, positions[terms.cliques], box)
                continue
            members = [
                np.expand_dims(by_axis[:, landmarks], tuple(2 + other for other in range(arity) if other != member))
                for member, landmarks in enumerate(terms.cliques.T)
            ]
            rows[:, *[slice(1, None)] * arity] = self.spatial_energy(terms, slice(None), members)
        forbidden = np.column_stack([np.zeros(count), np.where(unused, np.inf, 0)])
        return Tables(tuple(rows.reshape(len(rows), labels ** (k + 1)) for k, rows in enumerate(by_arity)), forbidden)

    def graph(
        self, tables: Tables, weights: np.ndarray, missing: np.ndarray, extra: np.ndarray | float = 0
    ) -> FactorGraph:
        """Eq. 4.1 with these weights and missing energies, and `extra` (N, L) added to the unary energies."""
        labels, start, sums = tables.forbidden.shape[1], 0, []
        weights, surcharges = weights.astype(np.float32), (weights * missing).astype(np.float32)
        for rows, (factors, slots) in zip(tables.by_arity, self._factors, strict=True):
            span, arity = slice(start, start + len(rows)), factors.shape[1]
            summed = _weighted_sums(rows, weights[span], surcharges[span], slots.ravel(), len(factors), labels)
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

    def without_unweighted(self) -> "Field":
        """Less the spatial potentials that learning has switched off."""
        kept = self.weights > 1e-10
        kept[: self.unaries] = True
        terms = [Terms(t.kind, t.cliques[kept[span]], t.parameters[:, kept[span]]) for t, span in self.spans()]
        terms = [some for some in terms if len(some.cliques)]
        return replace(self, terms=tuple(terms), weights=self.weights[kept], missing=self.missing[kept])


@kernel(fastmath=True)
def _weighted_sums(
    rows: np.ndarray, weights: np.ndarray, surcharges: np.ndarray, slots: np.ndarray, count: int, labels: int
) -> np.ndarray:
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
        slot, weight, surcharge = np.uint64(slots[row]), weights[row], surcharges[row]
        for cell in range(cells):
            sums[slot, cell] += weight * rows[row, cell] + surcharge * has_missing[cell]
    return sums
