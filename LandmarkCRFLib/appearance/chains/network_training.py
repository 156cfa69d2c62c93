"""Trains the networks of a chain: those that find and outline members, and the one that tells their levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...crf.evidence import PARTS
from ...parallel import parallel_map
from ...progress import Progress
from ..trees.mlp import Layer, fit_mlp
from .candidates import Outputs
from .network import PatchNetwork, PatchNetworkConfig
from .patches import Ball, Lattice
from .truth import MemberTruth

_FRAME_NOISE = 0.06  # of each entry of a frame's matrix
_MEMBER_RADIUS = 2.3  # grid steps, at which a member's target has fallen to a half
_VECTOR_SIGMA = 2.3  # grid steps within which a position learns the vectors
_MEMBER_WEIGHT, _STEP_WEIGHT = 0.6, 0.3  # in the loss, beside 1 for any member and for the parts


class NetworkDesign(NamedTuple):
    """What a network reads, and how it is trained."""

    balls: dict[int, tuple[Ball, ...]]  # by the images' dimension
    widths: tuple[int, ...]
    size_power: float | None
    weight_decay: float
    steps: float  # as a share of the setting `judge_steps`


class Samples(NamedTuple):
    """Positions in the training views."""

    slots: np.ndarray
    indices: np.ndarray
    directions: np.ndarray  # the chain's step there
    usual: np.ndarray  # and that chain's mean step


def train_member_network(
    truth: MemberTruth, design: NetworkDesign, samples: Samples, folds: int, steps: int, seed: int, progress: Progress
) -> PatchNetwork:
    """Train the `Outputs` by cross entropy, and by the Charbonnier loss of the vectors near a member."""
    count, (slots, indices, _, _) = len(truth.members), samples
    frames, dimension = _noisy_frames(design, samples, seed), indices.shape[1]
    members, distances, is_certain = truth.nearest(slots, indices)
    vectors = np.concatenate([truth.steps[slots, members], truth.parts[slots, members] - indices[:, None]], 1)
    vectors = vectors @ np.linalg.inv(frames).transpose(0, 2, 1)
    has_parts = (truth.members.landmarks >= 0).sum(1)[members, None]
    weights = np.where(np.arange(vectors.shape[1]) < PARTS, _STEP_WEIGHT / PARTS, 1 / has_parts)
    weights *= np.isfinite(vectors[..., 0]) * np.exp(-(np.minimum(distances[:, None] / _VECTOR_SIGMA, 6) ** 2) / 2)
    vectors, targets = np.nan_to_num(vectors), 1 / (1 + (distances / _MEMBER_RADIUS) ** 4)

    initial = np.zeros((1, Outputs.width(count, truth.members.parts, dimension)))
    start = Outputs.split(initial, count, dimension)
    start.members[:] = -1 - np.log(count)
    start.vectors[:] = (vectors * weights[..., None]).sum(0) / (weights.sum(0)[:, None] + 1e-9)

    def gradient(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        slopes, own = np.zeros_like(values), (np.arange(len(rows)), members[rows])
        outputs, by = Outputs.split(values, count, dimension), Outputs.split(slopes, count, dimension)
        by.any_member[:] = (expit(outputs.any_member) - targets[rows]) * is_certain[rows]
        by.members[:] = expit(outputs.members.clip(-20))
        by.members[own] -= targets[rows]
        by.members[:] *= _MEMBER_WEIGHT * truth.views.known[slots[rows]]
        misses = outputs.vectors - vectors[rows]
        misses[:, PARTS:] += outputs.shifts[own][:, None]
        by.vectors[:] = misses * (weights[rows] / np.sqrt(np.square(misses).sum(-1) + 0.25))[..., None]
        by.shifts[own] = by.vectors[:, PARTS:].sum(1)
        return slopes

    return _train(truth, design, samples, frames, initial[0], gradient, folds, steps, seed, progress)


def train_level_network(
    truth: MemberTruth,
    design: NetworkDesign,
    samples: Samples,
    levels: np.ndarray,
    folds: int,
    steps: int,
    seed: int,
    progress: Progress,
) -> PatchNetwork:
    """Regress each sample's column among `levels`, or none for -1, by least squares.

    Unlike those of cross entropy its scores stay bounded, so no single member decides the sum along a chain.
    """
    columns = np.arange(len(truth.members) + len(truth.members.ends))

    def gradient(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.asarray(values - (levels[rows, None] == columns))

    frames, initial = _noisy_frames(design, samples, seed), np.full(len(columns), 1 / len(columns))
    return _train(truth, design, samples, frames, initial, gradient, folds, steps, seed, progress)


def _config(design: NetworkDesign) -> PatchNetworkConfig:
    return PatchNetworkConfig(len(design.widths) + 1, design.size_power)


def _noisy_frames(design: NetworkDesign, samples: Samples, seed: int) -> np.ndarray:
    frames = _config(design).frames(samples.directions, samples.usual)
    return frames + frames @ np.random.default_rng([seed, 11]).normal(0, _FRAME_NOISE, frames.shape)


def lattice_of(truth: MemberTruth, design: NetworkDesign) -> Lattice:
    """The inputs of a network of that `design`."""
    views = truth.views
    balls, channels = design.balls[views.buffer.dimension], views.examples[0].image.channels
    return Lattice.of(balls, views.planes, channels, views.config.reach)


def _train(
    truth: MemberTruth,
    design: NetworkDesign,
    samples: Samples,
    frames: np.ndarray,
    initial: np.ndarray,
    gradient: Callable[[np.ndarray, np.ndarray], np.ndarray],
    folds: int,
    steps: int,
    seed: int,
    progress: Progress,
) -> PatchNetwork:
    views, lattice = truth.views, lattice_of(truth, design)
    inputs = lattice.read(views.buffer, samples.slots, views.shapes[samples.slots], samples.indices, frames)

    def fit(fold: int) -> list[Layer]:
        others = views.folds[samples.slots] != fold
        rows, random = (
            np.flatnonzero(others | ~others.any()),
            np.random.default_rng([seed, 12, len(lattice.planes), fold]),
        )
        return fit_mlp(
            inputs, rows, design.widths, initial, gradient, round(design.steps * steps), random, design.weight_decay
        )

    return PatchNetwork(
        parallel_map(fit, range(folds), progress, "Training the chains' networks"), lattice, _config(design)
    )
