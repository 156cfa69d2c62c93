"""The metrics of the thesis' chapter 11, and how well confidences tell right answers from wrong ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .bootstrap import Draws, Figures, Interval, bootstrap, observed

IDENTIFICATION_LIMIT_MM = 20.0
CURVE_STEPS = 100
COUNTS = {
    "localized": "L-TP",
    "true_negatives": "TN",
    "mislocalized": "M-TP",
    "false_positives": "FP",
    "false_negatives": "FN",
}


@dataclass(frozen=True)
class Comparison:
    """One case's answer beside its annotation. Points are (N, D) with NaN for absent; all lengths share one unit."""

    annotated: np.ndarray
    known: np.ndarray  # (N,), False where the landmark is not annotated
    predicted: np.ndarray
    confidence: np.ndarray  # (N,), NaN where the model gives none
    model_radius: float


@dataclass(frozen=True)
class Scores:
    """Rates are in percent. A figure is None where no answer counts towards it."""

    cases: int
    localized: int
    mislocalized: int
    true_negatives: int
    false_positives: int
    false_negatives: int
    success: float | None
    cases_all_right: float | None
    localization_rate: float | None
    cases_all_localized: float | None
    identification_rate: float | None
    absent_recognized: float | None
    present_returned: float | None
    mean_error: float | None
    std_error: float | None
    median_error: float | None
    max_error: float | None
    mean_error_of_hits: float | None
    within_2: float | None
    auroc: float | None
    calibration_error: float | None


class CurvePoint(NamedTuple):
    error: float
    within: float | None  # percent of the present landmarks
    low: float | None
    high: float | None


Rates = dict[str, tuple[np.ndarray, np.ndarray]]  # for each percentage: the flags, and where they count


class Outcomes:
    """What became of every landmark in every case, as (case, landmark) arrays.

    `radius` None takes each case's model radius. Confidence is always judged at the model's radius,
    because that is the event whose chance it states.
    """

    def __init__(self, comparisons: Sequence[Comparison], radius: float | None = None, *, in_mm: bool = False):
        annotated = np.stack([each.annotated for each in comparisons])
        predicted = np.stack([each.predicted for each in comparisons])
        self.known = np.stack([each.known for each in comparisons])
        self.confidence = np.stack([each.confidence for each in comparisons])
        self.present = self.known & np.isfinite(annotated).all(axis=2)
        self.returned = np.isfinite(predicted).all(axis=2)
        self.found = self.present & self.returned
        self.error = np.where(self.found, np.linalg.norm(annotated - predicted, axis=2), np.nan)

        model_radii = np.array([[each.model_radius] for each in comparisons])
        self.radii = model_radii if radius is None else np.full_like(model_radii, radius)
        self.localized = self.error < self.radii
        self.rightly_absent = self.known & ~self.present & ~self.returned
        self.right_at_model_radius = (self.error < model_radii) | self.rightly_absent

        self.identified = None
        if in_mm:
            nearest = np.stack([_distance_to_nearest_annotation(each) for each in comparisons])
            self.identified = (self.error < IDENTIFICATION_LIMIT_MM) & (self.error <= nearest)

    def kinds(self) -> np.ndarray:
        """Each outcome's type, named as in the thesis; empty where the landmark is not annotated."""
        return np.select(
            [~self.known, self.localized, self.found, self.present, self.returned],
            ["", "L-TP", "M-TP", "FN", "FP"],
            "TN",
        )

    def worst_first(self) -> list[int]:
        """The scored cases, by their number of wrong landmarks and then by their largest error."""
        wrong = (self.known & ~self.localized & ~self.rightly_absent).sum(axis=1)
        order = np.lexsort((-np.fmax.reduce(self.error, axis=1, initial=0), -wrong))
        return order[self.known[order].any(axis=1)].tolist()

    def scores(self, landmarks: Sequence[int] | None = None) -> Scores:
        """The metrics over all landmarks, or over those with the given indices."""
        own = self._only(landmarks)
        errors, kinds = own.error[own.found], own.kinds()
        figures: dict[str, Any] = {name: int((kinds == kind).sum()) for name, kind in COUNTS.items()}
        figures |= {"identification_rate": None} | observed(own._figures(), len(own.known))
        largest = float(errors.max()) if errors.size else None
        return Scores(cases=int(own.known.any(axis=1).sum()), max_error=largest, **figures)

    def intervals(self, patients: Sequence[str], landmarks: Sequence[int] | None = None) -> dict[str, Interval]:
        """By the names in `Scores`. Counts and the largest error have none."""
        own = self._only(landmarks)
        return bootstrap(own._figures(), patients, own.known, _outcomes_of(own._rates()))

    def error_curve(self, patients: Sequence[str]) -> list[CurvePoint]:
        """Up to 1.5 times the radius, or further if more than a twentieth of the errors lie beyond that."""
        if not self.present.any():
            return []
        errors = self.error[self.found]
        limit = max(1.5 * self.radii.max(), np.percentile(errors, 95) if errors.size else 0)
        steps = [float(f"{step:.4g}") for step in np.linspace(0, limit, CURVE_STEPS + 1)]
        rates = {str(step): (self.error <= step, self.present) for step in steps}
        shares = observed(lambda draws: _percentages(draws, rates), len(self.known))
        spans = bootstrap(lambda draws: _percentages(draws, rates), patients, self.present, _outcomes_of(rates))
        return [CurvePoint(float(step), shares[step], *spans.get(step, (None, None))) for step in rates]

    def _only(self, landmarks: Sequence[int] | None) -> "Outcomes":
        if landmarks is None:
            return self
        own = copy(self)
        for name, values in vars(self).items():
            if values is not None and name != "radii":
                setattr(own, name, values[:, list(landmarks)])
        return own

    def _rates(self) -> Rates:
        right, cases = self.localized | self.rightly_absent, self.known.any(axis=1)
        return {
            "success": (right, self.known),
            "cases_all_right": ((right | ~self.known).all(axis=1), cases),
            "localization_rate": (self.localized, self.found),
            "cases_all_localized": ((self.localized | ~self.found).all(axis=1), cases),
            "absent_recognized": (~self.returned, self.known & ~self.present),
            "present_returned": (self.returned, self.present),
            "within_2": (self.error <= 2, self.found),
        } | ({} if self.identified is None else {"identification_rate": (self.identified, self.found)})

    def _figures(self) -> Figures:
        rates, rated = self._rates(), self.known & np.isfinite(self.confidence)
        return lambda draws: (
            _percentages(draws, rates)
            | {
                "mean_error": draws.mean(self.error, self.found),
                "std_error": draws.std(self.error, self.found),
                "median_error": draws.median(self.error, self.found),
                "mean_error_of_hits": draws.mean(self.error, self.localized),
                "auroc": draws.auroc(self.confidence, self.right_at_model_radius, rated),
                "calibration_error": draws.calibration_error(self.confidence, self.right_at_model_radius, rated),
            }
        )


def _percentages(draws: Draws, rates: Rates) -> dict[str, np.ndarray]:
    return {name: draws.mean(100.0 * flags, where) for name, (flags, where) in rates.items()}


def _outcomes_of(rates: Rates) -> dict[str, np.ndarray]:
    return {name: flags[where] for name, (flags, where) in rates.items()}


def _distance_to_nearest_annotation(case: Comparison) -> np.ndarray:
    distances = np.linalg.norm(case.annotated[None, case.known] - case.predicted[:, None], axis=2)
    return np.fmin.reduce(distances, axis=1, initial=np.inf)
