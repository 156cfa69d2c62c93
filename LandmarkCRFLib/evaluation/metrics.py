"""The metrics of the thesis' chapter 11, and how well confidences tell right answers from wrong ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

IDENTIFICATION_LIMIT_MM = 20.0
CALIBRATION_BINS = 10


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

    def scores(self, landmarks: Sequence[int] | None = None) -> Scores:
        """The metrics over all landmarks, or over those with the given indices."""
        scored = self.known
        if landmarks is not None:
            scored = scored & np.isin(np.arange(scored.shape[1]), landmarks)
        cases = scored.any(axis=1)
        present, absent, found = scored & self.present, scored & ~self.present, scored & self.found
        right = self.localized | self.rightly_absent
        mislocalized = found & ~self.localized
        errors = self.error[found]
        rated = scored & np.isfinite(self.confidence)
        return Scores(
            cases=int(cases.sum()),
            localized=int(self.localized[found].sum()),
            mislocalized=int(mislocalized.sum()),
            true_negatives=int((absent & ~self.returned).sum()),
            false_positives=int((absent & self.returned).sum()),
            false_negatives=int((present & ~self.returned).sum()),
            success=_percent(right[scored]),
            cases_all_right=_percent((right | ~scored).all(axis=1)[cases]),
            localization_rate=_percent(self.localized[found]),
            cases_all_localized=_percent(~mislocalized.any(axis=1)[cases]),
            identification_rate=None if self.identified is None else _percent(self.identified[found]),
            absent_recognized=_percent(~self.returned[absent]),
            present_returned=_percent(self.returned[present]),
            mean_error=_mean(errors),
            std_error=float(errors.std()) if errors.size else None,
            median_error=float(np.median(errors)) if errors.size else None,
            max_error=float(errors.max()) if errors.size else None,
            mean_error_of_hits=_mean(self.error[found & self.localized]),
            within_2=_percent(errors <= 2),
            auroc=auroc(self.confidence[rated], self.right_at_model_radius[rated]),
            calibration_error=calibration_error(self.confidence[rated], self.right_at_model_radius[rated]),
        )


def auroc(confidence: np.ndarray, right: np.ndarray) -> float | None:
    """The chance that a right answer has a higher confidence than a wrong one. Needs answers of both kinds."""
    if right.all() or not right.any():
        return None
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(right, confidence))


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float | None:
    """The expected gap between confidence and the share of right answers, over bins of equal width."""
    if not confidence.size:
        return None
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / confidence.size)


def _distance_to_nearest_annotation(case: Comparison) -> np.ndarray:
    distances = np.linalg.norm(case.annotated[None, case.known] - case.predicted[:, None], axis=2)
    return np.fmin.reduce(distances, axis=1, initial=np.inf)


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None


def _percent(flags: np.ndarray) -> float | None:
    return _mean(100.0 * flags)
