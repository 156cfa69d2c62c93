"""Each network learns phantoms. Steps stand in for the clock, so a busy machine gives the same result."""

import json
import subprocess
import sys
import zipfile
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import spine_phantom, write_phantom_dataset
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.networks import device, fitting
from LandmarkCRFLib.planning.network_plan import plan_network
from LandmarkCRFLib.planning.rules import make_plan

LOCALIZERS = ("unet", "trees+unet", "cpm", "joint")
SPACINGS = {2: 3.0, 3: 4.5}


def settings_for(localizer, dimension=2, steps=80, **network):
    widths = (16, 24, 32) if localizer.endswith("unet") else (16, 24)
    network = {"steps": steps, "widths": widths} | network
    return {"localizer": localizer, "effort": 0.1, "spacing": SPACINGS[dimension], "network": network}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return cache(lambda d: lcrf.read_dataset(write_phantom_dataset(tmp_path_factory.mktemp("c"), 12, d, landmarks=4)))


@pytest.fixture(scope="module")
def trained(cases):
    return cache(lambda localizer, d=2: lcrf.train(cases(d), settings=settings_for(localizer, d)))


def success(model):
    """The share of the new phantoms' landmarks that are right, and how many were rightly absent."""
    right, absent = [], 0
    for seed in range(100, 110):
        image, truth = spine_phantom(seed, model.dimension, landmarks=4)
        for name, found in model.predict(image).positions.items():
            absent += found is truth[name] is None
            right.append(found is truth[name] if None in (found, truth[name]) else near(found, truth[name]))
    return np.mean(right), absent


def near(one, other):
    return np.linalg.norm(np.subtract(one, other)) < 4


@pytest.mark.parametrize(
    ("localizer", "dimension"), [*((name, 2) for name in LOCALIZERS), *((name, 3) for name in ("unet", "cpm", "joint"))]
)
def test_it_learns(trained, localizer, dimension):
    model = trained(localizer, dimension)
    share, absent = success(model)
    assert share >= 0.9 and absent > 0
    assert model.expected.cases == 4  # only the patients that were held back


def test_an_untrained_network_does_not_pass_that_test(cases):
    assert success(lcrf.train(cases(2), settings=settings_for("unet", steps=1, learning_rate=1e-6)))[0] < 0.7


def test_the_network_and_the_trees_each_know_the_right_hypothesis(trained):
    image, truth = spine_phantom(100, landmarks=4, crop=False)
    model = trained("trees+unet", 2)
    evidence = model.predict(image)._decision.evidence
    assert evidence.logits.shape == (4, 15, 3) and model.decoder.field.unaries == 12
    assert np.array_equal(np.isnan(evidence.logits).any(-1), np.isnan(evidence.positions[..., 0]))
    for source in range(2):
        best = evidence.positions[range(4), np.nanargmax(evidence.logits[..., source], 1)]
        assert sum(map(near, best, truth.values())) >= 3


@pytest.mark.parametrize(("localizer", "kinds"), [("cpm", []), ("joint", ["histogram"])])
def test_without_the_usual_potentials(cases, localizer, kinds):
    model = lcrf.train(cases(2), settings=settings_for(localizer, steps=120) | {"potentials": []})
    assert [terms.kind for terms in model.decoder.field.terms] == kinds
    assert success(model)[0] >= 0.85


@pytest.mark.parametrize("localizer", LOCALIZERS)
def test_a_saved_model_answers_the_same_and_nearly_so_in_another_precision(trained, localizer, tmp_path, monkeypatch):
    model, (image, truth) = trained(localizer, 2), spine_phantom(100, landmarks=4, crop=False)
    model.save(tmp_path / "model.lcrf")
    result = lcrf.load_model(tmp_path / "model.lcrf").predict(image)
    assert result.positions == model.predict(image).positions

    heatmap = result.heatmap("L5-S1")
    values = sitk.GetArrayFromImage(heatmap).T
    peak = heatmap.TransformIndexToPhysicalPoint(np.array(np.unravel_index(values.argmax(), values.shape)).tolist())
    assert values.min() >= 0 and 0.3 < values.max() <= 1 and near(peak, truth["L5-S1"])

    other = device.Device("cpu", None if device.best_device().half else torch.bfloat16)
    monkeypatch.setattr(device, "best_device", lambda: other)
    assert lcrf.load_model(tmp_path / "model.lcrf").predict(image).points == pytest.approx(result.points, abs=0.5)


@pytest.mark.parametrize("size", [(2, 2), (3, 400)])
def test_a_sliver_of_noise_shows_nothing(trained, size):
    noise = sitk.GetImageFromArray(np.random.default_rng(0).normal(size=size))
    positions = trained("unet", 2).predict(noise).positions
    assert set(positions.values()) == {None}


