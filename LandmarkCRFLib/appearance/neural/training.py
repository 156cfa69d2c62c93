"""Trains a network, and keeps a state of it that has not seen some patients, so that the CRF learns how it errs."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ...networks import fitting
from ...networks.blocks import seeded
from ...networks.checkpoint import Checkpoint
from ...networks.fitting import Budget, Step, fit
from ...progress import Progress
from ..augmentation import Augmentation, visible_part
from ..protocol import Example, HeldOut, Hypotheses
from ..view import View, whole_view
from .architectures import build
from .batches import Batch, Sampler
from .detector import NetworkDetector
from .heatmaps import heatmap_loss

HELD_BACK_UNTIL = 2 / 3  # of the budget
_AVERAGED_SHARE = 0.03  # of the budget: a mean over it stands in for the small steps with which training ends
_VIEWS_OF_A_CASE = 12
_FEWEST_VIEWS = 12


class HeatmapObjective(nn.Module):
    def forward(self, outputs: list[torch.Tensor], batch: Batch, done: float) -> torch.Tensor:
        return heatmap_loss(outputs, batch.points, batch.known)


class TrainedNetwork(NamedTuple):
    final: NetworkDetector
    early: NetworkDetector
    unseen: list[Example]  # by the early one


class _Trainee(nn.Module):
    """All that a checkpoint must hold."""

    followed: torch.Tensor

    def __init__(self, network: nn.Module, objective: nn.Module) -> None:
        super().__init__()
        self.network, self.objective = network, objective
        self.early = copy.deepcopy(network).requires_grad_(False)
        self.register_buffer("followed", torch.zeros(()))

    @torch.no_grad()
    def follow(self, done: float) -> None:
        share = min(1.0, (done - float(self.followed)) / _AVERAGED_SHARE)
        self.followed.fill_(done)
        for mean, now in zip(*([*n.parameters(), *n.buffers()] for n in (self.early, self.network)), strict=True):
            if mean.is_floating_point():
                mean.lerp_(now, share)


def held_back(examples: Sequence[Example], seed: int) -> set[int]:
    """A fifth of the patients, or up to a third where they are few."""
    patients = np.unique([example.patient for example in examples])
    count = max(1, len(patients) // 5, min(4, len(patients) // 3))
    return set(np.random.default_rng([seed, 12]).permutation(patients)[:count].tolist())


def train_network(
    examples: Sequence[Example],
    sampler: Sampler,
    objective: nn.Module,
    budget: Budget,
    rate: float,
    seed: int,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
) -> TrainedNetwork:
    """`objective` maps outputs, their batch and the share of the budget spent to a loss. Its parameters learn too."""
    # The rehearsal runs the precision stage on held-out cases, so they must have its levels.
    unseen = held_back([example for example in examples if len(example.image.levels) > 1], seed)
    seen = [example for example in examples if example.patient not in unseen]
    with seeded(seed):
        trainee = _Trainee(build(sampler.design), objective)

    def loss(step: Step) -> torch.Tensor:
        if early := step.done < HELD_BACK_UNTIL:
            trainee.follow(step.done)
        batch = sampler.draw(seen if early else examples, step.random, step.halvings)
        return objective(trainee.network(step.device.images(batch.images)), batch, step.done)

    fit(trainee, loss, budget, rate=rate, seed=seed, progress=progress, checkpoint=checkpoint)
    return TrainedNetwork(
        NetworkDetector(trainee.network, sampler.design),
        NetworkDetector(trainee.early, sampler.design),
        sorted((e for e in examples if e.patient in unseen), key=lambda e: (-len(e.image.levels), e.mirrored)),
    )


def try_unseen(
    search: Callable[[Example, View], Hypotheses],
    unseen: Sequence[Example],
    augmentation: Augmentation,
    spacing: float,
    most: int,
    seconds: float,
    seed: int,
    progress: Progress,
) -> list[HeldOut]:
    """Hypotheses for the plain view of each case, then for augmented views, as far as `most` and `seconds` allow."""
    random, start, held_out = np.random.default_rng([seed, 13]), fitting.clock(), []
    count = min(most, _VIEWS_OF_A_CASE * len(unseen))
    for index, example in enumerate(itertools.islice(itertools.cycle(unseen), count)):
        plain = index < min(len(unseen), max(1, 2 * count // 3))
        view = whole_view(example.image, spacing) if plain else augmentation.view(example, spacing, random)
        held_out.append(HeldOut(example, search(example, view), *visible_part(example, view), plain=plain))
        progress("Trying the network", (index + 1) / count)
        if len(held_out) >= _FEWEST_VIEWS and fitting.clock() - start > seconds:
            break
    return held_out
