"""The result of an evaluation, as text for people and as JSON and CSV for programs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields

import numpy as np

from ..data.outputs import OutputFolder, Prediction
from ..data.tables import table_text
from .metrics import Outcomes, Scores

REPORT_FILES = ("metrics.json", "metrics.csv", "outcomes.csv")

_OVERALL = {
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
_FOR_EACH_LANDMARK = {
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

    @property
    def radius_range(self) -> tuple[float, float]:
        """A model's own radius varies with each case's pixel size, and between the models of a cross-validation."""
        return float(self.outcomes.radii.min()), float(self.outcomes.radii.max())

    def describe(self) -> str:
        radius = " to ".join(dict.fromkeys(f"{value:.3g}" for value in self.radius_range))
        overall = [
            [title.format(unit=self.unit), _cell(value)]
            for name, title in _OVERALL.items()
            if (value := getattr(self.overall, name)) is not None
        ]
        landmarks = [["Landmark", *(title.format(unit=self.unit) for title in _FOR_EACH_LANDMARK.values())]]
        for landmark, scores in [*self.landmarks.items(), ("(all)", self.overall)]:
            landmarks.append([landmark, *(_cell(getattr(scores, name)) for name in _FOR_EACH_LANDMARK)])
        return "\n\n".join(
            [
                aligned(landmarks),
                "L-TP: within the radius. M-TP: beyond it. TN: rightly absent. FP: invented. FN: missed.",
                aligned([["Cases", str(self.overall.cases)], [f"Radius, {self.unit}", radius], *overall]),
                *self.notes,
            ]
        )

    def save(self, folder: OutputFolder) -> None:
        """Write `REPORT_FILES`."""
        for name, text in zip(REPORT_FILES, (self._json(), self._metrics_table(), self._outcomes_table()), strict=True):
            folder.write_text(name, text)

    def _json(self) -> str:
        content = {
            "unit": self.unit,
            "radius_range": self.radius_range,
            "overall": asdict(self.overall),
            "landmarks": {name: asdict(scores) for name, scores in self.landmarks.items()},
            "notes": self.notes,
        }
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"

    def _metrics_table(self) -> str:
        rows = [[name, self.unit, *astuple(scores)] for name, scores in [("", self.overall), *self.landmarks.items()]]
        return table_text([["landmark", "unit", *(each.name for each in fields(Scores))], *rows])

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


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:#.3g}" if 0 < value < 1 else f"{value:.2f}"  # errors on tiny specimens keep their digits


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
