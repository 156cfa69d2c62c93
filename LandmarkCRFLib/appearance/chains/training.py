"""Trains the `Follower` and the `Namer` of all chains. Each stage learns from the held-out output of the one before."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from scipy.special import expit

from ...parallel import parallel_map
from ...progress import Progress, part
from ..boosting.ensemble import Trees, stack
from ..plan import LocalizerPlan, TreePlan
from ..trees.detector import TreeDetector
from ..trees.mlp import BATCH
from ..trees.training import boost, train_detector
from ..trees.training_views import TARGET_SIGMA
from .candidates import Candidates
from .follower import Follower, FollowerConfig
from .namer import Namer, NamerConfig
from .network_training import NetworkDesign, Samples, lattice_of, train_level_network, train_member_network
from .patches import BORDER
from .truth import MemberTruth

_FINE, _COARSE = (2, 4, 5, 8, 9), (3, 6, 7, 10, 11)  # of the planes in 2D
FOLLOWING = NetworkDesign(
    {
        2: ((2, 4.5, _FINE), (6, 4.5, _COARSE), (14, 4.5, (BORDER, 1, 6, 7))),
        3: ((2, 2, (2, 4, 5, 6)), (6, 2, (1, 3, 4, 5, 6)), (14, 2, (BORDER, 1, 3))),
    },
    widths=(128, 128),
    size_power=None,
    weight_decay=1.0,
    steps=0.8,
)
LOCAL = NetworkDesign(
    {2: ((2, 4.5, _FINE), (3, 6.2, _COARSE)), 3: ((1.5, 2.5, (2, 4, 5, 6)), (3, 2.5, (1, 3, 5, 6)))},
    widths=(128, 128),
    size_power=0.3,
    weight_decay=1.1,
    steps=0.9,
)
LEVELS = NetworkDesign(
    {2: ((4, 6.2, (3, 6, 7)), (10, 4.2, (1, 3, 6, 7))), 3: ((3, 4.2, (3, 4, 5, 6)), (8, 3.2, (1, 3, 5, 6)))},
    widths=(128,),
    size_power=0.8,
    weight_decay=3.0,
    steps=0.3,
)
# Detail and far surroundings tell the level too, but with few patients the network overfits them.
WIDE_LEVELS = NetworkDesign(
    LEVELS.balls | {2: ((2, 6.2, (2, 4, 5)), (4, 6.2, (BORDER, 3, 6, 7)), (12, 5.2, (BORDER, 1, 3, 6, 7)))},
    widths=(128,),
    size_power=0.5,
    weight_decay=2.0,
    steps=0.6,
)
_WIDE_FROM = 50  # patients

_SAMPLE_BYTES = 200_000_000
_PEAKS_PER_MEMBER, _FURTHER_PEAKS = 4, 20
_POOLED_GAP = 2.1  # grid steps between the pooled trees' peaks
_BORDER = 0.6
_MATCH = 0.3  # of a step: a candidate this near to a member is that member


def train_follower(
    truth: MemberTruth, plan: LocalizerPlan, mined: Sequence[int], seed: int, progress: Progress
) -> tuple[Follower, list[np.ndarray]]:
    """The follower, and the held-out peaks of its trees in the views `mined`."""
    views, folds, random = truth.views, plan.trees.folds, np.random.default_rng([seed, 13])
    config = FollowerConfig(_PEAKS_PER_MEMBER * len(truth.members) + _FURTHER_PEAKS)
    ensembles = parallel_map(
        lambda fold: _grow_pooled(truth, plan.trees, fold, np.random.default_rng([seed, 14, fold])),
        range(folds),
        part(progress, 0, 0.2),
        "Growing trees",
    )
    search = msgspec.structs.replace(views.config, candidates_per_peak=4, peak_gap=_POOLED_GAP)
    trees = TreeDetector(stack(ensembles, 1, folds), search, views.planes)
    found = parallel_map(lambda slot: trees.peaks(views.features[slot], views.folds[slot], config.peaks)[0], mined)
    peaks = [each[each >= 0] for each in found]

    size, every = _sample_count(truth, FOLLOWING, plan), np.concatenate(peaks)
    addresses = [
        views.sample_uniformly(views.slots, size // 30, random),
        random.choice(every, int(0.3 * size) if len(every) else 0),
        *(
            truth.sample_near(views.slots, int(share * size), sigma, random)
            for share, sigma in ((0.47, TARGET_SIGMA), (0.2, 3))
        ),
    ]
    slots, indices = views.buffer.locate(np.sort(np.concatenate(addresses)))
    samples = Samples(slots, indices, indices, indices)  # its frames need no steps
    network = train_member_network(truth, FOLLOWING, samples, folds, _steps(truth, plan), seed, part(progress, 0.3, 1))
    return Follower(trees, network, truth.members, config), peaks


def train_namer(
    truth: MemberTruth, plan: LocalizerPlan, found: dict[int, Candidates], seed: int, progress: Progress
) -> Namer:
    """The namer, from the follower's held-out candidates in some views."""
    views, random, config = truth.views, np.random.default_rng([seed, 15]), NamerConfig(_border(truth, plan.spacing))
    every = Candidates(*map(np.concatenate, zip(*found.values(), strict=True)))
    slots = np.repeat(list(found), [len(each.centres) for each in found.values()])
    levels = np.concatenate([_levels(truth, slot, each, config) for slot, each in found.items()])
    usual, training = truth.usual_steps[every.members.argmax(1)], (plan.trees.folds, _steps(truth, plan), seed)

    def draw(design: NetworkDesign, weights: np.ndarray, sigma: float) -> tuple[Samples, np.ndarray]:
        weights = weights + 1e-9
        rows = np.sort(random.choice(len(slots), _sample_count(truth, design, plan), p=weights / weights.sum()))
        indices = np.rint(random.normal(every.centres[rows], sigma)).astype(np.int64)
        return Samples(slots[rows], indices, every.directions[rows], usual[rows]), rows

    is_near = truth.nearest(slots, every.centres).distances < 2.5
    samples, _ = draw(LOCAL, np.where(is_near, 1, expit(every.logits + 1) + 0.05), 0.9)
    local = train_member_network(truth, LOCAL, samples, *training, part(progress, 0, 0.35))
    design = WIDE_LEVELS if _patients(truth) >= _WIDE_FROM else LEVELS
    samples, rows = draw(design, (levels >= -1) * np.bincount(levels + 2)[levels + 2] ** -0.7, 0.6)
    level_network = train_level_network(truth, design, samples, levels[rows], *training, part(progress, 0.35, 0.5))

    rivals = {
        slot: np.unique(views.features[slot].addresses_at(views.views[slot].to_frame(each.centres)))
        for slot, each in found.items()
    }
    trees = train_detector(views.searched_at(rivals), plan.trees, seed, part(progress, 0.5, 1))
    return Namer(local, level_network, trees, truth.usual_steps, config)


