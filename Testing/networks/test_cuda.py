"""What only a real card shows. With one, all other tests of the networks run on it too."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.networks import device, fitting
from LandmarkCRFLib.networks.checkpoint import open_checkpoint
from LandmarkCRFLib.networks.device import Device, Runner, best_device, cpu
from LandmarkCRFLib.networks.fitting import Budget, fit
from Testing.appearance.phantom_models import settings_for, success
from Testing.networks.test_fitting import Learner, stop_at

pytestmark = pytest.mark.needs_gpu


@contextmanager
def memory_limit(megabytes):
    """Lets this process allocate so much more on the card."""
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + megabytes * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_the_card_is_chosen():
    assert best_device().name == "cuda"


@pytest.mark.parametrize("localizer", ["unet", "cpm", "joint"])
@pytest.mark.parametrize("dimension", [2, 3])
def test_float16_of_older_cards_learns_the_landmarks(localizer, dimension, tmp_path, monkeypatch):
    for module in (device, fitting):
        monkeypatch.setattr(module, "best_device", lambda: Device("cuda", torch.float16))
    cases = lcrf.read_dataset(write_phantom_dataset(tmp_path, 12, dimension, landmarks=4))
    assert success(lcrf.train(cases, settings=settings_for(localizer, dimension)))[0] >= 0.9


@pytest.mark.parametrize(("rows", "ends_on"), [(4000, "cuda"), (60_000, "cpu")])
def test_training_without_memory_halves_the_batch_and_then_moves_to_the_cpu(rows, ends_on):
    learner, tried = Learner(), []

    def loss(step):
        tried.append((step.device.name, step.halvings))
        if step.device.is_gpu:
            torch.empty(rows >> step.halvings, 2**15, device="cuda")
        return learner.loss(step)

    with memory_limit(300):
        assert fit(learner.network, loss, Budget(1, 150)) == 150
    assert tried[:2] == [("cuda", 0), ("cuda", 1)] and tried[-1][0] == ends_on
    assert np.mean(learner.losses[-10:]) < 0.3 * learner.losses[0]


def test_prediction_without_memory_gives_the_answer_of_the_cpu():
    images = np.random.default_rng(0).normal(size=(1, 1, 3000, 3000))

    def work(network, where):
        return network(where.images(images)).float().cpu().numpy()

    runner = Runner(Learner().network)
    with memory_limit(60):
        found = runner.run(work)
    assert runner.device == cpu() and np.array_equal(found, Runner(Learner().network, cpu()).run(work))


@pytest.mark.parametrize("order", [(best_device, cpu), (cpu, best_device)], ids=["to the CPU", "to the card"])
def test_a_checkpoint_resumes_on_the_other_device(order, tmp_path):
    first, second, checkpoint = Learner(), Learner(), open_checkpoint(tmp_path / "state", "run", [])
    with pytest.raises(KeyboardInterrupt):
        fit(first.network, first.loss, Budget(1, 150), progress=stop_at(0.8), checkpoint=checkpoint, device=order[0]())
    assert fit(second.network, second.loss, Budget(1, 150), checkpoint=checkpoint, device=order[1]()) == 150
    assert len(second.losses) == 30 and second.losses[0] < 0.5 * first.losses[0]
