"""The landmarks found in one image, and their correction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from ..appearance.working_image import WorkingImage
from ..confidence.features import agree, clues
from ..crf.field import Evidence
from ..crf.inference import Decision, challengers
from ..crf.uai import to_uai
from ..errors import InputError
from ..geometry.grids import Geometry
from ..geometry.landmarks import Position
from ..geometry.procrustes import Pose

if TYPE_CHECKING:
    from .model import Model


_ALTERNATIVE_TOLLS = np.array([0.25, 0.5, 1, 1, 2, 2, 4, 4, 8, 8])


def checked_conservative(value: float) -> float:
    if not 0 <= value <= 1:
        raise InputError(f"conservative must lie between 0 and 1, not {value}")
    return float(value)


@dataclass(frozen=True, eq=False)
class Sighting:
    """What the appearance models saw. The results of one image share it, so re-solving never looks again."""

    model: "Model"
    geometry: Geometry
    pose: Pose
    image: WorkingImage  # with the pose undone, as is all that follows
    evidence: Evidence
    sharpened: dict[tuple[int, bytes], tuple[np.ndarray, float]] = field(default_factory=dict)

    def sharpen(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The precision stage, run once for each place."""
        keys = {k: (k, points[k].tobytes()) for k in np.flatnonzero(np.isfinite(points[:, 0])).tolist()}
        new = np.array([k in keys and keys[k] not in self.sharpened for k in range(len(points))])
        precise, scatter = self.model.precision.sharpen(self.image, np.where(new[:, None], points, np.nan))
        precise = self.evidence.box.clamp(precise)
        for k, key in keys.items():
            precise[k], scatter[k] = self.sharpened.setdefault(key, (precise[k].copy(), scatter[k]))
        return precise, scatter


class Result:
    """Never changes; `resolve` and `alternatives` give new results."""

    def __init__(
        self,
        sighting: Sighting,
        decision: Decision,
        pins: Mapping[str, Position | None] | None = None,
        conservative: float = 0.0,
    ) -> None:
        self._sighting, self._decision, self._model = sighting, decision, sighting.model
        self.geometry, self.pins, self.conservative = sighting.geometry, dict(pins or {}), conservative
        self.proven: bool = bool(decision.proven)
        pinned = decision.pinned[:, None]
        precise, self._scatter = sighting.sharpen(np.where(pinned, np.nan, decision.points))
        self._upright = np.where(pinned, decision.points, precise)
        self.points: np.ndarray = self._upright @ (sighting.pose.scale * sighting.pose.rotation).T  # in the frame
        self.positions: dict[str, Position | None] = {
            name: None if np.isnan(point[0]) else tuple(point.tolist())
            for name, point in zip(self._model.names, self.geometry.to_user(self.points), strict=True)
        } | self.pins

    def __repr__(self) -> str:
        return f"<Result with {np.isfinite(self.points[:, 0]).sum()} of {len(self.points)} landmarks placed>"

    @cached_property
    def confidence(self) -> dict[str, float]:
        """The chance of lying within the model's radius, or of being rightly absent. 1 for a pin."""
        model, plan = self._model, self._model.plan
        seen = clues(model.decoder.field, self._decision, self._upright, self._scatter, plan.radius, plan.margin)
        chances = model.calibration.confidence(seen, np.isnan(self.points[:, 0]))
        return dict(zip(model.names, np.where(self._decision.pinned, 1.0, chances).tolist(), strict=True))

    def resolve(
        self,
        pins: Mapping[str, Sequence[float] | None],
        *,
        unpin: Iterable[str] = (),
        conservative: float | None = None,
    ) -> "Result":
        """Add pins (None marks a landmark absent), take some away, and solve for the other landmarks again.

        `conservative` runs from 0, as learned, to 1, where only pins are placed; None keeps the present value.
        """
        conservative = self.conservative if conservative is None else checked_conservative(conservative)
        released = {self._index(name) for name in ([unpin] if isinstance(unpin, str) else unpin)}
        kept = {name: pin for name, pin in self.pins.items() if self._index(name) not in released}
        kept |= {name: None if pin is None else self._position(name, pin) for name, pin in pins.items()}
        sighting = self._sighting
        upright = {
            self._index(name): None if pin is None else sighting.pose.inverse @ self.geometry.from_user([pin])[0]
            for name, pin in kept.items()
        }
        return Result(
            sighting, self._model.decoder.decide(sighting.evidence, upright, conservative), kept, conservative
        )

    def alternatives(self, most: int = 5) -> list["Result"]:
        """Other answers that respect the pins, likeliest first. Each puts some landmark in a truly different place."""
        plan, decoder, kept = self._model.plan, self._model.decoder, [self]
        rivals = challengers(self._decision, plan.margin * _ALTERNATIVE_TOLLS, plan.radius, cumulative=True)
        for rival in sorted(rivals, key=lambda rival: rival.energy):
            if len(kept) > most:
                break
            # Compared after the precision stage, which can bring two hypotheses to one place.
            result = Result(self._sighting, decoder.completed(rival, self.conservative), self.pins, self.conservative)
            if not any(agree(result._upright, other._upright, plan.radius).all() for other in kept):
                kept.append(result)
        return kept[1:]

    def heatmap(self, name: str) -> sitk.Image:
        """Values of 0..1 on the model's working grid, placed in the image's physical space."""
        sighting, dimension = self._sighting, self.geometry.dimension
        heat, view = self._model.localizer.heatmap(sighting.image, self._index(name))
        affine = np.eye(dimension + 1)
        affine[:-1] = sighting.pose.scale * sighting.pose.rotation @ np.column_stack([view.steps, view.origin])
        return self.geometry.image_of(heat, affine)

    def to_uai(self) -> str:
        """This image's factor graph, for other solvers. Variables are in the model's order; label 0 is "missing"."""
        return to_uai(self._decision.graph)

    def _index(self, name: str) -> int:
        if name not in self._model.names:
            raise InputError(f"the model has no landmark named {name!r}")
        return self._model.names.index(name)

    def _position(self, name: str, pin: Sequence[float]) -> Position:
        try:
            point = self.geometry.from_user(np.array(pin, float).reshape(1, -1))
        except (TypeError, ValueError) as error:
            raise InputError(f"the pin for {name!r} cannot be {pin!r}: {error}") from None
        if not np.abs(self.geometry.to_index(point)).max() < 1e7:
            raise InputError(f"the pin for {name!r} must be a position in or near the image, not {pin!r}")
        exact = len(pin) == self.geometry.user_dimension
        return tuple(map(float, pin if exact else self.geometry.to_user(point)[0]))
