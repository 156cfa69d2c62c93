import math
from itertools import pairwise

import numpy as np
import pytest
import pytoulbar2
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom


def is_right(found, truth, radius=6):
    return found == truth if None in (found, truth) else math.dist(found, truth) < radius


def success(result, truth):
    return np.mean([is_right(result.positions[name], point) for name, point in truth.items()])


def like(image, array):
    made = sitk.GetImageFromArray(array)
    made.CopyInformation(image)
    return made


def test_finds_landmarks_and_absences_in_new_images(flat_model, solid_model):
    for model, options in ((flat_model, {}), (solid_model, {"dimension": 3, "landmarks": 4})):
        cases = [spine_phantom(seed, **options) for seed in range(100, 116)]
        assert any(None in truth.values() for _, truth in cases)
        assert np.mean([success(model.predict(image), truth) for image, truth in cases]) > 0.92
        assert model.expected.success > 85


def test_precision_is_well_below_the_working_grid(flat_model):
    image, truth = spine_phantom(100, crop=False)
    found = flat_model.predict(image).positions
    assert np.mean([math.dist(found[name], point) for name, point in truth.items()]) < 0.35 * flat_model.plan.spacing


def test_noise_and_other_patterns_never_get_a_confident_point(flat_model):
    image, _ = spine_phantom(100, crop=False)
    rows, columns = np.indices(image.GetSize()[::-1])
    speck = (rows + columns == 0).astype(float)
    for array in (
        np.random.default_rng(0).random(rows.shape),
        np.sin(rows / 9) * np.cos(columns / 5),
        1.0 * rows,
        speck,
    ):
        result = flat_model.predict(like(image, array))
        assert all(point is None or result.confidence[name] < 0.5 for name, point in result.positions.items())
    assert min(flat_model.predict(image).confidence.values()) > 0.5


def test_a_blank_image_has_nothing_and_says_that_this_is_doubtful(flat_model):
    image, _ = spine_phantom(100, crop=False)
    result = flat_model.predict(image * 0)
    assert not any(result.positions.values())
    assert max(result.confidence.values()) < 0.5


def test_a_wide_black_frame_does_not_mislead_the_trees(flat_model):
    image, truth = spine_phantom(100, crop=False)
    assert success(flat_model.predict(sitk.ConstantPad(image, [300, 300], [300, 300])), truth) == 1


def test_a_pin_carries_its_neighbours_into_a_washed_out_stretch(flat_model):
    image, truth = spine_phantom(100, crop=False)
    values, names = sitk.GetArrayFromImage(image), ("L4-L5", "L2-L3")
    first, last = sorted(image.TransformPhysicalPointToIndex(truth[name])[1] for name in names)
    margin = (last - first) // 4
    values[first - margin : last + margin] = np.median(values)
    found = flat_model.predict(like(image, values)).resolve({"L3-L4": truth["L3-L4"]}).positions
    assert all(is_right(found[name], truth[name], 15) for name in names)


def test_a_pin_in_noise_lends_no_confidence_to_the_others(flat_model):
    image, truth = spine_phantom(100, crop=False)
    noise = like(image, np.random.default_rng(0).random(image.GetSize()[::-1]))
    result = flat_model.predict(noise).resolve({"L3-L4": truth["L3-L4"]})
    assert sorted(result.confidence.values())[-2] < 0.8  # what the panel shows as doubtful


def test_pins_hold_exactly_add_up_and_leave_the_old_result_alone(flat_model, monkeypatch):
    image, truth = spine_phantom(100, crop=False)
    first = flat_model.predict(image)
    before, (low, *_, high) = dict(first.positions), flat_model.names
    monkeypatch.setattr(type(flat_model.localizer), "propose", None)
    pin = (truth[low][0] + 2.125, truth[low][1] - 1.5)
    pinned = first.resolve({low: pin}).resolve({high: None})
    assert pinned.pins == {low: pin, high: None}
    assert (pinned.positions[low], pinned.positions[high], pinned.confidence[low]) == (pin, None, 1)
    assert success(pinned, {name: truth[name] for name in flat_model.names[:-2]}) == 1
    assert first.positions == before == pinned.resolve({}, unpin=[low, high]).positions


def test_marking_a_landmark_absent_leaves_the_others_placed(flat_cases):
    model = lcrf.train(flat_cases.first(8), settings={"effort": 0.1})
    for case in flat_cases.cases[:4]:
        result = model.predict(case.images)
        placed = [name for name, point in result.positions.items() if point]
        for name in placed:
            assert sum(map(bool, result.resolve({name: None}).positions.values())) >= len(placed) - 2


def test_a_pin_one_level_up_shifts_the_chain(flat_model):
    image, truth = spine_phantom(100, crop=False)
    names = flat_model.names
    shifted = flat_model.predict(image).resolve({names[3]: truth[names[4]]}).positions
    assert all(is_right(shifted[name], truth[above]) for name, above in pairwise(names[2:6]))


@pytest.mark.parametrize("pins", [{"nobody": None}, {"L5-S1": (1,)}, {"L5-S1": (np.nan, 0)}, {"L5-S1": "here"}])
def test_bad_pins_are_named(flat_model, pins):
    with pytest.raises(lcrf.InputError, match=next(iter(pins))):
        flat_model.predict(spine_phantom(100)[0]).resolve(pins)


def test_alternatives_differ_respect_pins_and_are_less_sure(flat_model):
    image, truth = spine_phantom(100, crop=False)
    result, names = flat_model.predict(image), flat_model.names
    others = result.alternatives()
    assert any(is_right(other.positions[names[3]], truth[name]) for other in others for name in (names[2], names[4]))
    assert all(success(other, result.positions) < 1 for other in others)
    assert all(sum(other.confidence.values()) < sum(result.confidence.values()) for other in others)
    assert all(other.positions[names[0]] is None for other in result.resolve({names[0]: None}).alternatives())


def test_fully_conservative_places_only_pins(flat_model):
    image, truth = spine_phantom(100, crop=False)
    result = flat_model.predict(image, conservative=1).resolve({"L5-S1": truth["L5-S1"]})
    assert [name for name, point in result.positions.items() if point] == ["L5-S1"]


def test_toulbar2_finds_the_same_labels_in_the_exported_graph(flat_model, tmp_path):
    result = flat_model.predict(spine_phantom(102)[0])
    (tmp_path / "case.uai").write_text(result.to_uai())
    solver = pytoulbar2.CFN()
    solver.Read(str(tmp_path / "case.uai"))
    assert solver.Solve()[0] == result.estimate.labels.tolist()


def test_unsuitable_images_are_refused_by_cause(flat_model, solid_model):
    volume, _ = spine_phantom(100, 3)
    with pytest.raises(lcrf.InputError, match="is 3D, and the model is 2D"):
        flat_model.predict(volume)
    with pytest.raises(lcrf.InputError, match="needs 1 channel"):
        solid_model.predict([volume, volume])
    volume.SetSpacing([3000.0] * 3)
    with pytest.raises(lcrf.InputError, match="check its spacing"):
        solid_model.predict(volume)


def test_an_image_smaller_than_the_working_grid_has_nothing(flat_model):
    image = spine_phantom(100)[0]
    image.SetSpacing([1e-4, 1e-4])
    assert not any(flat_model.predict(image).positions.values())
