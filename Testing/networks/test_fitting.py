import json
import zipfile

import numpy as np
import pytest
import torch
from torch import nn

from LandmarkCRFLib.components import Component
from LandmarkCRFLib.errors import CheckpointError, InputError
from LandmarkCRFLib.io.archive import write_component
from LandmarkCRFLib.networks import fitting
from LandmarkCRFLib.networks.blocks import convolution, seeded
from LandmarkCRFLib.networks.checkpoint import Checkpoint, open_checkpoint
from LandmarkCRFLib.networks.device import Device, Runner, best_device, cpu
from LandmarkCRFLib.networks.fitting import Budget, fit
from LandmarkCRFLib.networks.weights import arrays_of


class Learner:
    """Learns to shift an image by one pixel."""

    def __init__(self):
        with seeded(0):
            self.network = nn.Sequential(convolution(2, 1, 8), convolution(2, 8, 8), nn.Conv2d(8, 1, 1))
        self.losses = []

    def loss(self, step):
        images = step.device.images(step.random.normal(size=(2, 1, 12, 12)))
        value = ((self.network(images).float()[:, :, 1:] - images[:, :, :-1]) ** 2).mean()
        self.losses.append(value.item())
        return value


class PretendGpu(Device):
    is_gpu = True


def stop_at(share):
    def progress(stage, done):
        if done >= share:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("device", [Device("cpu", None), Device("cpu", torch.bfloat16)], ids=["float32", "bfloat16"])
def test_it_learns_in_either_precision(device):
    learner = Learner()
    assert fit(learner.network, learner.loss, Budget(1, 100), rate=0.03, device=device) == 100
    assert np.mean(learner.losses[-5:]) < 0.1 * learner.losses[0]
    assert not learner.network.training


def test_the_clock_ends_a_run_and_a_resumed_one_gets_only_the_rest(tmp_path, monkeypatch):
    learner = Learner()
    monkeypatch.setattr(fitting, "clock", lambda: float(len(learner.losses)))  # a second a step
    checkpoint = open_checkpoint(tmp_path / "state", {}, [])
    with pytest.raises(KeyboardInterrupt):
        fit(learner.network, learner.loss, Budget(16), checkpoint=checkpoint, progress=stop_at(0.25))
    assert len(learner.losses) == 4
    assert fit(learner.network, learner.loss, Budget(16), checkpoint=checkpoint) == len(learner.losses) == 16


def test_a_resumed_run_ends_like_an_unbroken_one(tmp_path):
    path, whole, broken, resumed = tmp_path / "state", Learner(), Learner(), Learner()
    fit(whole.network, whole.loss, Budget(1, 10))
    checkpoint = open_checkpoint(path, {}, [])
    with pytest.raises(KeyboardInterrupt):
        fit(broken.network, broken.loss, Budget(1, 10), checkpoint=checkpoint, progress=stop_at(0.4))
    checkpoint = open_checkpoint(path, {}, [])
    fit(resumed.network, resumed.loss, Budget(1, 10), checkpoint=checkpoint)
    assert broken.losses + resumed.losses == whole.losses
    np.testing.assert_equal(arrays_of(resumed.network), arrays_of(whole.network))


def test_a_checkpoint_is_written_while_training_goes_on(tmp_path, monkeypatch):
    learner, saved = Learner(), []
    monkeypatch.setattr(fitting, "clock", lambda: 11.0 * len(learner.losses))
    checkpoint = open_checkpoint(tmp_path / "state", {}, [])
    note = lambda *_: saved.append(checkpoint.restore({})[0])  # noqa: E731
    fit(learner.network, learner.loss, Budget(1, 8), checkpoint=checkpoint, progress=note)
    assert saved == [1, 1, 1, 4, 4, 4, 7, 7]


@pytest.mark.parametrize(("settings", "data"), [({"seed": 2}, np.zeros(4)), ({"seed": 1}, np.zeros((2, 2)))])
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, settings, data):
    path = tmp_path / "state"
    checkpoint = open_checkpoint(path, {"seed": 1}, [np.zeros(4)])
    checkpoint.write({}, 1, 0.5)
    with pytest.raises(CheckpointError, match=r"state: .*other data, settings or seed"):
        open_checkpoint(path, settings, [data])
    assert path.exists()


