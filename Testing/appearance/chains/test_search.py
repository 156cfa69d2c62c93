"""Chains are found from shape and appearance, and only where something repeats."""

import numpy as np
import pytest
import SimpleITK as sitk

from LandmarkCRFLib.appearance.chains.search import find_chains
from LandmarkCRFLib.appearance.examples import Example
from LandmarkCRFLib.appearance.working_image import Preprocessing
from LandmarkCRFLib.data.phantoms import spine_phantom
from LandmarkCRFLib.data.scan import read_scan
from Testing.appearance.chains.ladders import ANNOTATED, ladder, name


def chains_of(cases, spacing=2.0, up=(0, -1)):
    examples = []
    for patient, (image, points) in enumerate(cases):
        array = np.array([point or [np.nan] * len(up) for point in points.values()])
        working = Preprocessing((spacing,)).apply(read_scan(image))
        examples.append(Example(working, array, np.ones(len(array), bool), patient, 0))
    return [np.array(list(points))[chain].tolist() for chain in find_chains(examples, spacing, np.array(up))]


@pytest.mark.parametrize(("dimension", "up"), [(2, (0, -1)), (3, (0, 0, 1))])
def test_discs_are_one_chain_upwards_whatever_their_order(dimension, up):
    cases = [spine_phantom(seed, dimension) for seed in range(6)]
    names = list(cases[0][1])
    shuffled = [(image, {names[k]: points[names[k]] for k in (3, 6, 0, 5, 1, 4, 2)}) for image, points in cases]
    assert chains_of(shuffled, 3.0, up) == [[[each] for each in names]]


def test_corners_are_grouped_by_box_and_the_anchor_stays_out():
    (chain,) = chains_of([ladder(seed) for seed in range(6)])
    assert [sorted(member) for member in chain] == [[name(box, k) for k in range(4)] for box in range(ANNOTATED)]
    assert all(len({each[0] for each in part}) == 1 for part in zip(*chain, strict=True))


def test_rows_that_are_not_annotated_together_are_not_grouped():
    cases = [ladder(seed) for seed in range(8)]
    for _, points in cases[::2]:
        points |= {key: None for key in points if key[0] in "bd" and key != "disc"}
    assert sorted(np.shape(chain) for chain in chains_of(cases)) == [(ANNOTATED, 2)] * 2


def test_points_on_a_smooth_outline_are_no_chain():
    random, grid, cases = np.random.default_rng(0), np.stack(np.meshgrid(np.arange(200), np.arange(200)), -1), []
    for radius in random.uniform(60, 80, 8):
        values = 100 * (radius - np.linalg.norm(grid - 100, axis=-1)).clip(0, 1) + random.normal(0, 8, (200, 200))
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        points = {str(angle): (100 + radius * np.cos(angle), 100 + radius * np.sin(angle)) for angle in angles}
        cases.append((sitk.GetImageFromArray(values), points))
    assert chains_of(cases) == []


def test_evenly_spaced_points_in_noise_are_no_chain():
    random = np.random.default_rng(0)
    points = {str(k): (50.0, 20.0 + 25 * k) for k in range(7)}
    assert chains_of([(sitk.GetImageFromArray(random.normal(size=(200, 100))), points) for _ in range(5)]) == []
