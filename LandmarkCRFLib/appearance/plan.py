"""The localizers' part of the plan. docs/settings.md and docs/networks.md explain each value."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from ..crf.chains import Chains
from .augmentation import Augmentation
from .working_image import Length

Reach = tuple[Annotated[int, Meta(ge=1, le=120)], ...]  # feature offsets are stored as signed bytes
"""The largest feature offset along each axis, in grid steps."""
HypothesisCount = Annotated[int, Meta(ge=1, le=63)]

MAX_PATCH_LENGTH = 2000
Patch = tuple[Annotated[int, Meta(ge=3, le=MAX_PATCH_LENGTH)], ...]
Widths = Annotated[tuple[Annotated[int, Meta(ge=4, le=512)], ...], Meta(min_length=1, max_length=8)]
Stages = Annotated[int, Meta(ge=1, le=8)]


@dataclass(frozen=True)
class ProblemSize:
    """What a localizer plans its own settings from."""

    extent: np.ndarray  # of a typical image, along each axis
    spacing: float  # of the working grid
    landmarks: int
    cases: int
    effort: float


@dataclass(frozen=True)
class TreePlan:
    """How the trees of a `TreeDetector` are grown."""

    spacing: float
    reach: tuple[int, ...]
    hypotheses: int
    folds: int
    trees: int
    depth: int
    views: int  # original and augmented training views
    samples: int  # for each boosting round


class NetworkPlan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The settings table `network`. A cell is a grid point of the network's heatmaps."""

    seconds: Annotated[float, Meta(gt=0, le=1e7)]
    steps: Annotated[int, Meta(ge=0, le=100_000_000)]
    spacing: Length
    downsampling: Literal[2, 4]
    patch: Patch
    widths: Widths
    stages: Stages
    batch: Annotated[int, Meta(ge=2, le=256)]
    learning_rate: Annotated[float, Meta(gt=0, le=0.1)]
    elastic: Annotated[float, Meta(ge=0, le=0.1)]


@dataclass(frozen=True)
class LocalizerPlan:
    """All that `Localizer.fit` is told."""

    spacing: float  # of the working grid
    radius: float  # within which a position counts as right
    hypotheses: int  # for each landmark
    held_out_views: int  # how many to give the CRF to learn from; the setting `lessons`
    augmentation: Augmentation
    trees: TreePlan
    classifier_steps: int  # the setting `judge_steps`
    network: NetworkPlan | None  # the result of `Localizer.plan`
    has_latent_scale: bool  # whether the CRF tries several sizes
    searches_pose: bool
    effort: float
    chains: Chains | None = None  # for a localizer that pools them