def test_an_interrupted_training_resumes_to_the_same_model(cases, tmp_path):
    def interrupt(stage, done):
        stages.append(stage)
        if stages.count(stage) == 9 and stage == "Training the network":
            raise KeyboardInterrupt

    settings, path, stages = settings_for("joint", steps=10), tmp_path / "state", []
    with pytest.raises(KeyboardInterrupt):
        lcrf.train(cases(2), settings=settings, checkpoint=path, progress=interrupt)
    with pytest.raises(InputError, match="other data"):
        lcrf.train(cases(2).first(11), settings=settings, checkpoint=path)
    lcrf.train(cases(2), settings=settings, checkpoint=path, progress=interrupt).save(tmp_path / "resumed")
    assert stages.count("Training the network") == 10 and not path.exists()
    lcrf.train(cases(2), settings=settings).save(tmp_path / "whole")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_the_network_leaves_some_of_the_budget_to_the_other_stages(cases, monkeypatch):
    stages = []
    monkeypatch.setattr(fitting, "clock", lambda: stages.count("Training the network"))  # a second a step
    lcrf.train(cases(2), settings=settings_for("unet", steps=0), progress=lambda stage, _: stages.append(stage))
    assert 5 <= stages.count("Training the network") <= 9  # of 100 s times the effort


def test_joint_training_of_one_landmark_has_no_histogram(tmp_path):
    dataset = lcrf.read_dataset(write_phantom_dataset(tmp_path, 3, landmarks=1))
    model = lcrf.train(dataset, settings=settings_for("joint", steps=60))
    image, truth = spine_phantom(100, landmarks=1)
    assert model.decoder.field.terms == () and near(model.predict(image).positions["L5-S1"], truth["L5-S1"])


@pytest.mark.parametrize(
    ("localizer", "network", "message"),
    [
        ("unet", {"second": 5}, "did you mean 'network.seconds'"),
        ("unet", {"seconds": 0}, "'network.seconds' cannot be 0"),
        ("unet", {"seconds": float("nan")}, "'network.seconds' cannot be nan"),
        ("cpm", {"patch": [8, 8, 8]}, "needs 2 numbers"),
        ("unet", {"patch": []}, "needs 2 numbers"),
        ("cpm", {"patch": [2000, 2000]}, "above the limit"),
        ("joint", {"spacing": 1e-8}, "1 to 8 times the spacing"),
        ("trees", {"seconds": 5}, "needs a localizer other than 'trees'"),
    ],
)
def test_wrong_settings_are_refused_by_the_plan(cases, localizer, network, message):
    with pytest.raises(InputError, match=message):
        make_plan(cases(2), {"localizer": localizer, "network": network})


@pytest.mark.parametrize("localizer", LOCALIZERS)
@pytest.mark.parametrize("extent", [(1, 1), (4, 3000), (1, 500, 500), (38, 410, 590)])
def test_the_plan_bounds_the_patch_and_grows_on_a_gpu(localizer, extent, monkeypatch):
    plans = []
    for name in ("cpu", "cuda"):
        monkeypatch.setattr(device, "best_device", lambda name=name: device.Device(name, None))
        plans.append(plan_network(localizer, {}, np.array(extent, float), 1.0, 102, 10, 1.0))
    assert min(plans[0].patch) >= 3 and np.prod(plans[0].patch) <= 40_000
    assert plans[1].widths[0] > plans[0].widths[0] and plans[1].batch > plans[0].batch


@pytest.mark.parametrize(
    "change",
    [{"localizer": "trees"}, {"localizer": "cpm"}, {"network": None}, {"widths": [512] * 8}, {"spacing": 1e-6}],
)
def test_a_model_whose_plan_does_not_fit_its_network_is_refused(trained, tmp_path, change):
    trained("unet", 2).save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        header = json.loads(good.read("model.json"))
        (header["plan"] if change.keys() & {"localizer", "network"} else header["plan"]["network"]).update(change)
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "model.json" else good.read(name))
    with pytest.raises(InputError, match="bad: "):
        lcrf.load_model(tmp_path / "bad")


WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
import LandmarkCRFLib as lcrf
dataset = lcrf.read_dataset(sys.argv[1])
print(lcrf.train(dataset, settings={"effort": 0.01}).plan.localizer)
for work in (lambda: lcrf.train(dataset, settings={"localizer": "unet"}), lambda: lcrf.load_model(sys.argv[2])):
    try:
        work()
    except ValueError as error:
        print(error)
"""


def test_without_torch_the_trees_work_and_networks_say_what_to_install(cases, trained, tmp_path):
    trained("unet", 2).save(tmp_path / "model.lcrf")
    command = [sys.executable, "-c", WITHOUT_TORCH, cases(2).folder, tmp_path / "model.lcrf"]
    trees, training, loading = subprocess.check_output(command, text=True).splitlines()
    assert trees == "trees" and "model.lcrf" in loading
    assert all("needs PyTorch; install it with: pip install" in line for line in (training, loading))
