import csv
import math
import tomllib

import numba
import numpy as np
import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.crf.potentials.registry import REGISTERED
from LandmarkCRFLib.data.phantoms import spine_phantom, write_phantom_dataset
from LandmarkCRFLib.planning.fingerprint import Fingerprint
from LandmarkCRFLib.progress import silent
from LandmarkCRFLib.training.examples import read_examples
from LandmarkCRFLib.training.stage_plans import split_plan

QUICK = {"effort": 0.05}


def table_dataset(folder, cases):
    """Each case is its images, one a channel, and {landmark: position, None or "unknown"}."""
    folder.mkdir(exist_ok=True)
    with (folder / "cases.csv").open("w") as one, (folder / "landmarks.csv").open("w") as other:
        listing, points = csv.writer(one), csv.writer(other)
        listing.writerow(["case", *(f"image_{k}" for k in range(len(cases[0][0])))])
        points.writerow(["case", "landmark", "status", "x", "y"])
        for case, (images, truth) in enumerate(cases):
            listing.writerow([case, *(f"{case}-{k}.nrrd" for k in range(len(images)))])
            for k, image in enumerate(images):
                sitk.WriteImage(image, folder / f"{case}-{k}.nrrd")
            for name, at in truth.items():
                points.writerow([case, name, *(("unknown", "", "") if at == "unknown" else ("", *(at or ("", ""))))])
    return lcrf.read_dataset(folder)


def resized(image, truth, factor):
    image.SetSpacing(np.multiply(image.GetSpacing(), factor).tolist())
    image.SetOrigin(np.multiply(image.GetOrigin(), factor).tolist())
    return image, {name: point and tuple(np.multiply(point, factor)) for name, point in truth.items()}


def share_found(model, cases):
    found = [(model.predict(image).positions, truth) for image, truth in cases]
    return np.mean([
        got[name] == point if None in (point, got[name]) else math.dist(got[name], point) < model.plan.radius
        for got, truth in found for name, point in truth.items()
    ])  # fmt: skip


def test_one_seed_gives_one_model_whatever_the_thread_count(flat_cases, tmp_path, monkeypatch):
    saved = []
    for threads, seed in ((1, 7), (3, 7), (3, 8)):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        model = lcrf.train(flat_cases, settings=QUICK | {"search": "quick"}, seed=seed, card={"date": "2027-01-04"})
        model.save(tmp_path / "model.lcrf")
        saved.append((tmp_path / "model.lcrf").read_bytes())
    assert saved[0] == saved[1] != saved[2]


def test_progress_rises_to_one_and_can_stop_the_run(flat_cases):
    shares = []
    lcrf.train(flat_cases, settings=QUICK, progress=lambda stage, done: shares.append(done))
    assert np.diff(shares).min() > -1e-9
    assert shares[-1] == pytest.approx(1)

    def stop(stage, done):
        if done > 0.2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        lcrf.train(flat_cases, settings=QUICK, progress=stop)


@pytest.mark.parametrize(
    "settings",
    [
        {"topology": "chain", "potentials": ["vector"], "scales": [0.9, 1, 1.1]},
        {"topology": "tree", "potentials": ["ratio", "relative-angle", "distance"], "rivals": "gibbs"},
        {"topology": "nearest", "neighbours": 2, "potentials": ["density"], "regularization": "l2"},
        {"edges": [["L5-S1", "L4-L5"], ["L3-L4", "L4-L5"]], "refinement": "none"},
        {"potentials": []},
    ],
    ids=str,
)
def test_every_kind_of_graph_trains_saves_and_predicts(flat_cases, settings, tmp_path):
    model = lcrf.train(flat_cases, settings=QUICK | settings)
    model.save(tmp_path / "model.lcrf")
    image, truth = spine_phantom(100, crop=False)
    result = lcrf.load_model(tmp_path / "model.lcrf").predict(image)
    assert math.dist(result.positions["L5-S1"], truth["L5-S1"]) < 6
    assert result.confidence == model.predict(image).confidence


def test_a_users_own_potential(flat_cases, tmp_path, monkeypatch):
    class Height:
        arity = 2

        def fit(self, points, floor):
            return np.nanmean(points[1, 1] - points[0, 1], -1)[None]

        def energy(self, parameters, one, other):
            return (other[1] - one[1] - parameters[0]) ** 2 / 200

    monkeypatch.setitem(REGISTERED, "height", Height())
    lcrf.register_potential("height", Height())
    model = lcrf.train(flat_cases, settings=QUICK | {"potentials": ["height"]})
    assert share_found(model, [spine_phantom(seed, crop=False) for seed in range(100, 105)]) > 0.7
    model.save(tmp_path / "own.lcrf")
    del REGISTERED["height"]
    with pytest.raises(lcrf.InputError, match=r"own\.lcrf: there is no potential named 'height'"):
        lcrf.load_model(tmp_path / "own.lcrf")


