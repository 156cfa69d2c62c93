"""Measure the ready model `lumbar-mr`, and print one Markdown table.

DATA_FOLDER holds the data sets spider, vertebrae and whole. The shipped model has seen the test patients of `spider`,
so those rows need the model that `python -m recipes.lumbar_mr --without-test-patients` writes.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.evaluation.overlap import overlap
from LandmarkCRFLib.geometry.landmarks import Positions
from LandmarkCRFLib.model.model import Model
from recipes.lumbar_labels import DISCS, is_counted_right, reference_points

Rows = Iterator[tuple[str, str]]
BODIES = ("L5", "L4", "L3", "L2", "L1", "T12", "T11")
DOUBTFUL = 0.8


def share(outcomes: list[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


def between(image: sitk.Image, low: float, high: float) -> sitk.Image:
    """The part of a slice between two heights in millimetres; the slices of `spider` have rows of 1 mm from 0."""
    return image[:, :, max(0, round(low)) : round(high)]


def keeps_numbering(found: Positions, whole: Positions, names: tuple[str, ...]) -> bool:
    return all(found[name] and np.linalg.norm(np.subtract(found[name], whole[name])) < 10 for name in names)


def slice_rows(model: Model, folder: Path, split: str) -> Rows:
    dataset, outcomes = lcrf.read_dataset(folder, split), {f"Counted right, T{n}": list[bool]() for n in (2, 1)}

    def note(title: str, outcome: bool) -> None:
        outcomes.setdefault(title, []).append(outcome)

    for case in dataset.cases:
        image, edges = sitk.ReadImage(case.images[0]), reference_points(dataset, case)
        found = model.predict(image).positions
        note(f"Counted right, {case.name[-2:].upper()}", is_right := is_counted_right(found, edges))
        if not is_right:
            continue
        heights = [found[name][2] for name in DISCS[:5]]
        top = model.predict(between(image, 0, (heights[2] + heights[3]) / 2)).positions
        note("Of those: cropped above L3-L4", keeps_numbering(top, found, DISCS[:3]) and not top["L1-L2"])
        bottom = model.predict(between(image, heights[0] - 20, 1000)).positions
        note("Cropped 20 mm below the centre of L5-S1", keeps_numbering(bottom, found, DISCS[:5]))
        for body, (lower, upper) in zip(BODIES, pairwise(heights[:3]), strict=False):
            result = model.predict(between(image, (lower + upper) / 2, 1000))
            is_doubtful = all(result.confidence[name] < DOUBTFUL for name, at in result.positions.items() if at)
            note(f"Cropped through {body}: every placed disc is doubtful", is_doubtful)
        for factor in (0.7, 1.25):
            image.SetSpacing((4, factor, factor))
            scaled = {name: at and np.divide(at, factor) for name, at in model.predict(image).positions.items()}
            note(f"At {factor} times the size", is_counted_right(scaled, edges))
    yield from ((title, share(some)) for title, some in outcomes.items())


def lies_between_bodies(discs: Positions, bodies: Positions) -> bool:
    """Whether each disc lies in the middle half of the way between its two bodies, and L5-S1 just below L5."""
    if not all(discs[name] for name in DISCS):
        return False
    centres, found = np.array([bodies[name] for name in BODIES]), np.array([discs[name] for name in DISCS])
    is_below = found[0, 2] < centres[0, 2] and np.linalg.norm(found[0] - centres[0]) < 30
    steps, offsets = np.diff(centres, axis=0), found[1:] - (centres[1:] + centres[:-1]) / 2
    along = (offsets * steps).sum(1) / np.square(steps).sum(1)
    return bool(is_below and np.abs(along).max() < 0.25 and np.linalg.norm(offsets, axis=1).max() < 20)


def sideways_errors(discs: Positions, bodies: Positions) -> list[float]:
    """How far to the left or right each placed disc lies of the midpoint of its two bodies."""
    pairs = zip(DISCS[1:], pairwise(BODIES), strict=True)
    return [abs(discs[name][0] - (bodies[a][0] + bodies[b][0]) / 2) for name, (a, b) in pairs if discs[name]]


def thick_slices(image: sitk.Image) -> sitk.Image:
    """The volume in sagittal slices of about 4 mm, as a clinic stores it."""
    return sitk.BinShrink(image, (round(4 / image.GetSpacing()[0]), 1, 1))


def volume_rows(model: Model, segmenter_file: str, data: Path) -> Rows:
    dataset = lcrf.read_dataset(data / "vertebrae")
    for title, change in (
        ("`vertebrae`: counted right; sideways error", sitk.Image),
        ("The same in 4 mm slices", thick_slices),
    ):
        images = (change(sitk.ReadImage(case.images[0])) for case in dataset.cases)
        found = [
            (model.predict(image).positions, reference_points(dataset, case))
            for image, case in zip(images, dataset.cases, strict=True)
        ]
        sideways = [error for pair in found for error in sideways_errors(*pair)]
        counted = share([lies_between_bodies(*pair) for pair in found])
        yield title, f"{counted}; {np.mean(sideways):.1f} mm, at most {max(sideways):.0f}"

    dataset, segmenter = lcrf.read_dataset(data / "whole"), lcrf.load_segmenter(segmenter_file)
    errors, dices, times = [], [], []
    for case in dataset.cases:
        for _ in range(3):
            start = time.perf_counter()
            result, localized = model.predict(case.images), time.perf_counter()
            masks = segmenter.segment(case.images, result.positions)
            times.append((localized - start, time.perf_counter() - start))
        true = dataset.masks(case, masks.geometry)
        for name, centre in reference_points(dataset, case).items():
            errors.append(np.linalg.norm(np.subtract(result.positions[name] or np.nan, centre)))
            dices.append(overlap(masks.get(name), true[name], masks.geometry).dice)
    yield "`whole`: mean error of the centres", f"{np.mean(errors):.2f} mm"
    yield "`whole`: Dice", f"{np.mean(dices):.3f}"
    localizing, both = map(statistics.median, zip(*times, strict=True))
    yield "`whole`: warm, from the file to the centres; with masks", f"{localizing:.2f} s; {both:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA_FOLDER", type=Path)
    parser.add_argument("--held-out-model", metavar="FILE", help="trained without the test patients of spider")
    parser.add_argument("--model", default="lumbar-mr")
    parser.add_argument("--segmenter", default="lumbar-mr")
    options = parser.parse_args()
    print("| Test | Result |\n|---|---|")
    if options.held_out_model:
        for row in slice_rows(lcrf.load_model(options.held_out_model), options.data / "spider", "test"):
            print("| {} | {} |".format(*row), flush=True)
    for row in volume_rows(lcrf.load_model(options.model), options.segmenter, options.data):
        print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
