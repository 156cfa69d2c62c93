"""The training loop: a time or step budget, a learning-rate schedule, checkpoints and out-of-memory recovery."""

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
from .allocator import retain_freed_memory
from .checkpoint import Checkpoint
from .device import Device, best_device, cpu
from .optimizer import Optimizer

CHECKPOINT_SECONDS = 30.0
_MAX_HALVINGS = 3
_WARM_UP = 0.03
_INITIAL_LOSS_SCALE = 1024.0  # keeps small gradients from vanishing in float16


@dataclass(frozen=True)
class Budget:
    """How long training runs."""

    seconds: float
    steps: int = 0  # if given, it replaces the clock, and a run can be repeated exactly


@dataclass(frozen=True)
class Step:
    """What the loss function is told about the current training step."""

    done: float  # the fraction of the budget that is spent
    random: np.random.Generator  # seeded for this step, so that a resumed run draws the same batches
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
    """Train a network until the budget is spent.

    Args:
        network: Trained in place. It ends on the CPU, in evaluation mode.
        loss: Draws a batch and returns its loss. It is called with mixed precision on.
        budget: Seconds or steps.
        rate: The peak learning rate, which a short warm-up leads to and a linear decay follows.
        seed: Of each step's random generator.
        progress: Called after each step, with `stage` and the fraction done.
        stage: The text of the progress line.
        checkpoint: Resumed if its file exists. Written periodically, and when training ends or is interrupted.
        device: Default: `best_device()`.

    Returns:
        The number of steps, with those before a resumption.

    Raises:
        CheckpointError: If the checkpoint's file cannot be resumed.
        InputError: If it cannot be written, or a weight ends up not finite.
    """
    run = _Run(network, device or best_device())
    steps, done = checkpoint.restore(run.state()) if checkpoint else (0, 0.0)
    saved, last = -math.inf, clock()  # the first step is saved, so that a path that cannot be written shows at once
    # Between steps, numpy's idle BLAS threads spin on the cores that torch needs, which made steps four times slower.
    numpys_blas = ThreadpoolController().select(prefix="libscipy_openblas")
    try:
        with numpys_blas.limit(limits=1), retain_freed_memory():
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
    """The network, optimizer and device of one call of `fit`."""

    def __init__(self, network: nn.Module, device: Device) -> None:
        self.network, self.device, self.halvings = network.train(), device, 0
        self.loss_scale = _INITIAL_LOSS_SCALE if device.half == torch.float16 else 1.0
        try:
            self.optimizer = Optimizer(device.place(network))
        except torch.cuda.OutOfMemoryError:
            self.device = cpu()
            self.optimizer = Optimizer(self.device.place(network))

    def state(self) -> dict[str, torch.Tensor]:
        """The tensors that a checkpoint holds, by name."""
        return {f"network.{name}": value for name, value in self.network.state_dict().items()} | self.optimizer.state

    def advance(
        self, loss: Callable[[Step], torch.Tensor], done: float, random: np.random.Generator, rate: float, number: int
    ) -> bool:
        """Take one step. If memory runs out, prepare a smaller attempt and return False."""
        self.network.zero_grad()
        try:
            with self.device.autocast():
                value = loss(Step(done, random, self.device, self.halvings))
            (value * self.loss_scale).backward()
            # The gradient is normalized, so neither the loss's scale nor an outlying batch changes the step size.
            gradients = [weight.grad for weight in self.network.parameters() if weight.grad is not None]
            norm = float(torch.stack([gradient.norm() for gradient in gradients]).norm())
            if math.isfinite(norm):
                for gradient in gradients:
                    gradient.div_(norm + 1e-20)
                self.optimizer.step(rate, number, self.device.half)
            elif self.loss_scale > 1:
                self.loss_scale /= 2
            else:  # no overflow that scaling could cure, so half precision cannot be trusted with this network
                self.device = replace(self.device, half=None)
            return True
        except torch.cuda.OutOfMemoryError:
            if self.halvings == _MAX_HALVINGS and not self.device.is_gpu:
                raise
        self._reduce_memory()  # outside the handler, whose traceback holds the step's tensors
        return False

    def _reduce_memory(self) -> None:
        """Halve the voxels a step or, after `_MAX_HALVINGS` times, move to the CPU."""
        self.network.zero_grad()
        if self.halvings < _MAX_HALVINGS:
            self.halvings += 1
        else:
            self.device, self.halvings = cpu(), 0
            self.device.place(self.network)
            self.optimizer.move(self.device.name)
        torch.cuda.empty_cache()
