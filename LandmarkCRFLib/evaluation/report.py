"""The scores of a model's landmarks, as plain text, JSON and CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields
from functools import cached_property

import numpy as np

from ..data.outputs import OutputFolder, Prediction
from ..io.tables import table_text
from .bootstrap import LEVEL, Interval
from .formatting import aligned_table, interval_cells, interval_columns, interval_text, json_text, number_text
from .metrics import CurvePoint, Outcomes, Scores

REPORT_FILES = ("metrics.json", "metrics.csv", "outcomes.csv", "error_curve.csv")

OUTCOME_MEANINGS = {
    "L-TP": "within the radius",
    "M-TP": "beyond it",
    "TN": "rightly absent",
    "FP": "invented",
    "FN": "missed",
}
OVERALL_TITLES = {
    "success": "Success, %",
    "cases_all_right": "Cases with every landmark right, %",
    "localization_rate": "Localization rate, %",
    "cases_all_localized": "Cases with none mislocalized, %",
    "identification_rate": "Identification rate, %",
    "present_returned": "Present landmarks returned, %",
    "absent_recognized": "Absent landmarks recognized, %",
    "mean_error": "Mean error, {unit}",
    "std_error": "Standard deviation, {unit}",
    "median_error": "Median error, {unit}",
    "max_error": "Largest error, {unit}",
    "mean_error_of_hits": "Mean error within the radius, {unit}",
    "within_2": "Within 2 {unit}, %",
    "auroc": "AUROC of confidence",
    "calibration_error": "Calibration error",
}
LANDMARK_TITLES = {
    "success": "Success %",
    "localization_rate": "Localized %",
    "mean_error": "Mean {unit}",
    "std_error": "SD {unit}",
    "max_error": "Max {unit}",
    "localized": "L-TP",
    "mislocalized": "M-TP",
    "true_negatives": "TN",
    "false_positives": "FP",
    "false_negatives": "FN",
}


@dataclass(frozen=True, eq=False)
class Report:
    """The scores of a model on a data set. `evaluate` and `cross_validate` return one.

    Attributes:
        unit: Of the errors and the radius: "mm" if all cases have a pixel size, and else "px".
        overall: The metrics over all landmarks.
        landmarks: The metrics of each landmark, by name.
        notes: Sentences that the reader of the metrics should know, such as how the folds were made.
        predictions: One for each case, in the data set's order.
        outcomes: The outcome of each landmark in each case.
        patients: The patient of each case.
    """

    unit: str
    overall: Scores
    landmarks: Mapping[str, Scores]
    notes: tuple[str, ...]
    predictions: tuple[Prediction, ...] = field(repr=False)
    outcomes: Outcomes = field(repr=False)
    patients: tuple[str, ...] = field(repr=False)

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Confidence intervals of `overall`, by the metric's name. A metric with too few patients has none."""
        return self.outcomes.intervals(self.patients)

    @cached_property
    def landmark_intervals(self) -> dict[str, dict[str, Interval]]:
        """Like `intervals`, for each landmark by name."""
        return {name: self.outcomes.intervals(self.patients, [index]) for index, name in enumerate(self.landmarks)}

    @cached_property
    def error_curve(self) -> list[CurvePoint]:
        """The cumulative error curve of the present landmarks."""
        return self.outcomes.error_curve(self.patients)

    @property
    def radius_range(self) -> tuple[float, float]:
        """The smallest and largest radius used. A model's own varies with the pixel size, and between folds."""
        return float(self.outcomes.radii.min()), float(self.outcomes.radii.max())

    @property
    def radius_text(self) -> str:
        """`radius_range` for display: one number if both ends round alike."""
        return " to ".join(dict.fromkeys(f"{value:.3g}" for value in self.radius_range))

    @property
    def landmark_titles(self) -> list[str]:
        """The column titles of `LANDMARK_TITLES`, with the unit filled in."""
        return [title.format(unit=self.unit) for title in LANDMARK_TITLES.values()]

    def overall_rows(self) -> list[list[str]]:
        """The title, value and interval, as text, of each overall metric that has a value."""
        return [
            [title.format(unit=self.unit), number_text(value), interval_text(self.intervals.get(name))]
            for name, title in OVERALL_TITLES.items()
            if (value := getattr(self.overall, name)) is not None
        ]

    def describe(self) -> str:
        """The metrics of each landmark and overall as plain-text tables, followed by the notes."""
        overall = [["Cases", str(self.overall.cases), ""], [f"Radius, {self.unit}", self.radius_text, ""]]
        overall[1][2] = f"{LEVEL} % interval" if self.intervals else ""
        overall += self.overall_rows()
        landmarks = [["Landmark", *self.landmark_titles]]
        for landmark, scores in [*self.landmarks.items(), ("(all)", self.overall)]:
            landmarks.append([landmark, *(number_text(getattr(scores, name)) for name in LANDMARK_TITLES)])
        return "\n\n".join(
            [
                aligned_table(landmarks),
                " ".join(f"{kind}: {meaning}." for kind, meaning in OUTCOME_MEANINGS.items()),
                aligned_table(overall),
                *self.notes,
            ]
        )

    def save(self, folder: OutputFolder) -> None:
        """Write `REPORT_FILES` to `folder`. Raises `InputError` if one cannot be written."""
        curve = table_text([[*CurvePoint._fields, "unit"], *([*point, self.unit] for point in self.error_curve)])
        texts = self._json(), self._metrics_table(), self._outcomes_table(), curve
        for name, text in zip(REPORT_FILES, texts, strict=True):
            folder.write(name, text)

    def _json(self) -> str:
        content = {
            "unit": self.unit,
            "radius_range": self.radius_range,
            "overall": asdict(self.overall),
            "landmarks": {name: asdict(scores) for name, scores in self.landmarks.items()},
            "intervals": {"level": LEVEL, "overall": self.intervals, "landmarks": self.landmark_intervals},
            "error_curve": [point._asdict() for point in self.error_curve],
            "notes": self.notes,
        }
        return json_text(content)

    def _metrics_table(self) -> str:
        names = [name for name in OVERALL_TITLES if name != "max_error"]
        intervals = {"": self.intervals} | self.landmark_intervals
        rows = [
            [landmark, self.unit, *astuple(scores), *interval_cells(intervals[landmark], names)]
            for landmark, scores in [("", self.overall), *self.landmarks.items()]
        ]
        return table_text(
            [["landmark", "unit", *(each.name for each in fields(Scores)), *interval_columns(names)], *rows]
        )

    def _outcomes_table(self) -> str:
        names, kinds = list(self.landmarks), self.outcomes.kinds()
        rows: list[Sequence[object]] = [["case", "landmark", "outcome", "error", "radius", "unit", "confidence"]]
        for case, landmark in np.argwhere(self.outcomes.known):
            error, radius, confidence = (
                None if np.isnan(value) else round(float(value), 6)
                for value in (
                    self.outcomes.error[case, landmark],
                    self.outcomes.radii[case, 0],
                    self.outcomes.confidence[case, landmark],
                )
            )
            kind = str(kinds[case, landmark])
            rows.append([self.predictions[case].case, names[landmark], kind, error, radius, self.unit, confidence])
        return table_text(rows)
