"""What the CRF asks of a kind of spatial potential."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ...components import Schema
from ..evidence import FieldOfView


def compressed(energies: np.ndarray, tail: float) -> np.ndarray:
    """`energies`, changed to grow only logarithmically beyond `tail`."""
    return tail * np.log1p(energies * (1 / tail))


class Potential(Schema, frozen=True):
    """An energy over cliques of two or three landmarks. Its fields are its constants, and are stored with a model.

    A subclass sets `FORMAT` and defines `fit` and `energy`. One that scores missing landmarks also overrides
    `fill_tables`, `missing_penalty` and `SCORES_MISSING`.
    """

    INITIAL_WEIGHT: ClassVar[float] = 1.0  # relative to the other kinds, before learning
    CHAIN_WEIGHT: ClassVar[float] = 0.25  # the same among pooled members, whose directions say little about the count
    SCORES_MISSING: ClassVar[bool] = False  # whether its energy is a cost of a member's being missing
    CHAIN_GAPS: ClassVar[tuple[int, ...]] = ()  # if any, it joins only the members of a chain that are so far apart
    USES_STEPS: ClassVar[bool] = False  # see `fill_tables`

    @property
    def arity(self) -> int:
        """The number of landmarks in a clique: 2 or 3."""
        return 2

    @property
    def missing_penalty(self) -> float:
        """Its energy if a member is missing although it belongs well inside the image."""
        return 0.0

    def suits(self, dimension: int) -> bool:
        """Whether it can be used on images of that dimension."""
        return True

    def fit(self, points: np.ndarray, floor: float) -> np.ndarray:
        """Estimate the parameters of every clique.

        Args:
            points: (member, axis, clique, case). NaN where a case lacks a member; each clique has a complete case.
            floor: The least standard deviation of a length, since hypotheses are no more precise than that.

        Returns:
            (parameter, clique).
        """
        raise NotImplementedError

    def energy(self, parameters: np.ndarray, *points: np.ndarray) -> np.ndarray:
        """The energy of placed members: finite, not negative, and 0 for a perfect fit.

        Args:
            parameters: Those of `fit`. Each `parameters[k]` broadcasts against the points, cliques first.
            points: One array for each member. All `points[member][axis]` broadcast against each other.
        """
        raise NotImplementedError

    def robust_energy(self, parameters: np.ndarray, members: Sequence[np.ndarray], tail: float) -> np.ndarray:
        """The `compressed` energy of `members` (axis, clique, ...)."""
        parameters = parameters.reshape(*parameters.shape, *[1] * (members[0].ndim - 2))
        return compressed(self.energy(parameters, *members), tail)

    def fill_tables(
        self, tables: np.ndarray, parameters: np.ndarray, members: np.ndarray, field_of_view: FieldOfView, tail: float
    ) -> None:
        """Write the energy of each combination of labels. The entries with a missing member stay zero.

        Args:
            tables: (clique, label, label[, label]), all zero.
            parameters: Those of `fit`.
            members: The hypotheses' positions, as (axis, clique, member, hypothesis). With `USES_STEPS` the first axis
                goes on with the seen steps to the member before and to the next, which are NaN if unknown.
            field_of_view: The image's, in the same coordinates.
            tail: As for `robust_energy`.
        """
        arity = self.arity
        outer = [
            np.expand_dims(members[:, :, member], tuple(2 + other for other in range(arity) if other != member))
            for member in range(arity)
        ]
        tables[:, *[slice(1, None)] * arity] = self.robust_energy(parameters, outer, tail)