def test_a_file_that_is_no_checkpoint_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(CheckpointError, match=r"notes\.txt: not a"):
        open_checkpoint(tmp_path / "notes.txt", {}, [])
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "change",
    [
        {"format": "landmarkcrf-model"},
        {"version": 2},
        {"fields": {"fingerprint": "run", "steps": -1, "done": 0.5}},
        {"arrays": {}},
        {"arrays": {"state/a": np.ones(3)}},
    ],
)
def test_any_unusable_checkpoint_has_its_own_error_and_changes_nothing(tmp_path, change):
    fields, state = {"fingerprint": "run", "steps": 3, "done": 0.5}, {"a": torch.zeros(2)}
    good = {"format": "landmarkcrf-checkpoint", "version": 1, "fields": fields, "arrays": {"state/a": np.ones(2)}}
    checkpoint = Checkpoint(tmp_path / "state", "run")
    write_component(checkpoint.path, Component(**good | change))
    with pytest.raises(CheckpointError, match="state: "):
        checkpoint.restore(state)
    assert state["a"].tolist() == [0, 0]
    write_component(checkpoint.path, Component(**good))
    assert (checkpoint.restore(state), state["a"].tolist()) == ((3, 0.5), [1, 1])


def test_a_checkpoint_keeps_the_layout_of_the_first_release(tmp_path):
    Checkpoint(tmp_path / "state", "run").write({"a.b": torch.ones(2)}, 3, 0.5)
    with zipfile.ZipFile(tmp_path / "state") as file:
        assert file.namelist() == ["model.json", "state/a.b.npy"]
        header = json.loads(file.read("model.json"))
    assert header == {"format": "landmarkcrf-checkpoint", "version": 1, "fingerprint": "run", "steps": 3, "done": 0.5}


@pytest.mark.parametrize(("enough", "last"), [(2, (True, 2)), (9, (False, 0))])
def test_without_memory_it_takes_less_and_then_the_cpu(enough, last):
    learner, tried = Learner(), []

    def loss(step):
        tried.append((step.device.is_gpu, step.halvings))
        if step.device.is_gpu and step.halvings < enough:
            raise torch.cuda.OutOfMemoryError
        return learner.loss(step)

    assert fit(learner.network, loss, Budget(1, 3), device=PretendGpu("cpu", None)) == len(learner.losses) == 3
    assert tried == [(True, halvings) for halvings in range(min(enough, 4))] + [last] * 3


def test_prediction_without_memory_moves_to_the_cpu():
    def work(network, device):
        if device.is_gpu:
            raise torch.cuda.OutOfMemoryError
        return network(device.images(np.ones((1, 1, 5, 5)))).shape

    runner = Runner(Learner().network, PretendGpu("cpu", None))
    assert (runner.run(work), runner.device) == ((1, 1, 5, 5), cpu())


def test_a_step_that_overflows_changes_no_weight():
    learner = Learner()
    before = [weight.clone() for weight in learner.network.parameters()]
    fit(learner.network, lambda step: learner.loss(step) * np.inf, Budget(1, 2))
    assert all(map(torch.equal, before, learner.network.parameters()))


def test_half_precision_is_given_up_when_its_gradients_are_no_numbers():
    learner, halves = Learner(), []

    def loss(step):
        halves.append(step.device.half)
        return learner.loss(step) * (np.nan if step.device.half else 1)

    fit(learner.network, loss, Budget(1, 3), device=Device("cpu", torch.bfloat16))
    assert halves == [torch.bfloat16, None, None]


def test_a_ruined_network_is_not_returned():
    learner = Learner()
    with pytest.raises(InputError, match="diverged"):
        fit(learner.network, lambda step: learner.network(torch.full((2, 1, 4, 4), np.nan)).sum(), Budget(1, 1))


@pytest.mark.parametrize(
    ("capability", "works", "expected"), [(6, False, "cpu"), (7, True, "cuda"), (13, False, "cpu")]
)
def test_a_card_that_pytorch_has_no_kernels_for_is_passed_over(monkeypatch, capability, works, expected):
    def ones(*size, device):
        if not works:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return torch.full(size, 1.0)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (capability, 5))
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(Device, "autocast", lambda _: torch.no_grad())
    assert best_device.__wrapped__().name == expected
