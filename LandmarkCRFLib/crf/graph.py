"""The energy that the solvers minimize: tables over one, two and three variables."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..kernels import kernel


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """N variables of L labels each. The energy of a labelling is the sum of one entry from each table.

    Arrays that already have the right type are shared with the caller, not copied.

    Raises:
        ValueError: A shape or index is wrong, a pair's or triple's energy is not finite, or a variable has no allowed
            label.
    """

    unary: np.ndarray  # (N, L); +inf forbids a label
    pairs: np.ndarray  # (E, 2)
    pair_energies: np.ndarray  # (E, L, L), finite
    triples: np.ndarray = field(default_factory=lambda: np.empty(0))  # (T, 3)
    triple_energies: np.ndarray = field(default_factory=lambda: np.empty(0))  # (T, L, L, L), finite

    def __post_init__(self) -> None:
        # The kernels check no index and are compiled for one array type, so both are enforced here.
        unary = np.require(self.unary, np.float64, ["C", "W"])
        if unary.ndim != 2 or unary.size == 0:
            raise ValueError(f"unary must have the shape (variables, labels), not {unary.shape}")
        if not np.isfinite(unary.min(axis=1)).all():
            raise ValueError("each row of unary needs a finite entry, and may hold neither NaN nor -inf")
        object.__setattr__(self, "unary", unary)
        self._validate_factors("pairs", "pair_energies", 2)
        self._validate_factors("triples", "triple_energies", 3)

    def _validate_factors(self, scopes_name: str, tables_name: str, arity: int) -> None:
        variable_count, label_count = self.unary.shape
        scopes = np.require(getattr(self, scopes_name), np.int64, ["C", "W"])
        tables = np.require(getattr(self, tables_name), np.float32, ["C", "W"])
        shapes = (len(scopes), arity), (len(scopes), *[label_count] * arity)
        if scopes.size == tables.size == 0:
            scopes, tables = scopes.reshape(shapes[0]), tables.reshape(shapes[1])
        elif (scopes.shape, tables.shape) != shapes:
            raise ValueError(
                f"{scopes_name} and {tables_name} must have the shapes {shapes}, not {scopes.shape, tables.shape}"
            )
        elif scopes.min() < 0 or scopes.max() >= variable_count or (scopes == np.roll(scopes, 1, axis=1)).any():
            raise ValueError(f"each row of {scopes_name} must name different variables from 0 to {variable_count - 1}")
        elif not np.isfinite(tables).all():
            raise ValueError(f"{tables_name} must be finite")
        object.__setattr__(self, scopes_name, scopes)
        object.__setattr__(self, tables_name, tables)

    def labelling(self, labels: ArrayLike) -> np.ndarray:
        """A copy of `labels` as an array. Raises `ValueError` unless it has one valid label for each variable."""
        checked = np.array(labels, dtype=np.int64)
        variable_count, label_count = self.unary.shape
        if checked.shape != (variable_count,) or checked.min() < 0 or checked.max() >= label_count:
            raise ValueError(f"expected {variable_count} labels from 0 to {label_count - 1}, not {checked.tolist()}")
        return checked

    def energy(self, labels: ArrayLike) -> float:
        """The energy of `labels`, which has one label for each variable; +inf if one is forbidden."""
        labels = np.array(labels, dtype=np.int64)
        return _energy(self.unary, self.pairs, self.pair_energies, self.triples, self.triple_energies, labels)

    def factor_groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """`(pairs, pair_energies)` and `(triples, triple_energies)`, without a group that is empty."""
        groups = (self.pairs, self.pair_energies), (self.triples, self.triple_energies)
        return [group for group in groups if len(group[0])]


@kernel(boundscheck=True)
def _energy(
    unary: np.ndarray,
    pairs: np.ndarray,
    pair_energies: np.ndarray,
    triples: np.ndarray,
    triple_energies: np.ndarray,
    labels: np.ndarray,
) -> float:
    total = 0.0
    for variable in range(len(unary)):
        total += unary[variable, labels[variable]]
    for k in range(len(pairs)):
        total += pair_energies[k, labels[pairs[k, 0]], labels[pairs[k, 1]]]
    for k in range(len(triples)):
        total += triple_energies[k, labels[triples[k, 0]], labels[triples[k, 1]], labels[triples[k, 2]]]
    return total