def test_channels_gaps_in_annotation_and_a_landmark_that_is_never_placed(tmp_path):
    def case(seed):
        image, truth = spine_phantom(seed, landmarks=4, crop=False)
        noise = sitk.GetImageFromArray(np.random.default_rng(seed).random(image.GetSize()[::-1]))
        noise.CopyInformation(image)
        return [noise, image], truth | {"ghost": None}

    cases = [case(seed) for seed in range(12)]
    for _, truth in cases[::3] + cases[1::3]:
        truth["L4-L5"] = "unknown"
    model = lcrf.train(table_dataset(tmp_path, cases), settings={"effort": 0.2})
    assert share_found(model, [case(seed) for seed in range(100, 106)]) > 0.93


@pytest.mark.parametrize("landmarks", [1, 2])
def test_one_or_two_landmarks_from_five_cases(tmp_path, landmarks):
    dataset = lcrf.read_dataset(write_phantom_dataset(tmp_path, 5, landmarks=landmarks, crop=False))
    model = lcrf.train(dataset, settings={"effort": 0.2})
    assert share_found(model, [spine_phantom(seed, landmarks=landmarks, crop=False) for seed in range(100, 110)]) >= 0.8


def test_a_tiny_specimen_turned_any_way(tmp_path):
    def case(seed):
        return resized(*spine_phantom(seed, landmarks=5, rotation=180, crop=False), 0.05)

    cases = [([image], truth) for image, truth in map(case, range(12))]
    lcrf.train(table_dataset(tmp_path / "cases", cases), settings={"effort": 0.3}).save(tmp_path / "model.lcrf")
    model = lcrf.load_model(tmp_path / "model.lcrf")
    assert model.plan.search_rotation == 180
    assert share_found(model, map(case, range(100, 110))) > 0.9
    image, truth = case(100)
    pinned = model.predict(image).resolve({"L5-S1": truth["L5-S1"]})
    assert pinned.points[0] == pytest.approx(truth["L5-S1"])
    heatmap = pinned.heatmap("L5-S1")
    assert heatmap[heatmap.TransformPhysicalPointToIndex(truth["L5-S1"])] > 0.1


def test_three_resolutions_in_one_set(tmp_path):
    def case(seed):
        return resized(*spine_phantom(seed, landmarks=5, crop=False), (0.5, 1, 2)[seed % 3])

    model = lcrf.train(table_dataset(tmp_path, [([i], t) for i, t in map(case, range(12))]), settings={"effort": 0.3})
    assert share_found(model, map(case, range(100, 109))) > 0.9


def test_the_shown_plan_is_a_settings_file_and_values_follow_a_setting(flat_cases):
    plan = lcrf.make_plan(flat_cases)
    assert lcrf.make_plan(flat_cases, tomllib.loads(plan.describe())) == plan
    assert lcrf.make_plan(flat_cases, {"spacing": 4}).radius == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"radious": 3}, "did you mean 'radius'"),
        ({"trees": -1}, "'trees' cannot be -1"),
        ({"spacing": "fine"}, "'spacing' cannot be 'fine'"),
        ({"spacing": 1e-4}, "too large for a working grid"),
        ({"localizer": "forest"}, "no localizer named 'forest'"),
        ({"reach": [3, 3, 3]}, "needs 2 numbers"),
        ({"edges": [["L5-S1", "nose"]]}, "nose"),
        ({"potentials": ["angle:axial"]}, "does not suit 2D"),
    ],
)
def test_bad_settings_are_named(flat_cases, settings, message):
    with pytest.raises(lcrf.InputError, match=message):
        lcrf.train(flat_cases, settings=settings)


def test_too_few_cases_are_refused(flat_cases):
    with pytest.raises(lcrf.InputError, match="at least 3 patients"):
        lcrf.train(flat_cases.first(2))


def test_mirror_images_are_added_for_symmetric_anatomy_alone(tmp_path, flat_cases):
    def examples_of(dataset):
        return read_examples(dataset, Fingerprint.of(dataset), split_plan(lcrf.make_plan(dataset)).examples, 0, silent)

    def twins(seed):
        (left, one), (right, other) = (
            spine_phantom(s, landmarks=2, size=(60, 110), crop=False) for s in (seed, seed + 99)
        )
        image = sitk.GetImageFromArray(
            np.hstack([sitk.GetArrayFromImage(left), sitk.GetArrayFromImage(right)[:, ::-1]])
        )
        truth = {f"left {name}": left.TransformPhysicalPointToContinuousIndex(at) for name, at in one.items()}
        for name, at in other.items():
            x, y = right.TransformPhysicalPointToContinuousIndex(at)
            truth[f"right {name}"] = (119 - x, y)
        image.SetSpacing([1.5, 1.5])
        return [image], {name: tuple(np.multiply(at, 1.5)) for name, at in truth.items()}

    examples = examples_of(table_dataset(tmp_path, [twins(seed) for seed in range(20)]))
    assert len(examples) == 40
    assert examples[20].points == pytest.approx(examples[0].points[[2, 3, 0, 1]] * [-1, 1])
    assert (examples[20].patient, examples[20].fold) == (examples[0].patient, examples[0].fold)
    # An evenly spaced chain is symmetric from end to end, but its ends do not look alike.
    assert len(examples_of(flat_cases)) == len(flat_cases)


