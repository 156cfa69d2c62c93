"""What only the network localizers do. Steps stand in for the clock, so a busy machine gives the same result."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.appearance.plan import ProblemSize
from LandmarkCRFLib.appearance.registry import localizer_named
from LandmarkCRFLib.data.phantoms import spine_phantom, write_phantom_dataset
from LandmarkCRFLib.errors import InputError
from LandmarkCRFLib.networks import device, fitting
from LandmarkCRFLib.planning.rules import make_plan
from Testing.appearance.phantom_models import near, settings_for, success

LOCALIZERS = ("unet", "trees+unet", "cpm", "joint")


@pytest.mark.parametrize("localizer", LOCALIZERS)
def test_only_the_held_out_patients_give_the_expected_accuracy(trained, localizer):
    assert trained(localizer, 2).expected.cases == 4


def test_held_out_patients_of_one_fold_give_the_expected_accuracy_too(cases):
    model = lcrf.train(cases(2).first(5), settings=settings_for("unet"))
    assert model.expected.cases == 1 and model.expected.success >= 50
    assert max(model.predict(spine_phantom(100, landmarks=4, crop=False)[0]).confidence.values()) > 0.5


@pytest.mark.parametrize("localizer", LOCALIZERS)
def test_another_precision_gives_nearly_the_same(trained, localizer, tmp_path, monkeypatch):
    model, (image, _) = trained(localizer, 2), spine_phantom(100, landmarks=4, crop=False)
    model.save(tmp_path / "model.lcrf")
    expected = model.predict(image).points
    other = device.Device("cpu", None if device.best_device().half else torch.bfloat16)
    monkeypatch.setattr(device, "best_device", lambda: other)
    assert lcrf.load_model(tmp_path / "model.lcrf").predict(image).points == pytest.approx(expected, abs=0.5)


def test_an_untrained_network_does_not_pass_the_contract(cases):
    assert success(lcrf.train(cases(2), settings=settings_for("unet", steps=1, learning_rate=1e-6)))[0] < 0.7


def test_the_network_and_the_trees_each_know_the_right_hypothesis(trained):
    image, truth = spine_phantom(100, landmarks=4, crop=False)
    model = trained("trees+unet", 2, chains=False)
    evidence = model.predict(image).estimate.evidence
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


@pytest.mark.parametrize("localizer", ["unet", "trees+unet"])
def test_the_network_outlasts_an_interruption_of_the_last_stage(cases, tmp_path, localizer):
    def interrupt(stage, done):
        if done > 0.98:
            raise KeyboardInterrupt

    settings, path, stages = settings_for(localizer, steps=10), tmp_path / "state", []
    with pytest.raises(KeyboardInterrupt):
        lcrf.train(cases(2), settings=settings, checkpoint=path, progress=interrupt)
    model = lcrf.train(cases(2), settings=settings, checkpoint=path, progress=lambda stage, _: stages.append(stage))
    assert "Training the network" not in stages
    with pytest.raises(InputError):
        model.save(tmp_path)
    assert path.exists()
    model.save(path)  # the checkpoint's own name
    model.save(tmp_path / "copy")
    lcrf.train(cases(2), settings=settings).save(tmp_path / "whole")
    assert path.read_bytes() == (tmp_path / "whole").read_bytes()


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
        plans.append(localizer_named(localizer).plan(ProblemSize(np.array(extent, float), 1.0, 102, 10, 1.0), {}))
    assert min(plans[0].patch) >= 3 and np.prod(plans[0].patch) <= 40_000
    assert plans[1].widths[0] > plans[0].widths[0] and plans[1].batch > plans[0].batch


@pytest.mark.parametrize(
    "change",
    [{"localizer": "trees"}, {"localizer": "cpm"}, {"landmarks": 5}, {"widths": [512] * 8}, {"spacing": 1e-6}],
)
def test_a_model_whose_header_does_not_fit_its_network_is_refused(trained, tmp_path, change):
    trained("unet", 2).save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        header = json.loads(good.read("model.json"))
        predictor = header["parts"]["predictor"]
        (predictor if "localizer" in change else predictor["parts"]["localizer"]).update(change)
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
