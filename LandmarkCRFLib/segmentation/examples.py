"""The training patches, and their augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import prod

import numpy as np
import torch
from scipy.linalg import expm

from ..data.dataset import Dataset
from ..errors import InputError
from ..progress import Progress
from .layout import Layout, Structure
from .patches import Surroundings, cut, reference_histogram
from .plan import SegmenterPlan
from .vnet import network_input

_MOST_BYTES = 2_000_000_000
_SYMMETRIC = 0.7  # the correlation of the mean patch with its mirror image


@dataclass(frozen=True, eq=False)
class Examples:
    plan: SegmenterPlan
    surroundings: list[Surroundings]  # matched, and with the mask
    histogram: np.ndarray  # (channel, quantile)
    mirror_axes: tuple[int, ...]

    def draw(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Network inputs, targets, and the voxels that count because they lie on the image."""
        chosen = (self.surroundings[row] for row in random.integers(len(self.surroundings), size=count))
        samples = [one.sample(self.plan, self._motion(random)) for one in chosen]
        values, inside = (torch.stack(some) for some in zip(*samples, strict=True))
        inputs = network_input(self._relit(values[:, :-1], random), inside, self.plan)
        return inputs, values[:, -1].numpy(), inside.float().numpy()

    def _motion(self, random: np.random.Generator) -> np.ndarray:
        plan, dimension = self.plan, len(self.plan.patch)
        angles = np.triu(random.uniform(-1, 1, (dimension, dimension)), 1) * np.radians(plan.rotation)
        scales = plan.scaling ** (random.uniform(-0.7, 0.7) + random.uniform(-0.7, 0.7, dimension))
        scales[list(self.mirror_axes)] *= random.choice([-1, 1], len(self.mirror_axes))
        motion = np.eye(dimension + 1)
        motion[:-1, :-1] = expm(angles - angles.T) * scales
        motion[:-1, -1] = random.normal(0, plan.shift, dimension)
        return motion

    def _relit(self, values: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
        shape = (3, *values.shape[:2], *(1,) * (values.ndim - 2))
        gain, offset, bend = torch.from_numpy(random.uniform(-1, 1, shape) * self.plan.contrast).float()
        return values * (1 + gain + 0.3 * bend * values) + offset


def cut_examples(
    dataset: Dataset,
    structures: Sequence[Structure],
    layout: Layout,
    plan: SegmenterPlan,
    seed: int,
    progress: Progress,
) -> Examples:
    """Cases are taken in random order until the memory is used, which is more than the network has time to see."""
    cases = [(case, list(own)) for case, own in groupby(structures, lambda structure: structure.case)]
    channels, room = len(dataset.channels), 2 * plan.shift + 0.1 * plan.half_size.max()
    cuts: list[Surroundings] = []
    for done, row in enumerate(np.random.default_rng(seed).permutation(len(cases)), 1):
        case, own = cases[row]
        scan = case.read_scan(dataset.unit)
        scan.refuse_if_blank()
        found = (cut(scan, layout.place(one.points, one.landmark), plan, room, one.mask) for one in own)
        cuts += [one for one in found if one is not None and one.values[-1].any()]
        progress("Cutting patches", done / len(cases))
        if sum(one.values.nbytes for one in cuts) > _MOST_BYTES:
            break
    if not cuts:
        raise InputError(f"{dataset.folder}: no mask lies within the patch of its landmark")
    quantiles = [one.quantiles(plan, channels) for one in cuts]
    histogram = reference_histogram(quantiles)
    for row, own_quantiles in enumerate(quantiles):
        cuts[row] = cuts[row].matched(own_quantiles, histogram)
    return Examples(plan, cuts, histogram, _symmetric_axes(cuts, plan) if plan.mirror else ())


def _symmetric_axes(cuts: Sequence[Surroundings], plan: SegmenterPlan) -> tuple[int, ...]:
    """The axes along which a mirrored patch still looks like a real one, in every channel and in the mask."""
    mean = sum((one.sample(plan)[0].numpy() for one in cuts[:: 1 + len(cuts) // 100]), np.zeros(plan.patch))
    rows = mean.reshape(-1, prod(plan.patch))
    rows = rows - rows.mean(1, keepdims=True)
    mirrored = (np.flip(rows.reshape(mean.shape), axis + 1).reshape(rows.shape) for axis in range(len(plan.patch)))
    return tuple(
        axis for axis, other in enumerate(mirrored) if np.all((rows * other).sum(1) >= _SYMMETRIC * (rows**2).sum(1))
    )