def test_copies_of_an_image_do_not_inflate_the_expected_accuracy(tmp_path):
    random = np.random.default_rng(0)
    cases = [
        ([sitk.GetImageFromArray(random.random((80, 80)))], {"spot": tuple(random.uniform(15, 65, 2))})
        for _ in range(6)
    ]
    assert lcrf.train(table_dataset(tmp_path, cases * 2), settings=QUICK).expected.success < 20


def test_one_huge_image_crowds_out_no_other_case(tmp_path):
    cases = [([image], truth) for image, truth in (spine_phantom(seed, landmarks=3) for seed in range(14))]
    cases[0][0][0] = sitk.ConstantPad(cases[0][0][0], [1500, 1500], [1500, 1500])
    model = lcrf.train(table_dataset(tmp_path, cases), settings=QUICK)
    assert model.expected.cases == 14
    assert model.expected.success > 80


def test_a_blank_training_image_is_refused_and_an_unannotated_landmark_has_no_confidence(tmp_path):
    cases = [([image], truth | {"nose": "unknown"}) for image, truth in map(spine_phantom, range(5))]
    model = lcrf.train(table_dataset(tmp_path, cases), settings=QUICK)
    assert model.predict(cases[0][0]).confidence["nose"] < 0.01
    cases[2][0][0] *= 0
    with pytest.raises(lcrf.InputError, match=r"2-0\.nrrd: every pixel has the same value"):
        lcrf.train(table_dataset(tmp_path, cases), settings=QUICK)


def test_a_picture_of_another_known_pixel_size_is_rescaled(tmp_path):
    def picture(seed, spacing):
        image, truth = spine_phantom(seed, landmarks=4, spacing=spacing, crop=False)
        sitk.WriteImage(sitk.GetImageFromArray(sitk.GetArrayFromImage(image)), tmp_path / f"{seed}.png")
        return {name: image.TransformPhysicalPointToContinuousIndex(at) for name, at in truth.items()}

    rows = [f"{seed},{name},{x},{y}" for seed in range(8) for name, (x, y) in picture(seed, 1.5).items()]
    (tmp_path / "landmarks.csv").write_text("\n".join(["case,landmark,x,y", *rows]))
    (tmp_path / "cases.csv").write_text("\n".join(["case,image,spacing_mm", *(f"{k},{k}.png,1.5" for k in range(8))]))
    model, truth = lcrf.train(lcrf.read_dataset(tmp_path), settings={"effort": 0.1}), picture(100, 0.75)
    found = model.predict(tmp_path / "100.png", spacing_mm=0.75).positions
    assert max(math.dist(found[name], at) for name, at in truth.items()) < 4


def test_a_landmark_of_one_patient_is_found_and_lets_no_held_out_case_train_the_classifier(tmp_path):
    cases = [([image], truth) for image, truth in (spine_phantom(seed, landmarks=4, crop=False) for seed in range(9))]
    folder = tmp_path / "cases"
    table_dataset(folder, cases)
    table = list(csv.DictReader((folder / "landmarks.csv").read_text().splitlines()))
    for row in table:
        rare = row["landmark"] == "L5-S1" and row["case"] != table[0]["case"]
        row.update({"status": "unknown", "x": "", "y": ""} if rare else {"status": "placed"})
    with (folder / "landmarks.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, table[0])
        writer.writeheader()
        writer.writerows(table)
    model = lcrf.train(lcrf.read_dataset(folder), settings={"effort": 0.2})
    assert model.predict(cases[0][0]).positions["L5-S1"] == pytest.approx(cases[0][1]["L5-S1"], abs=2)
    model = lcrf.train(lcrf.read_dataset(folder), settings={"effort": 0.2, "chains": False})
    taught = model.localizer.classifier.seen.sum(0)
    assert dict(zip(model.names, taught, strict=True)) == dict.fromkeys(model.names, 3) | {"L5-S1": 2}
    assert model.predict(cases[0][0]).positions["L5-S1"] == pytest.approx(cases[0][1]["L5-S1"], abs=2)


def test_groups_that_were_annotated_on_different_images_get_edges_between_them(tmp_path):
    cases = []
    for seed in range(16):
        image, truth = spine_phantom(seed, crop=False)
        shown = list(truth)[:3] if seed % 2 else list(truth)[3:]
        cases.append(([image], {name: at if name in shown else "unknown" for name, at in truth.items()}))
    model = lcrf.train(table_dataset(tmp_path, cases), settings={"effort": 0.3})
    is_low = np.isin(model.names, list(truth)[:3])
    assert any(np.ptp(is_low[terms.cliques].astype(int), axis=1).any() for terms in model.decoder.field.terms)
    errors = []
    for image, truth in (spine_phantom(seed, crop=False) for seed in range(100, 108)):
        found = model.predict(image).positions
        errors += [math.dist(found[name] or (1e9, 0), at) for name, at in truth.items()]
    assert np.mean(np.less(errors, 6)) > 0.9
