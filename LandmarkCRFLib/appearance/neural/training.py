"""Trains a network, and keeps a snapshot that has not seen some patients, so that the CRF can learn how it errs."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ...crf.field import Terms
from ...networks import fitting
from ...networks.blocks import seeded
from ...networks.checkpoint import Checkpoint
from ...networks.fitting import Budget, Step, fit
from ...progress import Progress
from ..augmentation import visible_part
from ..examples import Example, HeldOut, Hypotheses
from ..plan import LocalizerPlan
from ..view import View, whole_view
from .architectures import Architecture
from .batches import Batch, Sampler
from .detector import NetworkDetector
from .heatmaps import heatmap_loss

HELD_OUT_UNTIL = 2 / 3  # of the budget
_AVERAGED_SHARE = 0.03  # of the budget: the snapshot is a mean over it, in place of the small steps that end a training
_VIEWS_OF_A_CASE = 12
_MIN_VIEWS = 12


class HeatmapObjective(nn.Module):
    """The loss of a network alone. A subclass may have parameters, which are trained with the network's."""

    def forward(self, outputs: list[torch.Tensor], batch: Batch, done: float) -> torch.Tensor:
        """The loss of the network's `outputs` for `batch`, when the share `done` of the budget is spent."""
        return heatmap_loss(outputs, batch.points, batch.known)

    def terms(self) -> tuple[Terms, ...]:
        """The spatial potentials that it has learned."""
        return ()


class TrainedNetwork(NamedTuple):
    """The result of `train_network`."""

    final: NetworkDetector
    snapshot: NetworkDetector
    held_out: set[int]  # the patients whom the snapshot has not seen


class _TrainingState(nn.Module):
    """All that a checkpoint must hold."""

    averaged_until: torch.Tensor

    def __init__(self, network: nn.Module, objective: nn.Module) -> None:
        super().__init__()
        self.network, self.objective = network, objective
        self.snapshot = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("averaged_until", torch.zeros(()))

    @torch.no_grad()
    def update_snapshot(self, done: float) -> None:
        """Move the snapshot, an exponential moving average of the weights, on to the share `done` of the budget."""
        share = min(1.0, (done - float(self.averaged_until)) / _AVERAGED_SHARE)
        self.averaged_until.fill_(done)
        for mean, now in zip(*([*n.parameters(), *n.buffers()] for n in (self.snapshot, self.network)), strict=True):
            if mean.is_floating_point():
                mean.lerp_(now, share)


def train_network(
    examples: Sequence[Example],
    architecture: Architecture,
    sampler: Sampler,
    objective: HeatmapObjective,
    budget: Budget,
    learning_rate: float,
    seed: int,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
) -> TrainedNetwork:
    """Train a new network: until `HELD_OUT_UNTIL` without some patients, and then on all `examples`."""
    # Calibration runs the precision stage on the held-out cases, so they must have its levels.
    held_out = _held_out_patients([example for example in examples if example.image.has_fine_levels], seed)
    others = [example for example in examples if example.patient not in held_out]
    with seeded(seed):
        state = _TrainingState(architecture(sampler.config), objective)

    def loss(step: Step) -> torch.Tensor:
        if holding_out := step.done < HELD_OUT_UNTIL:
            state.update_snapshot(step.done)
        batch = sampler.draw(others if holding_out else examples, step.random, step.halvings)
        return objective(state.network(step.device.images(batch.images)), batch, step.done)

    fit(state, loss, budget, rate=learning_rate, seed=seed, progress=progress, checkpoint=checkpoint)
    return TrainedNetwork(
        NetworkDetector(state.network, sampler.config),
        NetworkDetector(state.snapshot, sampler.config),
        held_out,
    )


def predict_held_out(
    propose: Callable[[Example, View], Hypotheses],
    examples: Sequence[Example],
    plan: LocalizerPlan,
    seconds: float,
    seed: int,
    progress: Progress,
) -> list[HeldOut]:
    """Call `propose` on each of `examples` as it is, and then on augmented views, for about `seconds` at most."""
    random, start, held_out = np.random.default_rng([seed, 13]), fitting.clock(), []
    examples = sorted(examples, key=lambda example: (-len(example.image.levels), example.mirrored))
    count, spacing = min(plan.held_out_views, _VIEWS_OF_A_CASE * len(examples)), plan.spacing
    for index, example in enumerate(itertools.islice(itertools.cycle(examples), count)):
        augmented = index >= min(len(examples), max(1, 2 * count // 3))
        view = plan.augmentation.view(example, spacing, random) if augmented else whole_view(example.image, spacing)
        held_out.append(HeldOut(example, propose(example, view), *visible_part(example, view), augmented))
        progress("Predicting held-out views", (index + 1) / count)
        if len(held_out) >= _MIN_VIEWS and fitting.clock() - start > seconds:
            break
    return held_out


def _held_out_patients(examples: Sequence[Example], seed: int) -> set[int]:
    """A fifth of the patients, or up to a third where they are few."""
    patients = np.unique([example.patient for example in examples])
    count = max(1, len(patients) // 5, min(4, len(patients) // 3))
    return set(np.random.default_rng([seed, 12]).permutation(patients)[:count].tolist())
