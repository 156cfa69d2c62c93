"""The default plan keeps its accuracy on small cuts of the public data sets. See docs/testing.md."""

import operator
from pathlib import Path

import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.cli.main import main

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
RADIUS = 10  # mm, or pixels without a pixel size, as in the benchmarks

# By data set: how many of its first training cases are used, the effort, and each figure's (limit, measured value).
CUTS = {
    "ceph": (10, 1, {"success": (99.2, 99.5), "mean_error": (1.52, 1.47), "within_2": (76.5, 78.6)}),
    "teeth": (20, 0.2, {"success": (79.5, 81.2), "absent_recognized": (77.0, 82.8), "mean_error": (5.9, 5.57)}),
    "scoliosis": (
        20,
        0.2,
        {"success": (41.0, 44.5), "present_returned": (97.0, 99.3), "mean_error_of_hits": (5.2, 4.98)},
    ),
    "vertebrae": (6, 0.5, {"success": (100.0, 100.0), "mean_error": (1.15, 1.0)}),
}
DISCS = {"success": (91.0, 95.4), "present_returned": (96.0, 98.4), "mean_error_of_hits": (1.62, 1.52)}


def broken_limits(report, limits):
    """A limit is a ceiling for an error, and a floor for any other figure."""
    print(report.overall)  # for setting the limits
    return [
        f"{figure} is {value:.2f}; the limit is {limit}, and it was {measured}"
        for figure, (limit, measured) in limits.items()
        for value in [getattr(report.overall, figure)]
        if not (operator.le if "error" in figure else operator.ge)(value, limit)
    ]


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.needs_shared(f"data/{name}")) for name in CUTS])
def test_a_few_training_cases(name, tmp_path):
    first, effort, limits = CUTS[name]
    model, config = tmp_path / "model.lcrf", tmp_path / "effort.toml"
    config.write_text(f"effort = {effort}")
    assert main(["train", str(DATA / name), "--first", str(first), "--config", str(config), "-o", str(model)]) == 0
    report = lcrf.evaluate(lcrf.load_model(model), lcrf.read_dataset(DATA / name, split="test"), radius=RADIUS)
    assert broken_limits(report, limits) == []


@pytest.mark.needs_shared("data/discs")
def test_discs_in_all_four_folds():
    """One miscounted spine costs two points, so a single fold would be too coarse."""
    report = lcrf.cross_validate(lcrf.read_dataset(DATA / "discs"), folds=4, radius=RADIUS, settings={"effort": 0.3})
    assert broken_limits(report, DISCS) == []
