"""What each part of the CRF adds, and how well pins and cropped scans fare. Prints a Markdown table of success rates.

DATA_FOLDER is that of run.py. The trees are trained once for each fold; only the graph differs between the rows.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from run import BENCHMARKS, RADIUS, folds_of

from LandmarkCRFLib.confidence.features import agree
from LandmarkCRFLib.data.scan import read_scan
from LandmarkCRFLib.progress import silent
from LandmarkCRFLib.training.pipeline import fit_appearance, fit_crf_stages, prepare

DEFAULT = "Default plan"


def variants(plan):
    """Settings for each row. From the learned CRF on, a row adds to that one alone."""
    learned = {"scales": [1.0], "refinement": "none", "search": "none"}
    angles = [f"relative-{kind}" for kind in plan.potentials if kind.startswith("angle")]
    return {
        "Unlearned CRF": learned | {"learning_steps": 0},
        "Learned CRF": learned,
        "Learned, with latent scale": learned | {"scales": [0.9, 1.0, 1.1]},
        "Learned, with ternary potentials": learned | {"potentials": [*plan.potentials, "ratio", *angles]},
        "Learned, with refinement": learned | {"refinement": "unknown"},
        DEFAULT: {},
    }


def without_crf(model, result, truth):
    """The first hypotheses and those nearest to the truth, each after the precision stage."""
    state, evidence = result.state, result.state.evidence
    positions = model.predictor.chains.hypotheses(evidence.positions, evidence.vectors)
    precise = [
        model.predictor.precision.apply(state.image, positions[:, rank])[0] for rank in range(positions.shape[1])
    ]
    each = state.pose.apply(state.image.field_of_view.clamp(np.stack(precise, 1)))
    nearest = np.nan_to_num(np.linalg.norm(each - truth[:, None], axis=-1), nan=np.inf).argmin(1)
    return each[:, 0], np.where(np.isnan(truth), np.nan, each[np.arange(len(each)), nearest])


def with_worst_pinned(result, truth, radius):
    wrong = ~agree(result.points, truth, radius)
    if not wrong.any():
        return result.points
    # A wrong absence or presence has no distance, and ranks below any misplaced point.
    worst = np.where(wrong, np.nan_to_num(np.linalg.norm(result.points - truth, axis=1)), -1).argmax()
    pin = None if np.isnan(truth[worst, 0]) else result.geometry.to_user(truth[worst, None])[0]
    return result.resolve({list(result.positions)[worst]: pin}).points


def cropped(model, scan, truth, random):
    """The answer and the truth for a random half of the image's height."""
    height = scan.geometry.size[-1]
    start = random.integers(height - height // 2 + 1)
    affine = scan.geometry.affine.copy()
    affine[:, -1] += start * affine[:, -2]
    half = read_scan(scan.geometry.image_of(scan.pixels[0, ..., start : start + height // 2], affine), unit=model.unit)
    to_whole = scan.geometry.from_physical
    inside = half.geometry.contains(half.geometry.from_physical(scan.geometry.to_physical(truth)))
    return to_whole(half.geometry.to_physical(model.predict(half).points)), np.where(inside[:, None], truth, np.nan)


def measure(folds):
    rights, random = defaultdict(list), np.random.default_rng(0)
    for fold in folds:
        setup = prepare(fold.training, None)
        appearance = fit_appearance(setup, 0, silent)
        scans = [case.read_scan() for case in fold.test.cases]
        for row, settings in variants(setup.plan).items():
            model = fit_crf_stages(prepare(fold.training, settings), appearance, 0, silent)
            for case, scan in zip(fold.test.cases, scans, strict=True):
                result, truth = model.predict(scan), fold.test.annotation(case, scan.geometry).points
                radius, answers = RADIUS / (case.spacing_mm or 1), {row: (result.points, truth)}
                if row == DEFAULT:
                    first, best = without_crf(model, result, truth)
                    answers["Default, worst point pinned"] = with_worst_pinned(result, truth, radius), truth
                    answers["Default, cropped to half the height"] = cropped(model, scan, truth, random)
                    answers |= {"Best that the hypotheses allow": (best, truth), "First hypothesis": (first, truth)}
                for title, answer in answers.items():
                    rights[title].append(agree(*answer, radius))
    return {title: 100 * np.mean(rights[title]) for title in dict.fromkeys(["First hypothesis", *rights])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS, default=[n for n, b in BENCHMARKS.items() if not b.first]
    )
    options = parser.parse_args()
    columns = {}
    for name in options.only:
        columns[name] = measure(folds_of(BENCHMARKS[name], options.data / BENCHMARKS[name].dataset))
        print(name, columns[name], file=sys.stderr)
    print(f"| Success at radius {RADIUS}, % | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for title in next(iter(columns.values())):
        print(f"| {title} | {' | '.join(f'{column[title]:.1f}' for column in columns.values())} |")


if __name__ == "__main__":
    main()
