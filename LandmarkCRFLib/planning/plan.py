"""The plan: every setting of a training run. docs/settings.md explains each."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ..appearance.plan import HypothesisCount, NetworkPlan, Reach
from ..appearance.precision.stage import PatchReach, Spacings, Window
from ..appearance.working_image import Length
from ..components import Schema
from ..crf.inference.decoder import NodeLimit, Scales
from ..crf.inference.refinement import RefinementMode
from ..crf.learning.max_margin import Regularization, Rivals
from ..crf.learning.selection import Search
from ..crf.learning.topology import Topology
from ..pose.search import MaxRotation, MaxScaling
from ..settings import as_toml

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=2000)]
Depth = Annotated[int, Meta(ge=1, le=8)]
Samples = Annotated[int, Meta(ge=100, le=200_000)]


class Plan(Schema, frozen=True):
    """The settings under their documented names. Lengths are in the model's unit, and angles in degrees.

    `training.stage_plans` hands each stage its part. A model stores its plan as a record, which prediction never reads.
    """

    FORMAT = "plan"
    VERSION = 2

    localizer: str  # its name in the registry
    effort: Annotated[float, Meta(ge=0.01, le=20)]
    spacing: Length
    radius: Length
    folds: Annotated[int, Meta(ge=2, le=10)]
    chains: bool

    rotation: Annotated[float, Meta(ge=0, le=180)]
    scaling: Annotated[float, Meta(ge=1, le=2)]
    contrast: Share
    cropped_share: Share
    mirroring: bool
    search_rotation: MaxRotation
    search_scaling: MaxScaling

    reach: Reach
    trees: Count
    depth: Depth
    views: Annotated[int, Meta(ge=1, le=100_000)]
    samples: Samples
    judge_steps: Annotated[int, Meta(ge=10, le=1_000_000)]
    hypotheses: HypothesisCount

    precision_spacings: Spacings
    precision_reach: PatchReach
    precision_window: Window
    precision_trees: Count
    precision_depth: Depth
    precision_patches: Annotated[int, Meta(ge=1, le=20_000)]
    precision_samples: Samples

    topology: Topology
    neighbours: Count
    edges: tuple[tuple[str, str], ...]
    potentials: tuple[str, ...]
    tail: Annotated[float, Meta(ge=0.1, le=1e6)]
    scales: Scales
    refinement: RefinementMode
    node_limit: NodeLimit

    lessons: Annotated[int, Meta(ge=10, le=20_000)]
    learning_steps: Annotated[int, Meta(ge=0, le=100_000)]
    rivals: Rivals
    search: Search
    margin: Annotated[float, Meta(gt=0, le=1000)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    regularization: Regularization
    regularization_weight: Annotated[float, Meta(ge=0, le=1000)]

    network: NetworkPlan | None

    @property
    def searches_pose(self) -> bool:
        """Whether a new image's rotation or scale is searched."""
        return self.search_rotation > 0 or self.search_scaling > 1

    def describe(self) -> str:
        """The settings as TOML, so that any line can be copied into a settings file."""
        values = msgspec.structs.asdict(self)
        if (network := values.pop("network")) is not None:
            values |= {f"network.{name}": value for name, value in msgspec.structs.asdict(network).items()}
        return as_toml(values)
