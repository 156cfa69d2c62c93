"""The landmarks found in one image, and the requests that correct them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple, Protocol

import numpy as np
import SimpleITK as sitk

from ..appearance.working_image import WorkingImage
from ..crf.chains import Chains
from ..crf.evidence import Evidence
from ..crf.inference.decoder import Estimate
from ..crf.uai import to_uai
from ..data.slice_stack import SliceStack, Surface
from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import Position
from ..geometry.procrustes import Pose
from .shifting import shifted_pins

Pins = Mapping[str, Position | None]


class Reformation(NamedTuple):
    """Where in a volume the curved slice lies that a model of slices has worked on."""

    stack: SliceStack
    surface: Surface
    searched: dict[int, WorkingImage]  # the flat slices, by their evenly spaced depths


@dataclass(frozen=True, eq=False)
class InferenceState:
    """What the localizer made of one image. All results for that image share it, so re-solving runs no localizer."""

    geometry: Geometry
    pose: Pose
    image: WorkingImage  # with the pose undone, as is the evidence
    evidence: Evidence
    reformation: Reformation | None = None
    # The precision stage's point and scatter, by landmark and the bytes of the position that it started from.
    precise: dict[tuple[int, bytes], tuple[np.ndarray, float]] = field(default_factory=dict)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        """Convert `points` (n, axis) of `image` to the frame of `geometry`."""
        points = self.pose.apply(points)
        if self.reformation is None:
            return points
        return self.reformation.stack.to_volume(points, self.reformation.surface.depths_at(points))

    def from_frame(self, point: np.ndarray) -> np.ndarray:
        """The inverse of `to_frame` for one point, which is projected onto a curved slice."""
        return self.pose.inverse @ (self.reformation.stack.to_slice(point[None])[0][0] if self.reformation else point)


class Solver(Protocol):
    """The methods of `Predictor` that a result calls."""

    @property
    def chains(self) -> Chains:
        """See `Predictor.chains`."""

    def solve(self, state: InferenceState, pins: Pins, conservative: float) -> "Result":
        """See `Predictor.solve`."""

    def alternatives(self, result: "Result", most: int) -> list["Result"]:
        """See `Predictor.alternatives`."""

    def heatmap(self, state: InferenceState, landmark: int) -> sitk.Image:
        """See `Predictor.heatmap`."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One answer for one image. It never changes: `resolve`, `shift` and `alternatives` give new results.

    Attributes:
        positions: By landmark, in the coordinates of tables, and None if absent.
        confidence: By landmark, the probability of being within the model's radius or rightly absent; 1 for a pin.
        pins: The landmarks that are held, as they were given.
        conservative: The value that it was solved with.
        proven: False if the search ended at its node limit, so that a better labelling may exist, and for
            alternatives.
        points: The positions (landmark, axis) in the frame of `geometry`, and NaN if absent.
        state, estimate, solver: What the methods below work from.
    """

    positions: dict[str, Position | None]
    confidence: dict[str, float]
    pins: dict[str, Position | None]
    conservative: float
    proven: bool
    points: np.ndarray
    state: InferenceState
    estimate: Estimate
    solver: Solver

    def __repr__(self) -> str:
        return f"<Result with {np.isfinite(self.points[:, 0]).sum()} of {len(self.points)} landmarks placed>"

    @property
    def geometry(self) -> Geometry:
        """That of the image."""
        return self.state.geometry

    def resolve(
        self,
        pins: Mapping[str, Sequence[float] | None],
        *,
        unpin: Iterable[str] = (),
        conservative: float | None = None,
    ) -> "Result":
        """Solve for the landmarks again with other pins, without another look at the image.

        Args:
            pins: Added to the present ones. By name, a position in the coordinates of `positions`, or None for absent.
            unpin: The names of present pins to take away.
            conservative: From 0, as learned, to 1, where no hypothesis is taken. None keeps the present value.

        Returns:
            A new result.

        Raises:
            InputError: For an unknown name, an impossible position, or a value outside 0 to 1.
        """
        conservative = self.conservative if conservative is None else checked_conservative(conservative)
        released = {self._index(name) for name in ([unpin] if isinstance(unpin, str) else unpin)}
        kept = {name: pin for name, pin in self.pins.items() if self._index(name) not in released}
        kept |= {name: self._checked_pin(name, pin) for name, pin in pins.items()}
        return self.solver.solve(self.state, kept, conservative)

    def shift(self, members: int, name: str | None = None) -> "Result":
        """Count a chain again, so that each name takes the place of the one so many members further up.

        Up is towards the head, or the top of a flat image; `Model.chains` lists the members in that order. The new
        count is held by pins, mostly by one. Present pins keep their place and get the name that now belongs there; one
        beyond the chain's new end is dropped.

        Args:
            members: 1 shifts up, and -1 down.
            name: A landmark of the chain. None shifts all chains.

        Returns:
            A new result.

        Raises:
            InputError: If there is no such chain, or none of its names would find a placed member.
        """
        landmark = None if name is None else self._index(name)
        chains = [chain for chain in self.solver.chains.landmarks if landmark is None or landmark in chain]
        if not chains:
            raise InputError(
                "the model has no chain of look-alikes" + ("" if name is None else f" with {name!r} in it")
            )
        if not isinstance(members, Integral) or members == 0:
            raise InputError(f"a chain is shifted by a whole number of members other than 0, not by {members!r}")
        if not any(
            np.isfinite(self.points[chain[members:] if members > 0 else chain[:members]]).any() for chain in chains
        ):
            raise InputError(
                f"the chain cannot be shifted {'up' if members > 0 else 'down'}: no member is placed there"
            )

        def solve(pins: Pins) -> "Result":
            return self.solver.solve(self.state, pins, self.conservative)

        return solve(
            shifted_pins(
                chains, members, self.positions, self.confidence, self.pins, lambda pins: solve(pins).positions
            )
        )

    def alternatives(self, most: int = 5) -> list["Result"]:
        """Other answers that respect the pins, such as a chain shifted by one level.

        Args:
            most: The largest number to return.

        Returns:
            First each chain counted from one member further up or down, and then other results; the likeliest of each
            kind first. Any two differ by more than the radius in some landmark.
        """
        return self.solver.alternatives(self, most)

    def heatmap(self, name: str) -> sitk.Image:
        """How much the image looks like one landmark.

        Args:
            name: The landmark.

        Returns:
            Values of 0 to 1 on the localizer's grid, placed in the image's physical space.

        Raises:
            InputError: For an unknown name.
        """
        return self.solver.heatmap(self.state, self._index(name))

    def to_uai(self) -> str:
        """This image's factor graph in the UAI format. Label 0 is "missing".

        Variables are in the model's order. The landmarks of one member of a chain share a variable.
        """
        return to_uai(self.estimate.graph)

    def _index(self, name: str) -> int:
        if name not in self.positions:
            raise InputError(f"the model has no landmark named {name!r}")
        return list(self.positions).index(name)

    def _checked_pin(self, name: str, pin: Sequence[float] | None) -> Position | None:
        self._index(name)
        if pin is None:
            return None
        try:
            point = self.geometry.from_user(np.array(pin, float).reshape(1, -1))
        except (TypeError, ValueError) as error:
            raise InputError(f"the pin for {name!r} cannot be {pin!r}: {error}") from None
        if not np.abs(self.geometry.to_index(point)).max() < 1e7:
            raise InputError(f"the pin for {name!r} must be a position in or near the image, not {pin!r}")
        complete = len(pin) == self.geometry.user_dimension
        return tuple(map(float, pin if complete else self.geometry.to_user(point)[0]))


def checked_conservative(value: float) -> float:
    """`value` as a float. Raises InputError unless it lies between 0 and 1."""
    if not 0 <= value <= 1:
        raise InputError(f"conservative must lie between 0 and 1, not {value}")
    return float(value)
