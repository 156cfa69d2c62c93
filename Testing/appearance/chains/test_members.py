"""A model whose members have four landmarks each, beside one landmark that is in no chain."""

import math
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.distance import pdist

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.evaluation.inspection import graph_of
from LandmarkCRFLib.model.predictor import Predictor
from Testing.appearance.chains.ladders import ANNOTATED, STEP, ladder, name


@pytest.fixture(scope="module")
def model(ladder_model):
    return ladder_model


@pytest.fixture(scope="module")
def case(model):
    image, truth = ladder(100)
    return model.predict(image), truth


def is_shifted(result, truth, members):
    boxes = range(max(0, -members), min(ANNOTATED, ANNOTATED - members))
    pairs = [(result.positions[name(box, k)], truth[name(box + members, k)]) for box in boxes for k in range(4)]
    return all(found and math.dist(found, true) < 4 for found, true in pairs)


def test_every_corner_is_found_and_counted_from_the_anchor(model):
    assert [sorted(member) for member in model.chains[0]] == [[name(b, k) for k in range(4)] for b in range(ANNOTATED)]
    for image, truth in map(ladder, range(100, 108)):
        found = model.predict(image).positions
        assert max(math.dist(found[key], point) for key, point in truth.items()) < 3


def test_a_member_is_one_variable(model, case):
    assert case[0].to_uai().split()[1] == str(ANNOTATED + 1) == str(len(graph_of(model).names))


def test_it_is_saved_whole(model, case, tmp_path):
    model.save(tmp_path / "model.lcrf")
    found = lcrf.load_model(tmp_path / "model.lcrf").predict(ladder(100)[0])
    assert (found.positions, found.confidence) == (case[0].positions, case[0].confidence)


@pytest.mark.parametrize(
    "change", [lambda chain: chain + 50, lambda chain: chain * 0, lambda chain: chain[1:], lambda chain: -chain]
)
def test_stored_chains_that_do_not_fit_are_refused(model, change):
    stored = model.predictor.save()
    crf, chains = stored.parts["crf"], stored.parts["crf"].parts["chains"]
    chains = replace(chains, arrays=chains.arrays | {"landmarks/0": change(chains.arrays["landmarks/0"])})
    stored = replace(stored, parts=stored.parts | {"crf": replace(crf, parts=crf.parts | {"chains": chains})})
    with pytest.raises(ValueError, match="its "):
        Predictor.load(stored, model.names, 1, 2)


def test_correcting_one_corner_moves_no_other(case):
    result, pin = case[0], tuple(np.add(case[0].positions["a2"], (2, -1.5)).tolist())
    corrected = result.resolve({"a2": pin})
    assert corrected.positions == result.positions | {"a2": pin}
    assert [key for key, value in corrected.confidence.items() if value == 1] == ["a2"]


def test_a_member_is_absent_once_most_of_its_corners_are(case):
    assert [key for key, place in case[0].resolve({"a4": None}).positions.items() if not place] == ["a4"]
    assert case[0].resolve({"a4": None, "b4": None, "c4": None}).positions["d4"] is None


def test_one_pin_carries_along_the_chain(case):
    result, truth = case
    assert is_shifted(result.resolve({"b2": truth["b3"]}), truth, 1)


def test_the_first_alternatives_are_the_other_numberings(case):
    result, truth = case
    found = [[is_shifted(other, truth, members) for members in (-1, 1)] for other in result.alternatives(2)]
    assert sorted(found) == [[False, True], [True, False]]


def test_no_other_numbering_gives_one_member_two_names(model, case):
    field, estimate = model.decoder.field, case[0].estimate
    unaries = field.reweighted(field.weights * (np.arange(len(field.weights)) < field.unaries), field.missing)
    decoder = replace(model.decoder, field=unaries)
    others = list(decoder.other_numberings(decoder.decode(estimate.evidence)))
    assert len(others) == 2 and all(
        np.nanmin(pdist(other.points[decoder.chains.is_pooled])) > STEP / 2 for other in others
    )


@pytest.mark.parametrize("members", [1, 2, -1])
def test_shifting_moves_every_name_and_follows_the_chain_past_the_annotated_members(case, members):
    result, truth = case
    shifted = result.shift(members, "c1")
    assert is_shifted(shifted, truth, members) and 1 <= len(shifted.pins) <= 2
    if members > 0:
        assert math.dist(shifted.positions["a4"], truth["a4"]) == pytest.approx(members * STEP, rel=0.25)
    assert is_shifted(shifted.shift(-members), truth, 0)


def test_a_shift_lasts_through_corrections_and_renames_the_pins(case):
    result, truth = case
    shifted = result.resolve({"a3": truth["a3"], "disc": truth["disc"]}).shift(1)
    assert shifted.pins.items() >= {"a2": truth["a3"], "disc": truth["disc"]}.items() and "a3" not in shifted.pins
    assert is_shifted(shifted.resolve({"d0": truth["d1"]}), truth, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((1, "disc"), "no chain"), ((1, "e9"), "no landmark"), ((0,), "whole"), ((0.5,), "whole"), ((9,), "shifted up")],
)
def test_an_impossible_shift_is_refused(case, arguments, message):
    with pytest.raises(lcrf.InputError, match=message):
        case[0].shift(*arguments)


def test_corners_out_of_view_are_absent(model):
    image, truth = ladder(101)
    top = round(truth["a3"][1] + STEP / 2 + 6)
    found = model.predict(image[:, top:]).positions
    assert all(found[key] is None for key, point in truth.items() if point[1] < top - 8)
    assert all(math.dist(found[key], point) < 4 for key, point in truth.items() if point[1] > top + 16)


@pytest.mark.parametrize("landmark", ["a0", "d1", "disc"])
def test_a_heatmap_peaks_at_its_own_landmark(case, landmark):
    heatmap = case[0].heatmap(landmark)
    values = sitk.GetArrayFromImage(heatmap).T
    peak = heatmap.TransformIndexToPhysicalPoint([int(k) for k in np.unravel_index(values.argmax(), values.shape)])
    assert math.dist(peak, case[1][landmark]) < 6
