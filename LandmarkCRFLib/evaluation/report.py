"""The result of an evaluation, as text for people and as JSON and CSV for programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields
from functools import cached_property

import numpy as np

from ..data.outputs import OutputFolder, Prediction
from ..io.tables import table_text
from .bootstrap import LEVEL, Interval
from .metrics import CurvePoint, Outcomes, Scores

REPORT_FILES = ("metrics.json", "metrics.csv", "outcomes.csv", "error_curve.csv")

MEANINGS = {"L-TP": "within the radius", "M-TP": "beyond it", "TN": "rightly absent", "FP": "invented", "FN": "missed"}
OVERALL = {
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
FOR_EACH_LANDMARK = {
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
    unit: str  # of the errors and the radius
    overall: Scores
    landmarks: Mapping[str, Scores]
    notes: tuple[str, ...]
    predictions: tuple[Prediction, ...] = field(repr=False)
    outcomes: Outcomes = field(repr=False)
    patients: tuple[str, ...] = field(repr=False)  # one for each case

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """Confidence intervals of `overall`, by the metric's name. A metric with too few patients has none."""
        return self.outcomes.intervals(self.patients)

    @cached_property
    def landmark_intervals(self) -> dict[str, dict[str, Interval]]:
        return {name: self.outcomes.intervals(self.patients, [index]) for index, name in enumerate(self.landmarks)}

    @cached_property
    def error_curve(self) -> list[CurvePoint]:
        return self.outcomes.error_curve(self.patients)

    @property
    def radius_range(self) -> tuple[float, float]:
        """A model's own radius varies with each case's pixel size, and between the models of a cross-validation."""
        return float(self.outcomes.radii.min()), float(self.outcomes.radii.max())

    @property
    def radius_text(self) -> str:
        return " to ".join(dict.fromkeys(f"{value:.3g}" for value in self.radius_range))

    def describe(self) -> str:
        overall = [["Cases", str(self.overall.cases), ""], [f"Radius, {self.unit}", self.radius_text, ""]]
        overall[1][2] = f"{LEVEL} % interval" if self.intervals else ""
        overall += [
            [title.format(unit=self.unit), cell(value), interval_text(self.intervals.get(name))]
            for name, title in OVERALL.items()
            if (value := getattr(self.overall, name)) is not None
        ]
        landmarks = [["Landmark", *(title.format(unit=self.unit) for title in FOR_EACH_LANDMARK.values())]]
        for landmark, scores in [*self.landmarks.items(), ("(all)", self.overall)]:
            landmarks.append([landmark, *(cell(getattr(scores, name)) for name in FOR_EACH_LANDMARK)])
        return "\n\n".join(
            [
                aligned(landmarks),
                " ".join(f"{kind}: {meaning}." for kind, meaning in MEANINGS.items()),
                aligned(overall),
                *self.notes,
            ]
        )

    def save(self, folder: OutputFolder) -> None:
        """Write `REPORT_FILES`."""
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
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"

    def _metrics_table(self) -> str:
        names, intervals = (
            [name for name in OVERALL if name != "max_error"],
            {"": self.intervals} | self.landmark_intervals,
        )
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


def cell(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:#.3g}" if 0 < value < 1 else f"{value:.2f}"  # errors on tiny specimens keep their digits


def interval_text(interval: Interval | None) -> str:
    return " to ".join(map(cell, interval or ()))


def interval_columns(names: Iterable[str]) -> list[str]:
    return [f"{name}_{end}" for name in names for end in ("low", "high")]


def interval_cells(intervals: Mapping[str, Interval], names: Iterable[str]) -> list[float | None]:
    return [end for name in names for end in intervals.get(name, (None, None))]


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
