"""The training loop: a budget, a learning-rate schedule, checkpoints, and what to do when memory runs out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter as clock

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import nn

from ..errors import InputError
from ..progress import Progress, silent
from .allocator import memory_kept
from .checkpoint import Checkpoint
from .device import Device, best_device, cpu
from .optimizer import Optimizer

CHECKPOINT_SECONDS = 30.0
MOST_HALVINGS = 3
_WARM_UP = 0.03
_FIRST_LOSS_SCALE = 1024.0  # keeps small gradients from vanishing in float16


@dataclass(frozen=True)
class Budget:
    seconds: float
    steps: int = 0  # if given, it replaces the clock, and a run can be repeated exactly


@dataclass(frozen=True)
class Step:
    done: float  # the share of the budget that is spent
    random: np.random.Generator  # this step's own, so that a resumed run draws what the first would have
    device: Device
    halvings: int  # memory ran out this often: use 1 / 2**halvings of the usual voxels


def fit(
    network: nn.Module,
    loss: Callable[[Step], torch.Tensor],
    budget: Budget,
    *,
    rate: float = 5e-3,
    seed: int = 0,
    progress: Progress = silent,
    stage: str = "Training the network",
    checkpoint: Checkpoint | None = None,
    device: Device | None = None,
) -> int:
    """Minimize `loss`, which draws a batch and is called with mixed precision on. Returns the number of steps.

    The network ends on the CPU, ready to predict. An interruption saves the checkpoint on its way out.
    """
    run = _Run(network, device or best_device())
    steps, done = checkpoint.restore(run.state()) if checkpoint else (0, 0.0)
    saved, last = -math.inf, clock()  # the first step is saved, so that a path that cannot be written shows at once
    # Between steps, numpy's idle BLAS threads spin on the cores that torch needs, which made steps four times slower.
    numpys_blas = ThreadpoolController().select(prefix="libscipy_openblas")
    try:
        with numpys_blas.limit(limits=1), memory_kept():
            while done < 1:
                schedule = min(done / _WARM_UP + 0.02, 1.0, (1 - done) / 0.7)
                if not run.advance(loss, done, np.random.default_rng([seed, 11, steps]), rate * schedule, steps):
                    continue
                steps, now = steps + 1, clock()
                done = min(
                    1.0, steps / budget.steps if budget.steps else done + (now - last) / max(budget.seconds, 1e-9)
                )
                last = now
                if checkpoint and now - saved > CHECKPOINT_SECONDS:
                    checkpoint.write(run.state(), steps, done)
                    saved = now
                progress(stage, done)
    finally:
        if checkpoint and steps:
            checkpoint.write(run.state(), steps, done)
    network.zero_grad()
    if not all(tensor.isfinite().all() for tensor in network.cpu().eval().state_dict().values()):
        raise InputError("the network's training diverged; lower its learning rate")
    return steps


class _Run:
    def __init__(self, network: nn.Module, device: Device) -> None:
        self.network, self.device, self.halvings = network.train(), device, 0
        self.loss_scale = _FIRST_LOSS_SCALE if device.half == torch.float16 else 1.0
        try:
            self.optimizer = Optimizer(device.place(network))
        except torch.cuda.OutOfMemoryError:
            self.device = cpu()
            self.optimizer = Optimizer(self.device.place(network))

    def state(self) -> dict[str, torch.Tensor]:
        return {f"network.{name}": value for name, value in self.network.state_dict().items()} | self.optimizer.state

    def advance(
        self, loss: Callable[[Step], torch.Tensor], done: float, random: np.random.Generator, rate: float, number: int
    ) -> bool:
        """Take one step, or make room and return False."""
        self.network.zero_grad()
        try:
            with self.device.autocast():
                value = loss(Step(done, random, self.device, self.halvings))
            (value * self.loss_scale).backward()
            # Every gradient gets the same length, so neither the loss's scale nor one odd batch matters.
            gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
            length = float(torch.stack([gradient.norm() for gradient in gradients]).norm())
            if math.isfinite(length):
                for gradient in gradients:
                    gradient.div_(length + 1e-20)
                self.optimizer.step(rate, number, self.device.half)
            elif self.loss_scale > 1:
                self.loss_scale /= 2
            else:  # no overflow that scaling could cure, so half precision cannot be trusted with this network
                self.device = replace(self.device, half=None)
            return True
        except torch.cuda.OutOfMemoryError:
            if self.halvings == MOST_HALVINGS and not self.device.is_gpu:
                raise
        self._make_room()  # outside the handler, whose traceback holds the step's tensors
        return False

    def _make_room(self) -> None:
        self.network.zero_grad()
        if self.halvings < MOST_HALVINGS:
            self.halvings += 1
        else:
            self.device, self.halvings = cpu(), 0
            self.device.place(self.network)
            self.optimizer.move(self.device.name)
        torch.cuda.empty_cache()
