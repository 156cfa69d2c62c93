"""Try the default settings on problems that they were not tuned to, and print a Markdown table.

DATA_FOLDER is that of run.py. Only its training cases are read. The baseline answers each landmark's mean position,
as a share of the image's size.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from problems import PROBLEMS, write_dataset
from run import compile_kernels

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.confidence.features import agree

TITLES = ["Problem", "Radius, mm", "Success, %", "Mean error, mm", "Baseline's success, %", "Baseline's error, mm"]
TITLES += ["Train, s", "Predict, ms"]


def mean_positions(training, test):
    """The baseline's answers in the test cases' own coordinates."""
    shares = []
    for case in training.cases:
        geometry = training.geometry(case)
        shares.append((geometry.to_index(training.annotation(case, geometry).points) + 0.5) / geometry.size)
    mean = np.where(np.isfinite(shares).mean(0) >= 0.5, np.nanmean(shares, 0), np.nan)
    return [
        geometry.to_user(geometry.from_index(mean * geometry.size - 0.5)) for geometry in map(test.geometry, test.cases)
    ]


def scores(answers, specimens, radius):
    found = np.concatenate([points * each.mm_per_unit for points, each in zip(answers, specimens, strict=True)])
    truth = np.concatenate([each.points * each.mm_per_unit for each in specimens])
    return [
        f"{100 * agree(found, truth, radius).mean():.1f}",
        f"{np.nanmean(np.linalg.norm(found - truth, axis=1)):.3g}",
    ]


def measure(name, data, settings, folder):
    problem = PROBLEMS[name]
    specimens = list(islice(problem.specimens(data), problem.training + problem.test))
    cases = lcrf.read_dataset(write_dataset(folder, specimens, problem))
    training, test = cases.first(problem.training), cases.subset(cases.cases[problem.training :])
    start = time.perf_counter()
    model = lcrf.train(training, settings=settings)
    seconds, times, answers = time.perf_counter() - start, [], []
    model.save(folder / "model.lcrf")
    for case in test.cases:
        start = time.perf_counter()
        positions = model.predict(case.images, spacing_mm=case.spacing_mm).positions
        times.append(time.perf_counter() - start)
        answers.append(np.array([positions[f"P{n}"] or [np.nan] * cases.dimension for n in range(len(positions))]))
    tested = specimens[problem.training :]
    figures = scores(answers, tested, problem.radius) + scores(mean_positions(training, test), tested, problem.radius)
    return [*figures, f"{seconds:.0f}", f"{1000 * statistics.median(times):.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument("--only", metavar="NAME", nargs="+", choices=PROBLEMS, help=f"of {', '.join(PROBLEMS)}")
    parser.add_argument("--effort", type=float, default=1.0, help="below 1 for a quick run")
    parser.add_argument("--limit", metavar="S", type=float, default=900, help="a problem that takes longer has failed")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, help="keeps the data sets and models")
    options, failed = parser.parse_args(), False
    for dimension in (2, 3):
        compile_kernels(dimension)
    print(f"| {' | '.join(TITLES)} |\n| --- |{' ---: |' * (len(TITLES) - 1)}", flush=True)
    for name in options.only or PROBLEMS:
        with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool(1) as aside:
            folder = (options.output or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            task = aside.apply_async(measure, (name, options.data, {"effort": options.effort}, folder))
            try:
                cells = task.get(options.limit)
            except Exception as error:
                print(f"{name}: {error.__cause__ or 'no answer in time'}", file=sys.stderr)
                cells, failed = [type(error).__name__, *[""] * (len(TITLES) - 3)], True
        print(f"| {PROBLEMS[name].title} | {PROBLEMS[name].radius:g} | {' | '.join(cells)} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