def _border(truth: MemberTruth, spacing: float) -> float:
    """A little over half a grid step, or less if members are annotated that near to the image's edge."""
    views = truth.views
    depths = [
        np.nanmin(views.visible[slot][1].depths(views.views[slot].to_frame(views.points[slot])), initial=np.inf)
        for slot in views.slots[~views.augmented]
    ]
    return float(_BORDER * np.clip(np.percentile(np.minimum(depths, spacing), 5), 0, None))


def _patients(truth: MemberTruth) -> int:
    return len({example.patient for example in truth.views.examples})


def _steps(truth: MemberTruth, plan: LocalizerPlan) -> int:
    """`judge_steps`, and fewer for few patients, whom more steps only fit more closely."""
    return max(min(plan.classifier_steps, 300), round(plan.classifier_steps * min(1, 0.4 + _patients(truth) / 100)))


def _sample_count(truth: MemberTruth, design: NetworkDesign, plan: LocalizerPlan) -> int:
    return min(
        int(0.6 * design.steps * _steps(truth, plan) * BATCH), _SAMPLE_BYTES // len(lattice_of(truth, design).planes)
    )


def _levels(truth: MemberTruth, slot: int, found: Candidates, config: NamerConfig) -> np.ndarray:
    """Each candidate's column in the level network: its member, or the end that it lies one step beyond.

    It is -1 two steps beyond an end, and -2 for the candidates that do not train that network.
    """
    members, distances, _ = truth.nearest(np.full(len(found.centres), slot), found.centres)
    shares = distances / truth.lengths[members]
    levels, neighbours = np.where(shares < _MATCH, members, -2), found.neighbours(config.link_spread, config.link_limit)
    for column, (member, side) in enumerate(truth.members.ends, len(truth.members)):
        if len(matches := np.flatnonzero(levels == member)):
            row = matches[distances[matches].argmin()]
            for level in (column, -1):
                row = neighbours[row, side]
                if row < 0 or shares[row] < 0.5:
                    break
                levels[row] = level
    return levels


def _grow_pooled(truth: MemberTruth, plan: TreePlan, fold: int, random: np.random.Generator) -> Trees:
    """One ensemble for all members, with twice the trees and samples of a landmark's own."""
    views, samples = truth.views, 2 * plan.samples
    usable = views.usable_without(fold).any(1)
    slots = np.flatnonzero(usable | ~usable.any())

    def draw() -> list[np.ndarray]:
        return [
            truth.sample_near(slots, int(share * samples), sigma, random)
            for share, sigma in ((0.35, TARGET_SIGMA), (0.25, 4))
        ]

    pooled = replace(plan, trees=2 * plan.trees, samples=samples)
    return boost(views, pooled, slots, draw, truth.heatmap, len(truth.members), random)
