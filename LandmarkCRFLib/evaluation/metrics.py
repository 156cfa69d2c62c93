"""The localization metrics of chapter 11 of Mader's thesis, and the discrimination and calibration of confidences."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .bootstrap import Interval, Resamples, Statistics, bootstrap, point_estimates

IDENTIFICATION_LIMIT_MM = 20.0
CURVE_STEPS = 100
OUTCOME_COUNTS = {
    "localized": "L-TP",
    "true_negatives": "TN",
    "mislocalized": "M-TP",
    "false_positives": "FP",
    "false_negatives": "FN",
}


@dataclass(frozen=True)
class Comparison:
    """One case's prediction and annotation. Points are (N, D) with NaN for absent; all lengths share one unit."""

    annotated: np.ndarray
    known: np.ndarray  # (N,), False where the landmark is not annotated
    predicted: np.ndarray
    confidence: np.ndarray  # (N,), NaN where the model gives none
    model_radius: float


@dataclass(frozen=True)
class Scores:
    """The metrics that docs/command.md defines. Rates are in percent. A metric is None if it has no data."""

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
    """One point of the cumulative error curve, with the confidence interval `low` to `high` of `within`."""

    error: float  # the threshold
    within: float | None  # percent of the present landmarks
    low: float | None
    high: float | None


Rates = dict[str, tuple[np.ndarray, np.ndarray]]  # for each percentage: its successes, and the mask of its trials


class Outcomes:
    """The outcome of every landmark in every case, as (case, landmark) arrays.

    Args:
        comparisons: One for each case.
        radius: The error below which a landmark counts as localized. None takes each case's model radius. Confidence
            is always judged at the model's radius, because it is the probability of being right at that radius.
        in_mm: Whether lengths are millimetres, which the identification rate needs.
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
        """Each outcome as "L-TP", "M-TP", "TN", "FP" or "FN"; empty where the landmark is not annotated."""
        return np.select(
            [~self.known, self.localized, self.found, self.present, self.returned],
            ["", "L-TP", "M-TP", "FN", "FP"],
            "TN",
        )

    def worst_first(self) -> list[int]:
        """The indices of the scored cases, by falling number of wrong landmarks and then by falling largest error."""
        wrong = (self.known & ~self.localized & ~self.rightly_absent).sum(axis=1)
        order = np.lexsort((-np.fmax.reduce(self.error, axis=1, initial=0), -wrong))
        return order[self.known[order].any(axis=1)].tolist()

    def scores(self, landmarks: Sequence[int] | None = None) -> Scores:
        """The metrics over all landmarks, or over those with the given indices."""
        subset = self._subset(landmarks)
        errors, kinds = subset.error[subset.found], subset.kinds()
        values: dict[str, Any] = {name: int((kinds == kind).sum()) for name, kind in OUTCOME_COUNTS.items()}
        values |= {"identification_rate": None} | point_estimates(subset._statistics(), len(subset.known))
        largest = float(errors.max()) if errors.size else None
        return Scores(cases=int(subset.known.any(axis=1).sum()), max_error=largest, **values)

    def intervals(self, patients: Sequence[str], landmarks: Sequence[int] | None = None) -> dict[str, Interval]:
        """The bootstrap intervals of `scores(landmarks)` by name, given each case's patient. Counts have none."""
        subset = self._subset(landmarks)
        return bootstrap(subset._statistics(), patients, subset.known, _trials_of(subset._rates()))

    def error_curve(self, patients: Sequence[str]) -> list[CurvePoint]:
        """The cumulative error curve, up to 1.5 times the radius or the errors' 95th percentile if that is larger."""
        if not self.present.any():
            return []
        errors = self.error[self.found]
        limit = max(1.5 * self.radii.max(), np.percentile(errors, 95) if errors.size else 0)
        steps = [float(f"{step:.4g}") for step in np.linspace(0, limit, CURVE_STEPS + 1)]
        rates = {str(step): (self.error <= step, self.present) for step in steps}
        percentages = point_estimates(lambda resamples: _percentages(resamples, rates), len(self.known))
        intervals = bootstrap(
            lambda resamples: _percentages(resamples, rates), patients, self.present, _trials_of(rates)
        )
        return [CurvePoint(float(step), percentages[step], *intervals.get(step, (None, None))) for step in rates]

    def _subset(self, landmarks: Sequence[int] | None) -> "Outcomes":
        if landmarks is None:
            return self
        subset = copy(self)
        for name, values in vars(self).items():
            if values is not None and name != "radii":
                setattr(subset, name, values[:, list(landmarks)])
        return subset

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

    def _statistics(self) -> Statistics:
        rates, rated = self._rates(), self.known & np.isfinite(self.confidence)
        return lambda resamples: (
            _percentages(resamples, rates)
            | {
                "mean_error": resamples.mean(self.error, self.found),
                "std_error": resamples.std(self.error, self.found),
                "median_error": resamples.median(self.error, self.found),
                "mean_error_of_hits": resamples.mean(self.error, self.localized),
                "auroc": resamples.auroc(self.confidence, self.right_at_model_radius, rated),
                "calibration_error": resamples.calibration_error(self.confidence, self.right_at_model_radius, rated),
            }
        )


def _percentages(resamples: Resamples, rates: Rates) -> dict[str, np.ndarray]:
    return {name: resamples.mean(100.0 * flags, where) for name, (flags, where) in rates.items()}


def _trials_of(rates: Rates) -> dict[str, np.ndarray]:
    return {name: flags[where] for name, (flags, where) in rates.items()}


def _distance_to_nearest_annotation(case: Comparison) -> np.ndarray:
    distances = np.linalg.norm(case.annotated[None, case.known] - case.predicted[:, None], axis=2)
    return np.fmin.reduce(distances, axis=1, initial=np.inf)
